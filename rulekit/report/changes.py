"""What changed between two rule files: in their answers, in their rules and in their text."""

import difflib
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from rulekit.audit.diff import diff
from rulekit.audit.difference import Difference
from rulekit.evaluation.quality import Quality, quality_of
from rulekit.evaluation.rule_figures import RuleFigures, rule_figures
from rulekit.evaluation.structure import Size
from rulekit.evaluation.tally import tally
from rulekit.language.printer import to_text
from rulekit.language.program import Output, Program
from rulekit.report.evidence import Evidence

MAX_MATCHED_RULES = 2_000
MAX_COMPARED_RULES = 100_000
MAX_COMPARED_LINES = 4_000  # between the first and the last that differ


class Edits(NamedTuple):
    """The old rules, matched to the new ones. Rules go by their numbers."""

    old: dict[str, RuleFigures]  # by name
    successors: dict[int, RuleFigures]  # the new rule that each old one became
    marks: dict[int, RuleFigures | None]  # the new rules that changed, with what each was

    @property
    def removed(self) -> list[RuleFigures]:
        return [rule for rule in self.old.values() if rule.number not in self.successors]


class Changes(NamedTuple):
    name: str | None  # of the old file
    old: Program
    size: Size
    quality: Quality | None  # of the old model, on the same rows
    difference: Difference
    edits: Edits
    lines: list[tuple[str, str]] | None  # each marked "+", "-", " ", or "@" for a gap

    @property
    def old_output(self) -> Output:
        return self.old.settled_output

    @property
    def other_values(self) -> list[str]:
        """The named values in which the two differ."""
        found = self.difference
        changed = dict.fromkeys(change.name for change in found.values)
        return [*changed, *found.added, *found.removed]


def changes_since(old: Program, name: str | None, evidence: Evidence) -> Changes:
    new, given, quality = evidence.program, evidence.given, None
    reading = {key: v for key, v in vars(given).items() if key != "costs"} if given else {}
    difference, lines = diff(old, new, **reading), _changed_lines(old, new)
    if given and evidence.is_labelled:
        quality = quality_of(tally(old, given.rows(old)))
    return Changes(name, old, Size.of(old), quality, difference, _edits(old, new), lines)


def _edits(old: Program, new: Program) -> Edits:
    """Rules match if they have one condition, or else one name, or else the same inputs."""
    if max(len(program.outcome_names) for program in (old, new)) > MAX_MATCHED_RULES:
        return Edits({}, {}, {})
    before, free = rule_figures(old, None), rule_figures(new, None)
    successors: dict[int, RuleFigures] = {}
    for key in (_condition, _own_name, _first_words):
        candidates: dict[object, list[RuleFigures]] = {}
        for rule in reversed(free):
            candidates.setdefault(key(rule), []).append(rule)
        for rule in before:
            if rule.number not in successors and key(rule) and candidates.get(key(rule)):
                successors[rule.number] = candidates[key(rule)].pop()
        free = sorted(chain(*candidates.values()), key=lambda rule: rule.number)
    marks: dict[int, RuleFigures | None] = {rule.number: None for rule in free}
    latest = 0
    for rule in before:
        if now := successors.get(rule.number):
            is_moved_up = now.number < latest
            if is_moved_up or (rule.tests, rule.prediction) != (now.tests, now.prediction):
                marks[now.number] = rule
            latest = now.number
    return Edits({rule.name: rule for rule in before}, successors, marks)


def _condition(rule: RuleFigures) -> tuple[str, ...]:
    return ("if", *rule.tests)


def _own_name(rule: RuleFigures) -> tuple[str, ...]:
    return () if rule.name == str(rule.number) else (rule.name,)


def _first_words(rule: RuleFigures) -> tuple[str, ...]:
    """The inputs that it tests, but for a range, which starts with its lower end."""
    return tuple(test.split()[0] for test in rule.tests)


def _changed_lines(old: Program, new: Program) -> list[tuple[str, str]] | None:
    """None if there are too many. A refit changes every count, so counts are compared last."""
    if max(old.n_rules, new.n_rules) > MAX_COMPARED_RULES:
        return None
    before, after = (_lines(program, with_counts=False) for program in (old, new))
    if before == after:
        before, after = (_lines(program, with_counts=True) for program in (old, new))
    for _ in ("end", "start"):  # drop what they share at each, but for a line of context
        before, after = before[::-1], after[::-1]
        first = next((n for n, (was, now) in enumerate(zip(before, after)) if was != now), 0)
        before, after = before[max(first - 1, 0) :], after[max(first - 1, 0) :]
    if before != after and max(len(before), len(after)) > MAX_COMPARED_LINES:
        return None
    lines = list(difflib.unified_diff(before, after, n=1))[3:]
    return [(line[0], "" if line[0] == "@" else line[1:]) for line in lines]


def _lines(program: Program, with_counts: bool) -> list[str]:
    if not with_counts:
        bare = (replace(block, counts=block.counts[:, :0]) for block in program.blocks)
        program = program.with_blocks(bare)
    lines = to_text(program.without_about()).split("\n")
    return [line for line in lines if not line.startswith("rulekit ")]
