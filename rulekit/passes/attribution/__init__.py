"""Find the score that reasons explain, and share it out among the inputs.

The average row comes from the counts on the rules. In arithmetic that row has each input's
default, or else the number that the file subtracts from it or fills it with, or else 0. A block
without counts is measured from it if it tests one such input, and otherwise from the mean of its
outcomes. If the average beats an input's best real band, that band is its reference.

A flagged row that is nowhere worse than the reference is measured from the best bands, or told the
tests that decided it. In arithmetic, the inputs that help least get a nominal amount.

In a list, the inputs of a rule that fails share its change only if their tests failed. In a tree,
tests off the path count only where the leaf settles them, and only in trees of up to 64 leaves.
"""
