"""A program as decision tables, which Excel and DMN both write and read, and the way back."""
