"""Short flat rule lists: the `rules` learner, `generalise` and `distill`.

1. Bin. A number gets up to 254 bins, and every test becomes a set of bits, one for each row.
2. Smooth. A larger model gives probabilities to the real rows, and to made-up ones mixed from
   pairs of similar rows. It is boosted trees, a forest, or both. Its probabilities count for 80%
   to 90% of the loss and the true labels for the rest, so the list follows less of the labels'
   noise. A falling list needs no made-up rows: its model is additive, with a few trees to correct
   it, and counts for 75%.
3. Search. Simulated annealing grows, revises, moves and drops one rule at a time. It minimises the
   loss plus a price for each test, which is higher for a large table, a column with many cuts, a
   long set, an unround cut and a grade out of order. A falling list's loss includes the pairs of
   rows that it ranks otherwise than that model expects.
4. Finish, on all the real rows: cuts are adjusted, rules out of order move or go, idle tests go,
   and the rest are counted.

The constants were chosen on the benchmark sets, scikit-learn's small sets and synthetic tables.

To keep a direction, a falling list tests only the risky side of that input. In any other, each
rule that tests it is the riskiest or the safest from there down, and its tests point the same way.

Retraining puts a price on every change, and none on the old tests. `max_moved` raises that price
until few enough rows move.
"""
