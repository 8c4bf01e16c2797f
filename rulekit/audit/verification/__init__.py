"""The parts of `verify`.

The witness rows hold:

- for each rule that can fire, a row that fires it;
- for each cut, the cut and the double or the day on either side;
- for each tested value, the value and, for the first two of a set, its neighbours or look-alikes;
- for each test, missing, NaN, each mark, a value that passes and one that fails;
- for each input, zero, infinities, huge and tiny numbers, the first and last day, empty and unseen
  text, and its default;
- for a cut on a named number or a `predict` line, pairs close to each side;
- for an ensemble, rows on which a member sways the label.

A test's rows pass the rest of its rule. Some rows are random, from a fixed seed. A cut counts as
covered once such rows have held the nearest value on each side.
"""
