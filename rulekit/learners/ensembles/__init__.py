"""Learners that combine the programs of other learners."""
