"""The options that `learn`, `evaluate` and `compare` share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from rulekit.cli.reading import reading_options
from rulekit.errors import SettingError

if TYPE_CHECKING:
    from rulekit.language.program import Program
    from rulekit.language.values import Label
    from rulekit.learners.recipe import Recipe
    from rulekit.table.options import ReadOptions
    from rulekit.table.training import Training

learner_option = click.option(
    "--learner", metavar="NAME", help="How to learn [rules]; `rulekit learners` lists the choices."
)
cv_option = click.option(
    "--cv", metavar="FOLDS", help="A number of folds, `loo`, or repeats and folds as in `5x2` [10]."
)
target_option = click.option("--target", metavar="COL", help="The column to predict.")
weight_option = click.option("--weight", metavar="COL", help="How much each row counts.")
cost_option = click.option(
    "--cost",
    "costs",
    metavar="ACTUAL:PREDICTED=N",
    multiple=True,
    help="What this error costs; the others cost 1.",
)

_OPTIONS = (
    target_option,
    click.option(
        "--set", "settings", metavar="KEY=VALUE", multiple=True, help="A setting of the learner."
    ),
    click.option(
        "--form",
        type=click.Choice(["tree", "paths", "simple"]),
        help="Write a tree nested, as a rule for each leaf, or as a short list [simple].",
    ),
    click.option("--ignore", metavar="COL", multiple=True, help="Leave this column out."),
    click.option("--nominal", metavar="COL", multiple=True, help="This column holds categories."),
    weight_option,
    cost_option,
    click.option("--max-rules", type=int, metavar="N", help="At most N rules, `else` included."),
    click.option("--seed", type=int, metavar="N", help="Fixes every random choice [0]."),
)


@dataclasses.dataclass(frozen=True)
class Task:
    """What the user said about the table and the learner, as typed."""

    options: "ReadOptions"
    target: str | None = None
    weight: str | None = None
    costs: Sequence[str] = ()
    settings: Sequence[str] = ()
    form: str | None = None
    ignore: Sequence[str] = ()
    nominal: Sequence[str] = ()
    max_rules: int | None = None
    seed: int | None = None

    def given_settings(self) -> dict[str, Any]:
        from rulekit.learners.settings import assignments

        settings: dict[str, Any] = dict(assignments(self.settings))
        if self.max_rules is not None:
            if "max_rules" in settings:
                raise SettingError("give --max-rules or --set max_rules, not both")
            settings["max_rules"] = self.max_rules
        return settings

    def recipe(self, learner: str | None, **settings: Any) -> "Recipe":
        from rulekit.learners.recipe import Recipe

        return Recipe.of(learner, self.given_settings() | settings, self.form, self.seed or 0)

    def training(self, data: str, regression: bool) -> "Training":
        from rulekit.table.reading import read_training

        if self.target is None:
            raise SettingError("name the column to predict, as in --target risk")
        roles: dict[str, Any] = {"ignore": self.ignore, "nominal": self.nominal}
        roles |= {"weight": self.weight, "regression": regression, "options": self.options}
        return self._with_costs(lambda: read_training(data, self.target, **roles))

    def labelled(self, data: Any, program: "Program") -> "Training":
        from rulekit.table.reading import read_labelled

        roles: dict[str, Any] = {"target": self.target, "weight": self.weight}
        roles |= {"options": self.options, "new_classes": True}
        return self._with_costs(lambda: read_labelled(data, program, **roles))

    def _with_costs(self, read: Callable[[], "Training"]) -> "Training":
        from rulekit.evaluation.calls import with_costs

        amounts = dict(map(_pair_and_amount, self.costs))  # refused before a long read
        rows = read()
        classes = rows.output.classes or ()
        return with_costs(rows, {_labels(pair, classes): amounts[pair] for pair in amounts})


def task_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add these options and the reader's, and pass them on as one argument, `task: Task`."""

    @functools.wraps(command)
    def with_task(*arguments: Any, **named: Any) -> None:
        task = Task(**{field.name: named.pop(field.name) for field in dataclasses.fields(Task)})
        command(*arguments, task=task, **named)

    decorated = reading_options(with_task)
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _pair_and_amount(text: str) -> tuple[str, float]:
    pair, _, amount = text.rpartition("=")
    try:
        if ":" in pair:
            return pair, float(amount)
    except ValueError:
        pass
    raise SettingError(f'--cost cannot be "{text}"; write ACTUAL:PREDICTED=N, as in bad:good=5')


def _labels(pair: str, classes: Sequence["Label"]) -> tuple[str, str]:
    """Split at the one colon that leaves a class on each side. A backslash protects a colon."""
    from rulekit.table.labels import find_label

    def n_classes(sides: tuple[str, str]) -> int:
        return sum(bool(classes) and find_label(side, classes) is not None for side in sides)

    colons = [at for at, character in enumerate(pair) if character == ":"]
    readings = [(pair[:at], pair[at + 1 :]) for at in colons]
    readings += [(a.replace("\\:", ":"), p.replace("\\:", ":")) for a, p in readings]
    valid = {sides for sides in readings if n_classes(sides) == 2}
    if len(valid) > 1:
        raise SettingError(
            f'--cost "{pair}" can be read in more than one way; write \\: for a colon in a label'
        )
    # If none is valid, the likeliest one leads to the message that names the unknown label.
    return max(readings, key=n_classes)
