"""Show a program to people."""
