"""Learn where the rows are: an engine counts, and the usual learners choose."""
