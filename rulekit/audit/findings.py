"""What `check` reports."""

from dataclasses import asdict, dataclass
from typing import Any

from rulekit.audit.wording import first_few, plain_data, rule_text
from rulekit.language.block import Block
from rulekit.language.spelling import name_text
from rulekit.table.screening import counted

# In the order of the report. Only the first two fail a check.
KINDS = ("dead", "undecided", "needless", "unused", "unreached", "stale", "unknown")


@dataclass(frozen=True)
class Finding:
    kind: str  # one of KINDS
    message: str
    rule: str | None = None  # its name or number; None for one that opens a block and has no name
    block: str | None = None
    line: int | None = None
    hidden_by: tuple[str, ...] = ()  # for a dead rule, the rules that take its rows

    def __str__(self) -> str:
        place = "" if self.line is None else f"line {self.line}: "
        return f"{self.kind if self.kind in KINDS[:2] else 'note'}: {place}{self.message}"


@dataclass(frozen=True)
class Findings:
    findings: tuple[Finding, ...]
    n_rules: int
    n_rows: int | None = None  # if there was data

    @property
    def dead(self) -> list[Finding]:
        return self.of_kind("dead")

    @property
    def undecided(self) -> list[Finding]:
        return self.of_kind("undecided")

    @property
    def notes(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind not in KINDS[:2]]

    @property
    def verdict(self) -> str:
        return "dead rules" if self.dead else "undecided" if self.undecided else "fine"

    def of_kind(self, kind: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind == kind]

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict, **plain_data(asdict(self))}

    def __str__(self) -> str:
        lines = [line for kind in KINDS for line in first_few(list(map(str, self.of_kind(kind))))]
        rows = "" if self.n_rows is None else f" and {counted(self.n_rows, 'row')}"
        totals = [f"{len(self.dead):,} dead" if self.dead or self.undecided else "none is dead"]
        totals += [f"{len(self.undecided):,} undecided"] * bool(self.undecided)
        totals += [counted(len(self.notes), "note")] * bool(self.notes)
        summary = f"Checked {counted(self.n_rules, 'rule')}{rows}: {', '.join(totals)}."
        return "\n".join([*lines, *[""] * bool(lines), summary])


def about_rule(
    kind: str, block: Block, position: int, outcome: int, says: str, hidden_by: tuple[str, ...] = ()
) -> Finding:
    """A finding about the rule at a position. `outcome` is its own, or the first inside it."""
    name = (
        block.outcome_names[outcome] if block.is_leaf[position] else block.rule_names.get(position)
    )
    first = rule_text(block.outcome_names[outcome])
    subject = f"the branch above rule {first}" if name is None else f"rule {rule_text(name)}"
    if block.name is not None:
        subject += f" of {name_text(block.name)}"
    line = None if block.lines is None else int(block.lines[position])
    return Finding(kind, f"{subject} {says}", name, block.name, line, hidden_by)
