"""Fit a short model to the probabilities of a larger one."""
