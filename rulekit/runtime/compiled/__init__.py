"""The compiled interpreter, for large batches.

A program's circuit is scheduled as instructions over registers, each of which holds one value for
a chunk of rows. One kernel runs them, so nothing is compiled for a particular model.
"""
