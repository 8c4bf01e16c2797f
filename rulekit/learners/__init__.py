"""Make a program from a table."""
