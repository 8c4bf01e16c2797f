"""Make a program from a table.

With weights, lists of risks, cards, trees, forests, bagging, AdaBoost and neighbours are fitted to
the rows' evidence, and their odds are then moved to the population; `knn` draws its examples by
weight within each class. Bayes, linear models, networks, lists of labels or with `flag`, and any
retraining are fitted to the weighted rows, scaled to their evidence. If the heavy class has under
3,000 rows, four more fits set a list's prior so that held-out risks average their rate.
"""
