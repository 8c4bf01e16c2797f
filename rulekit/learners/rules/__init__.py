"""Short flat rule lists: the `rules` learner, `generalise` and `distill`."""
