"""The tree learners. They share one grower, which works level by level on coded columns.

Settings       `learners`, which `building` carries out
Code the rows  `sorting`
Count          `counter` (the protocol, and GROUP BY), `row_counter`, `row_kernels`
Find splits    `split_search`, `value_merging`, `intervals`
Grow           `growing`
Prune          `pruning`
Write          `blocks`, `tracing`

`splits` and `tree` hold the arrays that pass between the steps.

Scores within 1e-10 are tied: the earlier column wins, then the lower cut, then the class listed
first. The seed matters only to CART's folds and to winnowing. A cut tests its smaller side, so
cuts nest no deeper than the logarithm of the number of leaves. Growing takes 4 bytes for each
cell, or 8 for a number with many values, and 8 for each node and class.
"""
