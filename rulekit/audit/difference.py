"""What `diff` reports."""

from dataclasses import asdict, dataclass
from typing import Any

from rulekit.audit.wording import first_few, plain_data, row_text, rule_text, shown
from rulekit.language.values import Label
from rulekit.table.screening import counted


@dataclass(frozen=True)
class Change:
    """Rows that get another answer. Where arithmetic hides their region, only one is known."""

    condition: str | None  # as in a rule file; empty if it is every row
    old: Label | float
    new: Label | float
    old_rule: str
    new_rule: str
    example: dict[str, Any]  # a whole row, as `predict_one` takes it
    telling: tuple[str, ...]  # the inputs that the change depends on
    old_probabilities: dict[Label, float] | None = None  # if probabilities were compared
    new_probabilities: dict[Label, float] | None = None
    n_regions: int = 1  # if more, only some of the rows that meet the condition change

    def __str__(self) -> str:
        old = _answer_text(self.old, self.old_probabilities)
        new = _answer_text(self.new, self.new_probabilities)
        rules = f"rule {rule_text(self.old_rule)} -> rule {rule_text(self.new_rule)}"
        example = row_text({name: self.example[name] for name in self.telling})
        if self.condition is None:
            return f"{old} -> {new}\n    for example: {example}"
        start = f"if {self.condition} then" if self.condition else "on every row"
        if self.n_regions > 1:
            start = "on some rows" + f" with {self.condition}" * bool(self.condition) + ":"
            rules += f", in {self.n_regions:,} regions"
        return f"{start} {old} -> {new}\n    {rules}" + f"; for example: {example}" * bool(example)


@dataclass(frozen=True)
class Move:
    """The rows of a table that went from one rule and answer to another."""

    old_rule: str
    new_rule: str
    old: Label | float
    new: Label | float
    rows: int

    def __str__(self) -> str:
        old, new = (rule_text(rule) for rule in (self.old_rule, self.new_rule))
        return f"{self.rows:>9,}  rule {old} {shown(self.old)} -> rule {new} {shown(self.new)}"


@dataclass(frozen=True)
class Movement:
    n_rows: int
    n_moved: int
    moves: tuple[Move, ...]  # the largest first
    measure: str | None = None  # accuracy, or a regressor's root mean squared error
    old_score: float | None = None
    new_score: float | None = None

    def __str__(self) -> str:
        share = f" ({self.n_moved / self.n_rows:.1%})" if self.n_moved else ""
        lines = [f"Of {counted(self.n_rows, 'row')} in the data, {self.n_moved:,} moved{share}."]
        lines += first_few(list(map(str, self.moves)), " " * 11)
        if self.old_score is not None and self.new_score is not None:
            old, new = self.old_score, self.new_score
            if self.measure == "accuracy":
                lines.append(f"Accuracy: {old:.2%} -> {new:.2%} ({100 * (new - old):+.2f} points)")
            else:
                lines.append(f"Root mean squared error: {old:.5g} -> {new:.5g} ({new - old:+.3g})")
        return "\n".join(lines)


@dataclass(frozen=True)
class Difference:
    verdict: str  # same, different or undecided
    compared: str  # what was compared, and on which rows
    changes: tuple[Change, ...] = ()
    outline: tuple[Change, ...] = ()  # the same, with one entry for a pair of rules that has many
    limit: str | None = None  # why the verdict is undecided, or why there may be more changes
    data: Movement | None = None

    @property
    def moves(self) -> tuple[Move, ...]:
        return self.data.moves if self.data else ()

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = plain_data(asdict(self))
        return found

    def __str__(self) -> str:
        if self.verdict == "same":
            parts = [f"Same: the two give the same {self.compared}."]
        elif self.verdict == "undecided":
            parts = [f"Undecided: no row was found on which the two differ, but {self.limit}."]
        else:
            regions = sum(change.condition is not None for change in self.changes)
            where = f" in {'at least ' * bool(self.limit)}{counted(regions, 'region')}"
            heading = f"Different: the answer changes{where if regions else ' on some rows'}."
            parts = [heading, "\n".join(first_few(list(map(str, self.outline))))]
            if len(self.outline) < len(self.changes):
                parts.append("--json lists each region exactly.")
            parts += [f"There may be more: {self.limit}."] * bool(self.limit)
        return "\n\n".join(filter(None, [*parts, str(self.data or "")]))


def _answer_text(answer: Label | float, probabilities: dict[Label, float] | None) -> str:
    if probabilities is None:
        return shown(answer)
    shares = (f"{shown(label)}: {share:.6g}" for label, share in probabilities.items() if share)
    return f"{shown(answer)} [{', '.join(shares)}]"
