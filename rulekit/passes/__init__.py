"""Rewrite programs, and reason about the regions that rules cover."""
