"""Layouts of the exports and the report."""
