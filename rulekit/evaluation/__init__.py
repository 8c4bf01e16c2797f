"""Measure a program or a learner on data."""
