"""Run a program on rows."""
