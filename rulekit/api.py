"""The ways to get a Model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rulekit.errors import ClaimError
from rulekit.files import PathLike
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Label
from rulekit.model import Model

if TYPE_CHECKING:
    from rulekit.learners.recipe import Recipe
    from rulekit.table.options import ReadOptions
    from rulekit.table.training import Training


def learn(
    data: Any,
    target: Any,
    *,
    learner: str | None = None,
    form: str | None = None,
    ignore: Iterable[str] = (),
    nominal: Iterable[str] = (),
    weight: Any = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    positive: Any = None,
    threshold: float | str | None = None,
    flag: float | str | None = None,
    monotone: Mapping[str, str] | None = None,
    under: Model | PathLike | None = None,
    start: Model | PathLike | None = None,
    max_moved: float | str | None = None,
    seed: int = 0,
    options: "ReadOptions | None" = None,
    **settings: Any,
) -> Model:
    """Learn a model from a table.

    `target` and `weight` are each a column's name, or an array. `positive` names the event, which
    is the rarer of two classes unless given.

    The labels follow from a `threshold` on the event's probability, from the share of rows to
    `flag`, or from `costs`, which maps (actual, predicted) to the cost of that error.

    `monotone` maps inputs to "up" or "down". The rules of the policy `under` come first. With
    `start`, the result stays close to that model, and changes at most `max_moved` of its labels.

    `unlabelled="self-train"` learns from rows without a label too. Any other keyword is a setting
    of the learner.
    """
    from rulekit.learners.recipe import Recipe
    from rulekit.table.reading import read_training

    recipe = Recipe.of(
        learner,
        settings,
        form,
        seed,
        threshold=threshold,
        flag=flag,
        monotone=monotone,
        under=under,
        start=start,
        max_moved=max_moved,
    )
    training = read_training(
        data,
        target,
        ignore=ignore,
        weight=weight,
        costs=costs,
        positive=recipe.positive(positive),
        regression=recipe.is_regression,
        unlabelled=recipe.self_training is not None,
        seed=seed,
        **recipe.reading(options, nominal),
    )
    return Model(fitted(recipe, recipe.prepared(training)))


def fitted(recipe: "Recipe", training: "Training") -> Program:
    """A program to keep: the fit to rows that the recipe has prepared, and its provenance."""
    from rulekit.learners.records.profile import with_profile
    from rulekit.learners.records.provenance import with_provenance

    program = recipe.fit(training)
    used = program.tested_names.union(*(claim.subjects for claim in program.claims))
    inputs = tuple(item if item.name in used else _bare(item) for item in program.inputs)
    program = replace(program, inputs=inputs)
    if program.claims:
        _prove_claims(program)
    return with_profile(with_provenance(program, training, recipe.provenance), training)


def _prove_claims(program: Program) -> None:
    """A policy's rules can go against a direction, and new rules against a requirement."""
    from rulekit.audit.claims import prove

    for proof in (prove(program, claim) for claim in program.claims):
        if proof.verdict == "broken":
            raise ClaimError(
                "the learned model would break a claim; remove the claim, or put rules that keep "
                f"it in a policy (--under)\n{proof}"
            )


def _bare(item: Input) -> Input:
    """An unused input without its values, which may be people's names."""
    return replace(item, known=None, default=None if item.kind is Kind.TEXT else item.default)


def load(path: PathLike) -> Model:
    """Read a rule file. This never runs code."""
    from rulekit.language.parser import read_program

    return Model(read_program(path))


def parse(text: str) -> Model:
    """Read the text of a rule file."""
    from rulekit.language import parser

    return Model(parser.parse(text))


def from_model(
    fitted: Any,
    check: Any = None,
    *,
    target: str = "y",
    positive: Label | None = None,
    names: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    categories: Mapping[str, Sequence[Any]] | None = None,
    booleans: Iterable[str] = (),
    missing: float | None = None,
    allow_pickle: bool = False,
    options: "ReadOptions | None" = None,
) -> Model:
    """Convert a fitted scikit-learn, LightGBM, XGBoost or CatBoost model, or its saved file.

    The two are compared on the table `check`, or on generated rows unless `check` is False. A
    difference is an error, and the figures are in the model's `import_report`.
    """
    from rulekit.importers.convert import convert

    return Model(
        *convert(
            fitted,
            check,
            target=target,
            positive=positive,
            names=names,
            classes=classes,
            categories=categories,
            booleans=booleans,
            missing=missing,
            allow_pickle=allow_pickle,
            options=options,
        )
    )
