"""The `bayes` learner: naive Bayes, written as a sum of points.

Points have nine decimals, and a probability of zero is written as -1e9. A category's points come
from each value's count plus `alpha`; of 200 or more rows given at once, a new value in under 5 is
left out, unless `keep_rare`. A number has a normal density for each class, whose variance gains
`var_smoothing` times the column's; values beyond 1e100 are not counted. `discretise` cuts by
Fayyad and Irani's rule.
"""
