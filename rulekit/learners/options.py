"""What a user may say about what to learn. `Recipe` checks it and acts on it."""

# ruff: noqa: RUF009 (each call in the record makes a field)
from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from rulekit.errors import SettingError
from rulekit.files import PathLike
from rulekit.language.program import Program
from rulekit.learners.settings import assignments
from rulekit.options import option, options_in, pair_in, values_by_column

if TYPE_CHECKING:
    from rulekit.language.values import Label
    from rulekit.table.data import ColumnData
    from rulekit.table.labels import Costs
    from rulekit.table.orders import ValuesByColumn


@runtime_checkable
class HasProgram(Protocol):
    """A Model."""

    program: Program


RuleSource = PathLike | Program | HasProgram
Share = float | str  # as in 0.1 or "10%"
Grades = str | Mapping[str, Share | None]

# Headings in the help. A command that takes a whole heading gets each option that is added to it.
CUTOFF = "The event and the cut-off"
GRADES = "Grades"
COLUMNS = "Columns"
WEIGHTS = "Weights"
POLICY = "Policy"
RETRAINING = "Retraining"
LEARNER = "The learner"

FORMS = ("tree", "paths", "simple")

_cutoff = partial(option, heading=CUTOFF, estimators="classifiers")
_columns = partial(option, heading=COLUMNS, estimators="all")
_by_column = partial(_columns, None, python="As {name: values}.")
_weights = partial(option, None, heading=WEIGHTS, python="A column's name, or an array.")
_model = partial(option, None, python="A Model, or the path of a rule file.")


def _directions(texts: Sequence[str]) -> dict[str, str]:
    directions: dict[str, str] = {}
    for text in texts:
        name, direction = map(str.strip, pair_in(text, f"--monotone {text}=up or {text}=down"))
        if directions.setdefault(name, direction.lower()) != direction.lower():
            raise SettingError(f'--monotone gives "{name}" two directions; keep one')
    return directions


def _costs(texts: Sequence[str]) -> dict[str, float]:
    """Amounts by ACTUAL:PREDICTED. Only the classes can tell which colon parts the two labels."""
    costs = {}
    for text in texts:
        pair, _, amount = text.rpartition("=")
        try:
            costs[pair] = float(amount if ":" in pair else "")
        except ValueError:
            raise SettingError(
                f'--cost cannot be "{text}"; write ACTUAL:PREDICTED=N, as in bad:good=5'
            ) from None
    return costs


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnOptions:
    learner: str | None = option(
        None, "How to learn [rules]; `rulekit learners` lists the choices.", "NAME"
    )
    max_rules: int | None = option(None, "The most rules: `else` counts, a policy's do not.", "N")

    positive: Label | None = _cutoff(
        None,
        "The event, whose risk is ranked [1, true, yes, bad, or else the rarer class].",
        "CLASS",
    )
    threshold: Share | None = _cutoff(
        None, "Flag a row whose probability of the event is at least this.", "P"
    )
    flag: Share | None = _cutoff(
        None, "Flag the riskiest rows, at most this share of them, as in 5%.", "SHARE"
    )
    event_rate: Share | None = _cutoff(
        None,
        "Move the odds, so that the risks average this on the table, as in 3.3%.",
        "SHARE",
        estimators="with goals",
    )
    costs: Costs | None = _cutoff(
        None,
        "What an error costs; the others cost 1.",
        "ACTUAL:PREDICTED=N",
        flag="--cost",
        parse=_costs,
        python="As {(actual, predicted): amount}.",
    )

    grades: Grades | None = option(
        None,
        "Add the text `grade`: each grade, with the risk at which the next begins.",
        "A=2%,B=5%,C",
        GRADES,
        python='As that text, or as {"A": 0.02, "B": 0.05, "C": None}.',
        estimators="classifiers",
    )

    ignore: Iterable[str] | None = option((), "Leave a column out.", "COL", COLUMNS)
    only: Iterable[str] | None = _columns(
        (), "Take this column as an input, and none that is not named.", "COL"
    )
    special: ValuesByColumn | None = _by_column(
        "Codes that lie outside a number's order, or none [those that are obvious].",
        "COL=V1,V2",
        parse=partial(values_by_column, "--special months=-9,-8"),
    )
    ordered: ValuesByColumn | None = _by_column(
        "The values of a text from low to high, or none [bands of a number have their order].",
        "COL=A,B,C",
        parse=partial(values_by_column, "--ordered size=S,M,L"),
    )
    nominal: Iterable[str] | None = _columns(
        (), "Take a column's numbers as categories.", "COL", python="Names, or positions."
    )
    weight: ColumnData | None = _weights(
        "Each row's share of the population; only ratios matter.", "COL"
    )
    count: ColumnData | None = _weights("How many observed rows each row stands for.", "COL")

    monotone: Mapping[str, str] | None = option(
        None,
        "The risk only rises, or only falls, as an input rises.",
        "COL=up|down",
        POLICY,
        parse=_directions,
        python='As {name: "up" or "down"}.',
        estimators="with goals",
    )
    under: RuleSource | None = _model(
        "Keep this policy's rules first, and learn the rest.",
        "POLICY",
        POLICY,
        estimators="classifiers",
    )

    start: RuleSource | None = _model(
        "Stay close to this old model.", "OLD", RETRAINING, flag="--from", estimators="with goals"
    )
    max_moved: Share | None = option(
        None,
        "Change the old model's label on at most this share of the rows.",
        "SHARE",
        RETRAINING,
        estimators="with goals",
    )

    settings: Mapping[str, object] | None = option(
        None,
        "A setting of the learner; `rulekit learners NAME` explains them.",
        "KEY=VALUE",
        LEARNER,
        flag="--set",
        parse=assignments,
        python="As {name: value}. Any other keyword is a setting too.",
    )
    form: str | None = option(
        None,
        "Write a tree nested (tree, the default), as a rule for each leaf (paths), or as a short "
        "list with the same labels (simple).",
        FORMS,
        LEARNER,
        estimators="trees",
    )
    unlabelled: str | None = option(
        None,
        "Leave out rows with no label (drop, the default), or let the model label those that it is "
        "sure of (self-train).",
        ("drop", "self-train"),
        LEARNER,
    )
    seed: int = option(0, "Fixes every random choice [0].", "N", LEARNER)

    @classmethod
    def of(cls, keywords: Mapping[str, Any], but: Collection[str] = ()) -> Self:
        """From a function's keywords. One that is no option of it is a setting of the learner."""
        own = options_in(cls, but)
        given = {name: value for name, value in keywords.items() if name in own}
        settings = {name: value for name, value in keywords.items() if name not in own}
        settings = {**(given.pop("settings", None) or {}), **settings}
        for name in ("max_rules", "unlabelled"):  # settings that have an option of their own
            if (value := given.pop(name, None)) is not None:
                if name in settings:
                    raise SettingError(f"give {own[name].flag} or --set {name}, not both")
                settings[name] = value
        return cls(**given, settings=settings)
