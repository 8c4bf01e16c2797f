"""The parts of `simplify`.

The search turns the block into a tree, finds the best order for its branches, and then merges
rules and drops tests while no row changes.

- A merged rule gets the sum of its parts' counts. Counts are marked `~` if an old rule's rows were
  split, or if the sum would change a probability that is to be kept.
- A rule with a name or a comment keeps it and all its rows, even if it is dead. It may lose tests,
  gain rows and move. A name or comment on a branch keeps the block nested.

`simplify` leaves a named block nested, removes its dead rules and implied tests, and merges equal
leaves. If arithmetic reads a block other than through `vote`, its probabilities are always kept,
and `--data` does not recount it.

One question may use an eighth of the steps that are left. If a tree's list has more conditions
than a tenth of the budget, its rules are put in order but not merged. For a block that is too long
to search, `simplify` first groups categories into sets; if the block is still too long, it keeps
its shape and merges equal leaves.
"""
