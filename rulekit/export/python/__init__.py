"""Write a program as a Python module that needs only the standard library."""

from rulekit.export.python.module import to_python

__all__ = ["to_python"]
