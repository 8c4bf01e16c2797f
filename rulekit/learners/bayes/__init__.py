"""The `bayes` learner: naive Bayes, written as a sum of points."""
