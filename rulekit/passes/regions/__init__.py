"""The algebra of regions: sets of rows, and the questions that rule lists raise about them.

`axes`, with `nominal` and `ordered`, cuts one input's values into cells, and `space` makes boxes
of them. `index` finds the rules that meet a box, `search` finds rows that get past rules,
`splitting` turns a list into a tree, and `partition` lays one list over another.
Sets of cells and sets of rules are both Python integers, used as bit sets.
"""
