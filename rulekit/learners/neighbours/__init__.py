"""The `knn` learner: nearest neighbours."""
