"""The options that several commands have."""

from collections.abc import Collection

from rulekit.cli.command import Decorator, option, options_of
from rulekit.learners.options import WEIGHTS, LearnOptions
from rulekit.options import COMMON, options_in
from rulekit.table.options import ENGINES, ReadOptions

json = option("--json", "as_json", is_flag=True, help="Report as JSON.")
output = option("-o", "--output", metavar="FILE", help="Write here instead of to standard output.")
target = option("--target", metavar="COL", required=True, help="The column to predict.")


def reading(*more: str, needs: Collection[str] = ()) -> Decorator:
    """The reader's options, and the `more` that act on some commands only."""
    optional = {"types", *(n for n, o in options_in(ReadOptions).items() if o.heading == ENGINES)}
    return options_of(ReadOptions, but=optional - set(more), needs=needs)


def weights(needs: Collection[str] = ()) -> Decorator:
    return options_of(LearnOptions, WEIGHTS, heading=COMMON, needs=needs)


def labels(needs: Collection[str] = ()) -> Decorator:
    """The labels and the weights of rows that a rule file is run on."""
    text = "The column of labels [the output's name]."
    column = option("--target", metavar="COL", needs=needs, help=text)
    return lambda function: column(weights(needs)(function))
