"""What `diff` reports."""

from dataclasses import dataclass

from rulekit.audit.messages import (
    Prediction,
    Report,
    answer_text,
    first_few,
    row_text,
    rule_text,
    shown,
)
from rulekit.audit.movement import Move, Movement
from rulekit.language.spelling import name_text
from rulekit.language.values import Label
from rulekit.table.data import Cell
from rulekit.wording import counted, listed, paragraphs


@dataclass(frozen=True)
class Change:
    """Rows that get another answer. Where arithmetic hides their region, only one is known."""

    condition: str | None  # as in a rule file; empty if it is every row
    old: Prediction
    new: Prediction
    old_rule: str
    new_rule: str
    example: dict[str, Cell]  # a whole row, as `predict_one` takes it
    telling: tuple[str, ...]  # the inputs that the change depends on
    old_probabilities: dict[Label, float] | None = None  # if probabilities were compared
    new_probabilities: dict[Label, float] | None = None
    n_regions: int = 1  # if more, only some of the rows that meet the condition change

    def __str__(self) -> str:
        sides = (self.old, self.old_probabilities), (self.new, self.new_probabilities)
        old, new = (_answer_text(*side, digits=4) for side in sides)
        if old == new:
            old, new = (_answer_text(*side, digits=17) for side in sides)
        rules = f"rule {rule_text(self.old_rule)} -> rule {rule_text(self.new_rule)}"
        example = row_text({name: self.example[name] for name in self.telling})
        if self.condition is None:
            return f"{old} -> {new}\n    for example: {example}"
        start = _start(self.condition)
        if self.n_regions > 1:
            start = f"on some rows with {self.condition}:" if self.condition else "on some rows:"
            rules += f", in {self.n_regions:,} regions"
        if example:
            rules += f"; for example: {example}"
        return f"{start} {old} -> {new}\n    {rules}"


@dataclass(frozen=True)
class StepChange:
    """Rows that get another number from a named block, such as a band of a scorecard."""

    block: str
    condition: str
    old: float
    new: float

    def __str__(self) -> str:
        change = f"{shown(self.old)} -> {shown(self.new)}"
        return f"in {name_text(self.block)}: {_start(self.condition)} {change}"


@dataclass(frozen=True)
class ValueChange:
    """Rows that get another value from a named text or a later step."""

    name: str
    condition: str | None  # None where only the example is known
    old: Prediction
    new: Prediction
    example: dict[str, Cell]

    def __str__(self) -> str:
        start = "" if self.condition is None else f"{_start(self.condition)} "
        change = f"{name_text(self.name)}: {start}{shown(self.old)} -> {shown(self.new)}"
        return f"{change}\n    for example: {row_text(self.example) or 'any row'}"


@dataclass(frozen=True)
class Difference(Report):
    verdict: str  # same, different or undecided
    compared: str  # what was compared, and on which rows
    changes: tuple[Change, ...] = ()  # changes of label first
    outline: tuple[Change, ...] = ()  # the same, with one entry for a pair of rules that has many
    limit: str | None = None  # why the verdict is undecided, or why there may be more changes
    data: Movement | None = None
    steps: tuple[StepChange, ...] = ()
    same_labels: bool = False  # whether it is proven that no label changes
    events: tuple[Prediction, Prediction] | None = None  # the old and the new, if they differ
    values: tuple[ValueChange, ...] = ()
    added: tuple[str, ...] = ()  # the named values that only the new file gives
    removed: tuple[str, ...] = ()

    @property
    def moves(self) -> tuple[Move, ...]:
        return self.data.moves if self.data else ()

    def __str__(self) -> str:
        changes = self.steps, self.outline, self.values
        parts = [self._heading(), *("\n".join(first_few(own)) for own in changes)]
        for side, names in ("new", self.added), ("old", self.removed):
            if names:
                parts.append(f"Only the {side} file gives {listed(map(name_text, names))}.")
        if len(self.outline) < len(self.changes):
            parts.append("--json lists each region exactly.")
        if self.limit and self.verdict == "different":
            parts.append(f"There may be more: {self.limit}.")
        if self.events:
            was, now = map(answer_text, self.events)
            parts.append(f"The event changes from {was} to {now}: reasons and ranks turn round.")
        return paragraphs(*parts, str(self.data or ""))

    def _heading(self) -> str:
        if self.verdict == "same":
            return f"Same: the two give the same {self.compared}."
        if self.verdict == "undecided":
            return f"Undecided: no row was found on which the two differ, but {self.limit}."
        names = [*dict.fromkeys(change.name for change in self.values), *self.added, *self.removed]
        if names and not self.changes:
            labels = "no label changes, but " if self.same_labels else ""
            return f"Different: {labels}they differ in {listed(map(name_text, names))}."
        where = "on some rows"
        if regions := sum(change.condition is not None for change in self.changes):
            where = f"in {'at least ' if self.limit else ''}{counted(regions, 'region')}"
        if self.same_labels:
            return f"Different: no label changes, but the probabilities do {where}."
        return f"Different: the answer changes {where}."


def _start(condition: str) -> str:
    return f"if {condition} then" if condition else "on every row"


def _answer_text(answer: Prediction, probabilities: dict[Label, float] | None, digits: int) -> str:
    shares = {label: share for label, share in (probabilities or {}).items() if share}
    if not shares or shares == {answer: 1.0}:
        return answer_text(answer)
    parts = (f"{shown(label)}: {share:.{digits}g}" for label, share in shares.items())
    return f"{shown(answer)} [{', '.join(parts)}]"
