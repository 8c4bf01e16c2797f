"""One tree grower, and the learners that are built on it."""
