"""The formats of a rule file, and the meaning that formats 1 and 2 gave to names."""

from rulekit.language.block import Block
from rulekit.language.claims import ValueRequirement
from rulekit.language.program import Program
from rulekit.language.rules import Yields
from rulekit.language.values import Kind

FORMAT_VERSION = 3


def earliest_format(program: Program) -> int:
    """The first format in which this program's text has its meaning."""
    needs_format_3 = (
        program.policy_end or program.scorecard or program.cutoff or program.calibration,
        program.about or program.value_names,
        any(block.odds or block.has_gaps for block in program.blocks),
        any(isinstance(claim, ValueRequirement) for claim in program.claims),
        any(item.special or item.order or item.has_others for item in program.inputs),
        # An earlier format would imply what the program does not say.
        implied_total(program) or (program.block and after_added_rules(program.block, 0)),
    )
    has_classes = program.output.n_classes > 1
    needs_format_2 = (
        any(item.missing and item.kind is not Kind.TEXT for item in program.inputs),
        any(block.prior or block.score is not None for block in program.blocks),
        has_classes and any(b.counts.shape[1] == 1 and b.counts.any() for b in program.blocks),
        program.output.event is not None,
        program.abstentions or program.claims or program.reasons,
    )
    return 3 if any(needs_format_3) else 2 if any(needs_format_2) else 1


def implied_total(program: Program) -> str | None:
    """Before format 3, a step named `points` was a scorecard's total."""
    is_step = any(step.name == "points" for step in program.steps)
    is_card = is_step and program.output.n_classes >= 2 and "points" in program.needed
    return "points" if is_card else None


def after_added_rules(block: Block, end: int) -> int:
    """Before format 3, the policy went on over named rules that lacked the others' counts."""
    while end in block.rule_names and block.yields is Yields.LABEL and block.counts.any():
        rules = block.rules[end : block.next_rule[end]]
        if not block.rules[end].tests or any(rule.counts for rule in rules):
            break
        end += len(rules)
    return end
