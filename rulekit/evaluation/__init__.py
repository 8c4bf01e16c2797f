"""Judge a program on rows, or a learner on rows that it has not seen."""
