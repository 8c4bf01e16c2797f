"""Find the association rules and the segments of a table.

A rule must beat each of its generalisations, which are the rules with some or all of its tests
removed, by Fisher's exact test. The level, `alpha`, is shared equally among the lengths, and then
among all possible rules of each. So unrelated columns give any rule in at most 5% of tables, and a
small table may give none. A mean is judged by Bennett's bound on a permutation test, of the values
and of their ranks, which holds for skewed amounts too.
"""
