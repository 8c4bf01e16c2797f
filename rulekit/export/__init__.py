"""Write a program as Python or SQL."""
