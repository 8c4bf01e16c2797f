"""From a recipe and its rows to a program that is fit to keep."""

from dataclasses import replace
from typing import TYPE_CHECKING

from rulekit.errors import ClaimError
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind
from rulekit.learners.recipe import Recipe
from rulekit.learners.records.profile import with_profile
from rulekit.learners.records.provenance import with_held_out, with_provenance
from rulekit.table.privacy import without_rare_values
from rulekit.table.training import Training

if TYPE_CHECKING:
    from rulekit.evaluation.summary import Summary


def fitted(recipe: Recipe, training: Training) -> Program:
    """A program to keep: the fit to rows that the recipe has prepared, and its provenance."""
    recipe.strategy.check(training)
    program = recipe.fit(training)
    used = program.tested_names.union(*(claim.subjects for claim in program.claims))
    inputs = tuple(item if item.name in used else _bare(item) for item in program.inputs)
    old, policy = recipe.goal.start, recipe.policy
    program = without_rare_values(
        replace(program, inputs=inputs),
        training.table,
        None if training.weights is None else training.row_counts,
        policy.inputs if policy and recipe.asked.under is not None else (),
        old.inputs if old else (),
    )
    program = recipe.strategy.added_to(program)
    if program.claims:
        _prove_claims(program)
    return with_profile(with_provenance(program, training, recipe.provenance), training)


def summarised(
    program: Program, recipe: Recipe, training: Training, validate: bool
) -> tuple[Program, "Summary"]:
    """To `validate` is to fit again with rows held out, and to record the figures on those."""
    from rulekit.evaluation.summary import summarise

    summary = summarise(program, recipe, training, validate)
    if summary.held_out is not None:
        program = with_held_out(program, {"method": summary.method, **summary.held_out.recorded()})
    return program, summary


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
    default = None if item.kind is Kind.TEXT or item.known else item.default
    return replace(item, known=None, default=default, has_others=False)
