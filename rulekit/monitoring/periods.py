"""What `drift` found in all the rows and in each group, and how that is told."""

from dataclasses import dataclass

from rulekit.language.spelling import plain
from rulekit.monitoring.cause import Cause
from rulekit.monitoring.outcomes import Outcomes
from rulekit.monitoring.points import Points, shift_text
from rulekit.monitoring.stability import Bin, Stability
from rulekit.wording import (
    UNDEFINED,
    Columns,
    Printed,
    column_table,
    counted,
    decimal,
    defined_columns,
    listed,
    paragraphs,
    percent,
    table,
)

_LISTED_BANDS = 8
_LISTED_INPUTS = 30


@dataclass(frozen=True)
class Flagged:
    """Of the rows with an answer, the share that is labelled as the event."""

    observed: float
    expected: float | None
    breach: bool


@dataclass(frozen=True)
class Period:
    """All the rows, or those of one group."""

    name: str
    rows: int
    breach: bool
    score: Stability | None  # None if the reference has no answers
    flagged: Flagged | None  # None unless there are two classes
    inputs: list[Stability]  # breaches first, and then by falling PSI
    outcomes: Outcomes | None
    points: Points | None  # of a scorecard
    share: float  # of all the rows, by weight
    expected_share: float | None  # the reference's, for a value of a named text


@dataclass(frozen=True)
class Drift(Period, Printed):
    reference: str
    scale: str  # what `score` bins: "grades", "score" or "classes"
    cause: Cause | None
    held_out_auc: float | None  # as the rule file records it
    by: str | None
    groups: list[Period]
    notes: list[str]

    def __str__(self) -> str:
        heading = [f"Drift of {counted(self.rows, 'row')} from {self.reference}", *self.notes]
        bands, title = self.band_columns(), "The model's own bands, of the inputs that breach"
        verdict = [f"Breach: {listed(self.all_breaches())}", *self.explanations()]
        return paragraphs(
            "\n  ".join(heading),
            self._answers(),
            self._inputs(),
            f"{title}\n{column_table(bands)}" if bands["Band"] else None,
            f"Mean points\n{column_table(self.points.columns())}" if self.points else None,
            self.outcomes.text(self.held_out_auc) if self.outcomes else None,
            self._groups(),
            "\n  ".join(verdict) if self.breach else "No breach.",
        )

    def _answers(self) -> str | None:
        rows = [("", "Expected", "Found", "")]
        if flagged := self.flagged:
            shares = percent(flagged.expected), percent(flagged.observed)
            rows.append(("Flagged", *shares, _mark(flagged.breach)))
        if self.score is None:
            return f"Answers\n{table(rows, '<>><')}" if flagged else None
        rows += [(b.name, percent(b.expected), percent(b.observed), "") for b in self.score.bins]
        title = f"Answers: PSI of the {self.scale} is {decimal(self.score.psi)}"
        return f"{title}{', a breach' if self.score.breach else ''}\n{table(rows, '<>><')}"

    def _inputs(self) -> str:
        shown = self.inputs[: max(_LISTED_INPUTS, sum(item.breach for item in self.inputs))]
        columns = {"": [plain(item.name) for item in shown], **self.input_columns(shown)}
        columns[" "] = [_mark(item.breach) for item in shown]
        rest = len(self.inputs) - len(shown)
        steadier = f"\n  and {counted(rest, 'steadier input')}" if rest else ""
        return f"Inputs\n{column_table(columns, last='<')}{steadier}"

    @staticmethod
    def input_columns(inputs: list[Stability]) -> Columns:
        return {
            "PSI": [decimal(item.psi) for item in inputs],
            **defined_columns({"Band PSI": [decimal(item.band_psi) for item in inputs]}),
            "Missing": [percent(item.missing or None) for item in inputs],
            "(expected)": [percent(item.expected_missing or None) for item in inputs],
            "Out of range": [percent(item.out_of_range or None) for item in inputs],
            "Unseen": [percent(item.unseen or None) for item in inputs],
            "Look-alikes": [percent(item.look_alikes or None) for item in inputs],
        }

    def band_columns(self) -> Columns:
        """Of each input that breaches, in order, the bands that moved most."""
        shown: list[Bin] = []
        for item in (item for item in self.inputs if item.breach):
            moved = sorted(item.bands, key=lambda band: -abs(band.observed - band.expected))
            shown += [band for band in item.bands if band in moved[:_LISTED_BANDS]]
        return {
            "Band": [band.name for band in shown],
            "Expected": [percent(band.expected) for band in shown],
            "Found": [percent(band.observed) for band in shown],
        }

    def _groups(self) -> str | None:
        if self.by is None:
            return None
        columns = {"": [plain(group.name) for group in self.groups], **self.group_columns()}
        columns["Breach"] = [listed(self.breaches(group), 4) for group in self.groups]
        return f"By {plain(self.by)}\n{column_table(columns, last='<')}"

    def group_columns(self) -> Columns:
        groups = self.groups
        columns = {
            "Rows": [f"{g.rows:,}" for g in groups],
            "Share": [percent(g.share) for g in groups],
            "(expected)": [percent(g.expected_share) for g in groups],
            "PSI": [decimal(g.score.psi if g.score else None) for g in groups],
            "Flagged": [percent(g.flagged.observed if g.flagged else None) for g in groups],
            "Points moved": [shift_text(g.points.shift) if g.points else UNDEFINED for g in groups],
            "AUC": [decimal(g.outcomes.auc if g.outcomes else None) for g in groups],
            "Predicted": [percent(g.outcomes.predicted if g.outcomes else None) for g in groups],
            "Observed": [percent(g.outcomes.observed if g.outcomes else None) for g in groups],
        }
        return defined_columns(columns)

    def breaches(self, period: Period) -> list[str]:
        """What breaches in all the rows, or in one group."""
        names = [plain(item.name) for item in period.inputs if item.breach]
        if period.score and period.score.breach:
            names.append(f"the {self.scale}")
        if period.flagged and period.flagged.breach:
            names.append("the share flagged")
        return [*names, *self._outcome_findings(period)]

    def _outcome_findings(self, period: Period) -> dict[str, str]:
        return period.outcomes.findings(self.held_out_auc) if period.outcomes else {}

    def all_breaches(self) -> list[str]:
        return list(dict.fromkeys(n for p in (self, *self.groups) for n in self.breaches(p)))

    def explanations(self) -> list[str]:
        """What changed, and what that did to the answers, in words."""
        lines = [f"{plain(i.name)}: {finding}" for i in self.inputs for finding in i.findings]
        # What all the rows together do not show is told of the first group that has it.
        named = dict.fromkeys(item.name for item in self.inputs if item.breach)
        for group in self.groups:
            for item in (item for item in group.inputs if item.breach and item.name not in named):
                named[item.name] = None
                lines += [f"{plain(item.name)}, in {plain(group.name)}: {f}" for f in item.findings]
        if self.cause:
            name, share = plain(self.cause.input), f"{self.cause.explained:.0%}"
            lines.append(f"{name} explains about {share} of the shift in the answers.")
        elif (self.score and self.score.breach) or (self.flagged and self.flagged.breach):
            lines.append("No single input explains the shift in the answers.")
        lines += self.points.findings() if self.points else []
        overall = self._outcome_findings(self)
        lines += [f"{name[0].upper()}{name[1:]} is {how}." for name, how in overall.items()]
        for group in self.groups:
            place, own = plain(group.name), self._outcome_findings(group).items()
            lines += [f"In {place}, {name} is {how}." for name, how in own if name not in overall]
        return lines


def _mark(breach: bool) -> str:
    return "breach" if breach else ""
