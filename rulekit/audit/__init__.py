"""Judge a program: check, diff, verify."""
