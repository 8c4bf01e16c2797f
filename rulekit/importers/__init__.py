"""Turn other libraries' fitted models into programs.

A test names the side that missing values do not take, so they fall to the next rule. Where a value
counts as missing, as with `zero_as_missing`, a second test rules it out: `x <= 5 and x != 0`. The
block `x_is_blank` does that for a range, `x_code` rounds a number to a category, and `x_bin`
numbers its bin.
"""
