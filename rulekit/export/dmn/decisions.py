"""A program as DMN decisions: its tables, and the small ones that join them.

Every choice is a table, and never an `if`, so engines that have only simple FEEL run it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import chain
from operator import add
from typing import NamedTuple

from rulekit.errors import UnsupportedError
from rulekit.export.dmn.cells import (
    ANYTHING,
    NULL,
    STRING,
    TYPES,
    cells_of,
    constant,
    identifier,
    literal,
)
from rulekit.language.block import Block
from rulekit.language.expressions import (
    EXP_HIGHEST,
    EXP_LOWEST,
    PROBABILITY,
    Call,
    Expression,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.program import Input, Let, Predict, Program, Step
from rulekit.language.rules import Yields
from rulekit.language.values import Kind, Label
from rulekit.passes.tables.entries import Entry
from rulekit.passes.tables.form import DecisionTable, Row, column_of, tables_of
from rulekit.wording import quoted

_TRIM = 'replace({}, "^ +| +$", "")'
_DIGITS = "{0}.year * 10000 + {0}.month * 100 + {0}.day"


class Variable(NamedTuple):
    name: str
    type: str = "number"


class Line(NamedTuple):
    """A rule of a table."""

    cells: Sequence[str]
    values: Sequence[str]
    note: str = ""


@dataclass(frozen=True)
class Decision:
    """An expression, or else a table whose first matching rule counts."""

    name: str
    type: str
    text: str = ""
    columns: Sequence[Variable] = ()
    lines: Sequence[Line] = ()
    parts: Sequence[Variable] = ()  # the outputs of a table that has several
    table: DecisionTable | None = field(default=None, compare=False)  # the block that it is

    @property
    def words(self) -> list[str]:
        """Among these are the names that it reads."""
        values = (value for line in self.lines for value in line.values)
        text = " ".join([self.text, *(column.name for column in self.columns), *values])
        return list(dict.fromkeys(re.findall(rf"{STRING}|(?<![.\w])\w+", text)))


def shares_of(block: Block, row: Row, classes: Sequence[Label]) -> list[float]:
    """The probabilities that a rule of the result gives."""
    if not row.counts:
        return [float(label == row.outcome) for label in classes]
    counts = [n + more for n, more in zip(row.counts, block.prior)] or row.counts
    counts = [n * odds for n, odds in zip(counts, block.odds)] or counts
    total = reduce(add, counts)  # not sum(), which compensates for rounding in newer Pythons
    return [count / total for count in counts]


class Decisions:
    def __init__(self, program: Program) -> None:
        self.program, self.classes = program, program.output.classes or ()
        self.tables = {table.key: table for table in tables_of(program)}
        self.all: list[Decision] = []
        self.taken: set[str] = set()
        self.names = {name: self._free(name) for name in program.named}
        self.answer = self._free(program.output.name)
        self.names.setdefault(program.output.name, self.answer)
        self.inputs = {i.name: Variable(self.names[i.name], TYPES[i.kind]) for i in program.inputs}
        self.tested: dict[str, Variable] = {}  # what a table's column reads, for each subject
        self.numbers: dict[str, list[str]] = {}  # what arithmetic reads: one, or one for each class
        self.as_digits = _dates_in_lists(program, list(self.tables.values()))
        self.abstains: str | None = None
        self.stem = ""  # of the names of the small decisions
        self.texts = cache(self._texts)
        first = self.classes[0] if self.classes else 0
        self.label_type = {str: "string", bool: "boolean"}.get(type(first), "number")
        for step in program.steps:
            self._step(step)
        if guard := self.tables.get((None, True)):
            self.abstains = self._table(guard, self._free("no_answer"))
        self.probabilities = self.numbers[PROBABILITY] = self._result()
        for step in program.later_steps:
            self._step(step)

    def _free(self, wanted: str) -> str:
        self.taken.add(name := identifier(wanted, self.taken))
        return name

    def _add(self, decision: Decision) -> str:
        self.all.append(decision)
        return decision.name

    def _choice(
        self, name: str, kind: str, columns: Sequence[Variable], *lines: Sequence[str]
    ) -> str:
        """Each line is its cells and then its value. Cells left out at the end ask nothing."""
        full = [Line([*c, *[ANYTHING] * (len(columns) - len(c))], [value]) for *c, value in lines]
        return self._add(Decision(name, kind, columns=columns, lines=full))

    def _held(self, text: str) -> Variable:
        """A number under a name of its own, for a column to read."""
        if re.fullmatch(r"(?!\d)[\w.]+", text):
            return Variable(text)
        return Variable(self._add(Decision(self._free(f"{self.stem}_part"), "number", text)))

    def _given(self, name: str, kind: str, text: str) -> str:
        """One of the answers, which a row that abstains does not get."""
        if self.abstains:
            column = Variable(self.abstains, "boolean")
            return self._choice(name, kind, [column], ["true", NULL], [text])
        return name if text == name else self._add(Decision(name, kind, text))

    # Inputs

    def subject(self, name: str) -> Variable:
        if name not in self.tested:
            item = column_of(self.program, name)
            own = Variable(self.names[name], TYPES[item.kind])
            if item.trim:
                own = self._cleaned(f"{name}_trimmed", own.type, own, NULL, _TRIM.format(own.name))
            if name in self.as_digits:
                own = self._cleaned(f"{name}_digits", "number", own, NULL, _DIGITS.format(own.name))
            if item.missing:
                marks = self._listed(item, item.missing)
                own = self._cleaned(f"{name}_value", own.type, own, marks, own.name)
            self.tested[name] = own
        return self.tested[name]

    def _cleaned(self, name: str, kind: str, given: Variable, gaps: str, text: str) -> Variable:
        """A value that is null where the given one is among the `gaps`, and else the text."""
        return Variable(self._choice(self._free(name), kind, [given], [gaps, NULL], [text]), kind)

    def _listed(self, item: Input, values: Sequence[float | str]) -> str:
        return ", ".join(constant(item.kind, v, item.name in self.as_digits) for v in values)

    def _number(self, name: str) -> list[str]:
        if name not in self.numbers:
            item, own = self.program.subject(name), self.subject(name)
            lines = [[self._listed(item, item.special), NULL]] if item.special else []
            if item.default is not None or item.kind is not Kind.NUMBER:
                default = None if item.default in item.special else item.default
                lines.append([NULL, literal(default)])
            text = own.name
            if item.kind is Kind.BOOLEAN:
                lines, text = [*lines, ["true", "1"]], "0"
            elif item.kind is Kind.DATE:
                text = f'({self.names[name]} - date("1970-01-01")).days'
            if lines:
                text = self._choice(self._free(f"{name}_number"), "number", [own], *lines, [text])
            self.numbers[name] = [text]
        return self.numbers[name]

    # Steps

    def _step(self, step: Step) -> None:
        self.stem = final = self.names[step.name or ""]
        name = self._free(f"{final}_rules") if self.abstains else final
        if isinstance(step, Let):
            texts = self.texts(step.expression)
            if step.name in self.program.score_steps:
                self.numbers[step.name] = [self._held(text).name for text in texts]
            else:
                self._given(final, "number", texts[0])
        elif step.yields is Yields.LABEL:
            raise _ensemble(f"{quoted(step.name)} votes for a label")
        else:
            self._table(self.tables[step.name, False], name)
            if parts := self.all[-1].parts:
                self.numbers[step.name or ""] = [f"{name}.{part.name}" for part in parts]
            else:
                self._given(final, self.all[-1].type, name)

    def _by_class(self, word: str) -> list[Variable]:
        names: list[str] = []
        for label in self.classes:
            names.append(identifier(f"{word}_{label}", names))
        return list(map(Variable, names))

    def _table(self, table: DecisionTable, name: str, with_shares: bool = False) -> str:
        def spelled(column: Input, entry: Entry) -> Sequence[str]:
            return cells_of(column, entry, column.name in self.as_digits)

        cells = [list(chain(*map(spelled, table.columns, row.entries))) for row in table.rows]
        columns = [self.subject(own.name) for own in table.columns for _ in range(3)]
        kept = [n for n in range(len(columns)) if n % 3 == 0 or {c[n] for c in cells} != {ANYTHING}]
        kinds = {None: "boolean", Yields.TEXT: "string", Yields.LABEL: self.label_type}
        kind = kinds.get(table.yields, "number")
        parts = self._by_class("score") if table.yields is Yields.SCORES else []
        parts = [Variable("label", kind), *self._by_class("p")] if with_shares else parts

        def line(row: Row, own: list[str]) -> Line:
            values = list(row.outcome) if isinstance(row.outcome, tuple) else [row.outcome]
            if with_shares and self.program.block:
                values += shares_of(self.program.block, row, self.classes)
            given = list(map(literal, values)) if table.yields else ["true"]
            return Line([own[n] for n in kept], given, _note_of(row))

        lines = list(map(line, table.rows, cells))
        if table.yields is None:
            lines.append(Line([ANYTHING] * len(kept), ["false"]))
        kind = self._free(f"t_{name}") if parts else kind
        return self._add(Decision(name, kind, "", [columns[n] for n in kept], lines, parts, table))

    # The result

    def _result(self) -> list[str]:
        """Adds the answer, and gives the names of the probabilities."""
        result, kind, self.stem = self.program.result, self.label_type, self.answer
        block = self.program.direct_block
        with_shares = bool(self.classes and block and block.counts.any())
        name = self._free(f"{self.answer}_rules") if self.abstains or with_shares else self.answer
        shares: list[str] = []
        gaps: list[str] = []  # if one of these is null, the label is certain
        if isinstance(result, Predict):
            gaps = [self._held(text).name for text in self.texts(result.scores)]
            self._highest(name, gaps, result)
            shares = self.texts(result.probabilities) if result.probabilities else []
        else:
            self._table(self.tables[None, False], name, with_shares)
            if result.score:
                shares = self._number(result.score)
            if result.score and result.score not in self.program.score_steps:
                shares = [f"{'1 - ' * (n != self.program.event)}{shares[0]}" for n in range(2)]
                gaps = self._number(result.score)
        self._given(self.answer, kind, f"{name}.label" if with_shares else name)
        names = [self._free(own.name) for own in self._by_class("probability")]
        if with_shares:
            parts = zip(names, self._by_class("p"))
            return [self._given(own, "number", f"{name}.{part.name}") for own, part in parts]
        if not self.program.score or self.program.score in self.program.score_steps:
            shares = [self._held(text).name for text in shares]
            gaps = list(dict.fromkeys([*gaps, *shares])) if shares else []
        columns = [Variable(self.answer, kind), *map(Variable, gaps)]
        for n, (own, label) in enumerate(zip(names, map(literal, self.classes))):
            lines = [[NULL, NULL]] if self.abstains else []
            for gap in _each_null(len(gaps)) or [[]]:
                lines += [[label, *gap, "1"], [ANYTHING, *gap, "0"]]
            self._choice(own, "number", columns, *lines, *([text] for text in shares[n : n + 1]))
        return names

    def _highest(self, name: str, scores: list[str], line: Predict) -> None:
        if not self.classes:
            lines = [NULL, literal(line.fallback)], [scores[0]]
            self._choice(name, "number", [Variable(scores[0])], *lines)
            return
        best = self._extreme("max", scores)
        behind = [self._held(f"{best} - {score}") for score in scores]
        labels = list(map(literal, self.classes))
        wins = ([*[ANYTHING] * n, "0", label] for n, label in enumerate(labels))
        self._choice(name, self.label_type, behind, *wins, [labels[int(line.fallback)]])

    # Arithmetic

    def _texts(self, expression: Expression) -> list[str]:
        """One, or one for each class."""
        match expression:
            case Number(value):
                return [literal(value)]
            case Name(name):
                return self._number(name)
            case Pick(operand, label):
                return [self.texts(operand)[label]]
            case PerClass(operands):
                return [self.texts(operand)[0] for operand in operands]
        parts = list(map(self.texts, expression.operands))
        if isinstance(expression, Call) and expression.function in ("total", "share", "softmax"):
            scores = [self._held(text).name for text in parts[0]]
            if expression.function == "softmax":
                best = self._extreme("max", scores)
                scores = [self._call("exp", f"{score} - {best}") for score in scores]
            total = " + ".join(scores)
            shares = [f"{score} / ({total})" for score in scores]
            return [total] if expression.function == "total" else shares
        width = max(map(len, parts))
        rows = zip(*(part * (width // len(part)) for part in parts))
        if isinstance(expression, Call):
            return [self._call(expression.function, *row) for row in rows]
        signs = ["", *(f" {sign} " for sign in expression.operators)]
        return ["".join(s + _grouped(text) for s, text in zip(signs, row)) for row in rows]

    def _call(self, function: str, first: str, *others: str) -> str:
        match function:
            case "-":
                return f"-{_grouped(first)}"
            case "abs" | "sqrt" | "log":
                return f"{function}({first})"
            case "tanh":
                return f"2 * {self._call('sigmoid', f'2 * {_grouped(first)}')} - 1"
            case "min" | "max":
                return self._extreme(function, [first, *others])
            case "vote":
                raise _ensemble("this model counts votes")
        x, low, high = self._held(first), literal(EXP_LOWEST), literal(EXP_HIGHEST)
        lines = {
            "coalesce": [[NULL, *others], [x.name]],
            "exp": [[f"< {low}", "0"], [f"<= {high}", f"exp({x.name})"], [NULL]],
            "sigmoid": [[f"< {low}", f"1 / (1 + exp({high}))"], [f"1 / (1 + exp(-{x.name}))"]],
        }[function]
        return self._choice(self._free(f"{self.stem}_{function}"), "number", [x], *lines)

    def _extreme(self, function: str, texts: Sequence[str]) -> str:
        """Engines differ on whether min and max skip a null."""
        held = list(map(self._held, texts))
        lines = [[*gap, NULL] for gap in _each_null(len(held))]
        last = f"{function}({', '.join(own.name for own in held)})" if held[1:] else held[0].name
        return self._choice(self._free(f"{self.stem}_{function}"), "number", held, *lines, [last])


def _note_of(row: Row) -> str:
    """All else that a rule has, as in `policy "young" [10, 30] # by law`.

    It goes in the rule's description, since some tools drop columns of annotations.
    """
    counts = row.counts and f"{'~' * row.approximate}[{', '.join(map(literal, row.counts))}]"
    name, comment = row.name and literal(row.name), row.note and f"# {row.note}"
    return " ".join(str(own) for own in (row.is_policy and "policy", name, counts, comment) if own)


def _each_null(n_columns: int) -> list[list[str]]:
    return [[*[ANYTHING] * n, NULL] for n in range(n_columns)]


def _grouped(text: str) -> str:
    return text if re.fullmatch(r"[\w.]+|\w+\([\w.]+\)", text) else f"({text})"


def _ensemble(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what}, which is not written as DMN; export to python or sql, or learn one list from it "
        "with `rulekit distill`"
    )


def _dates_in_lists(program: Program, tables: Sequence[DecisionTable]) -> set[str]:
    """Some engines misread a date in a list, so these inputs are tested as numbers."""
    dates = {item.name: item for item in program.inputs if item.kind is Kind.DATE}
    asked = (pair for table in tables for pair in table.asked if pair[0].name in dates)
    listed = {column.name for column, entry in asked if "," in "".join(cells_of(column, entry))}
    return listed | {name for name, item in dates.items() if item.special[1:] or item.missing[1:]}
