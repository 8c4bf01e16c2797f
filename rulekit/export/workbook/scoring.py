"""The formulas of one row of the scoring sheet.

They are made from the program and not from its circuit, which folds in what a person may edit.
A missing value is a text, so arithmetic on it is an error, which makes the result missing too.
Spreadsheets round when they compare or subtract two numbers, but not in an array: hence the
SUMPRODUCT around sums, and cuts that are tested by the sign of a difference.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from xlsxwriter.utility import xl_col_to_name

from rulekit.errors import UnsupportedError
from rulekit.export.workbook import layout
from rulekit.export.workbook.cells import (
    EPOCH,
    LARGEST,
    QUOTED_MISSING,
    can_hold,
    escapes,
    held,
    word_text,
)
from rulekit.export.workbook.layout import Heading, Sheet
from rulekit.export.workbook.workings import Region, Workings, column_at, replaced
from rulekit.language.block import Block
from rulekit.language.expressions import (
    EXP_HIGHEST,
    EXP_LOWEST,
    PROBABILITY,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.program import ABSTAIN, Input, Let, Predict, Program, Step
from rulekit.language.rules import Yields
from rulekit.language.spelling import number_text
from rulekit.language.values import Kind, Label
from rulekit.passes.lowering import inputs_for
from rulekit.wording import quoted

OK = "ok"
_BASE = "\ud801"  # a name that no file can hold
_FUNCTIONS = {
    "-": "(-{0})",
    "abs": "ABS({0}+0)",
    "sqrt": "SQRT({0}+0)",
    "log": "LN({0}+0)",
    "exp": f"IF({{0}}+0<{EXP_LOWEST:g},0,IF({{0}}+0>{EXP_HIGHEST:g},NA(),EXP({{0}})))",
    "sigmoid": f"(1/(1+EXP(MAX({EXP_LOWEST:g},MIN(-{{0}},{EXP_HIGHEST:g})))))",
    "tanh": "TANH({0}+0)",
    "min": "MIN({0}+0,{1}+0)",
    "max": "MAX({0}+0,{1}+0)",
    "coalesce": "IFERROR({0}+0,{1}+0)",
}


class Formulas:
    """`shown` has a formula for each column after the inputs; `steps` follow those."""

    def __init__(
        self, program: Program, sheets: list[Sheet], workings: Workings, emit: Sequence[str]
    ) -> None:
        self.program, self.workings = program, workings
        self.classes = program.output.classes or ()
        self.inputs = inputs_for(program, [*program.value_names, *emit])
        needed = program.needed_with_values | program.needed_by(emit)
        names = [s.name or "" for s in program.all_steps if s.name in needed - program.score_steps]
        self.names = names[::-1]  # the answers come before their parts
        self.first_step = len(self.inputs) + 4 + len(self.classes) + len(names)
        self.steps: list[tuple[str, str]] = []
        self.is_empty = f"COUNTA($A@:${xl_col_to_name(len(self.inputs))}@)=0"
        self.is_readable = self._check_row()
        self.values: dict[str, list[str]] = {}  # the cell of a number, or one for each class
        self.tested: dict[str, str] = {}  # an input as tests see it: without its default
        self.matches: dict[str | None, str] = {}
        self.faults: list[str] = []
        self.voters = {block.name for block in program.blocks if block.yields is Yields.LABEL}
        self.parts = cache(self._parts)
        for n, item in enumerate(self.inputs, 1):
            self._read(item, f"${xl_col_to_name(n)}@")
        self.total = layout.total_of(program) if sheets and sheets[0].is_card else None
        if self.total:
            points, inputs = (column_at(sheets[0], h) for h in (layout.POINTS, layout.INPUT))
            self.values[_BASE] = [f'INDEX({points},MATCH("{layout.BASE_POINTS}",{inputs},0))']
        self._work_out(step for step in program.steps if step.name in needed)
        guard = workings.regions.get((None, True))
        abstains = f"{self._match(guard)}>0" if guard else None
        prediction, shares, rule = self._result()
        self.values[PROBABILITY] = shares
        if program.label_name:
            self.values[program.label_name] = [prediction]
        self._work_out(program.later_steps)
        status = f"${xl_col_to_name(len(self.inputs) + 1)}@"

        def shown(formula: str, otherwise: str = "") -> str:
            formula = f'IF({abstains},"{otherwise}",{formula})' if abstains else formula
            return f'IF({status}="{OK}",{formula},"")'

        labels = map(word_text, self.classes)
        self.shown: dict[Heading, str] = {
            layout.STATUS: self._status(),
            layout.PREDICTION: shown(prediction),
            layout.FIRED: shown(rule, ABSTAIN),
            **{(layout.SHARES, label): shown(share) for label, share in zip(labels, shares)},
            **{(layout.VALUES, name): shown(self.values[name][0]) for name in self.names},
        }

    def cell(self, title: str, formula: str) -> str:
        return self._column(title, f'IF({self.is_readable}="{OK}",{formula},"")')

    def _column(self, title: str, formula: str) -> str:
        self.steps.append((title, formula))
        return f"${xl_col_to_name(self.first_step + len(self.steps) - 1)}@"

    def number(self, title: str, formula: str) -> str:
        return self.cell(title, f"IFERROR({formula},{QUOTED_MISSING})")

    def _status(self) -> str:
        """An edit may leave a row in no band of a table, or in two."""
        told = self._joined(self.faults or ['""'])
        return f'IF({self.is_readable}<>"{OK}",{self.is_readable},IF({told}="","{OK}",{told}))'

    def _joined(self, texts: list[str]) -> str:
        parts = ("&".join(texts[n : n + 40]) for n in range(0, len(texts), 40))
        return "&".join(self._column("faults", f'IF({self.is_empty},"",{p})') for p in parts)

    def _check_row(self) -> str:
        """Nothing is scored from a table that cannot be read, or a cell of the wrong type."""
        faults = [f"{layout.WORKINGS}!$B$3"]
        for n, item in enumerate(self.inputs, 1):
            letter = xl_col_to_name(n)
            cell = f"${letter}@"
            kind = "TRUE or FALSE" if item.kind is Kind.BOOLEAN else f"a {item.kind}"
            fits = {
                Kind.TEXT: f"NOT(ISERROR({cell}))",
                Kind.BOOLEAN: f'OR(ISLOGICAL({cell}),{cell}=0,{cell}=1,{cell}="")',
            }.get(item.kind, f'IF(ISNUMBER({cell}),ABS({cell})<={LARGEST:G},{cell}="")')
            faults.append(f'IF(IFERROR({fits},FALSE),"","Column {letter} needs {kind}. ")')
        told = self._joined(faults)
        return self._column("readable", f'IF({self.is_empty},"",IF({told}="","{OK}",{told}))')

    def _read(self, item: Input, cell: str) -> None:
        name, value = item.name, f"INT({cell})-{EPOCH}" if item.kind is Kind.DATE else f"{cell}+0"
        if item.kind is Kind.TEXT:
            value = f'{cell}&""'
            if item.trim:  # TRIM also closes up the spaces between words
                self._check_spaces(item)
                inner = f"IF(ISNUMBER(FIND(TRIM({cell}),{cell})),TRIM({cell}),{value})"
                value = self.cell(f"{name} trimmed", f'IF(TRIM({cell})="","",{inner})')
        gaps = [f'{cell}&""=""', *self._equals(item, value, item.missing)]
        is_missing = f"IF({gaps[0]},TRUE,OR({','.join(gaps[1:])}))" if gaps[1:] else gaps[0]
        self.tested[name] = self.cell(f"{name} is missing", f"1*({is_missing})")
        if item.kind is not Kind.TEXT:
            value = self.cell(name, f"IF({self.tested[name]}=1,0,{value})")
        self.values[name] = [value]

    def _check_spaces(self, item: Input) -> None:
        if "  " in self._constants(item) + "|".join(map(str, item.missing)):
            raise UnsupportedError(
                f"a spreadsheet cannot trim {quoted(item.name)} and keep the two spaces in one of "
                "its values; remove `trim` from the input"
            )

    def _constants(self, item: Input) -> str:
        asked = (pair for region in self.workings.regions.values() for pair in region.table.asked)
        entries = (entry for column, entry in asked if column.name == item.name)
        return "|".join(str(value) for entry in entries for value in entry.constants)

    def _equals(self, item: Input, value: str, constants: Iterable[float | str]) -> list[str]:
        return [
            f"EXACT({value},{self.workings.text(c)})"
            if isinstance(c, str)
            else f"SUMPRODUCT({{1}}*({value})-{_constant(c)})=0"
            for c in constants
            if can_hold(item.kind, c)
        ]

    def _parts(self, subject: Input) -> tuple[str, str, str]:
        """The cells that say if a subject is missing, what it is, and if that is a special code."""
        name, (value,) = subject.name, self.values[subject.name]
        is_missing = f"1*EXACT({value},{QUOTED_MISSING})"
        gap = self.tested.get(name) or self.cell(f"{name} is missing", is_missing)
        if subject.kind is Kind.TEXT:
            listed = replaced(value, escapes(self._constants(subject)))
            return gap, self.cell(f"{name} as listed", f'";"&{listed}&";"'), ""
        if name not in self.tested:
            within = f"MAX({-2 * LARGEST:G},MIN({value}+0,{2 * LARGEST:G}))"  # past every cut
            value = self.cell(f"{name} as tested", f"IF({gap}=1,0,{within})")
        codes = ",".join(self._equals(subject, value, subject.special))
        return gap, value, codes and self.cell(f"{name} is special", f"1*OR({codes})")

    def _operand(self, name: str) -> list[str]:
        if name not in self.tested:
            return self.values[name]
        item = self.program.subject(name)
        gap, value, is_code = self.parts(item)
        default = "NA()" if item.default is None else _constant(float(item.default))
        value = f"IF({is_code}=1,NA(),{value})" if is_code else value
        return [f"IF({gap}=1,{default},{value})"]

    def _match(self, region: Region) -> str:
        """The position of the first row that holds, or 0."""
        factors = [region.name("rank")]
        for n, subject in enumerate(region.table.columns, 1):
            gap, x, is_code = self.parts(subject)
            if subject.kind is Kind.TEXT:
                listed, within = f"ISNUMBER(FIND({x},{region.name(f'values{n}')}))", ""
            else:
                values = region.name(f"value{n}_1", f"value{n}_{region.n_values[n]}")
                ones = ";".join("1" * region.n_values[n])
                listed = f"(MMULT(1*(({values}-{x})=0),{{{ones}}})>0)"
                low, high = (region.name(f"{end}{n}") for end in ("low", "high"))
                within = f"*(SIGN(({x}-{low}))+{region.name(f'low_in{n}')}>0)"
                within += f"*(SIGN(({high}-{x}))+{region.name(f'high_in{n}')}>0)"
                within += f"*(1-{is_code}*{region.name(f'cut{n}')})" if is_code else ""
            present = f"(1*{listed}={region.name(f'only{n}')}){within}"
            factors.append(f"({gap}*{region.name(f'gap{n}')}+(1-{gap})*{present})")
        ranks, table = "*".join(factors), region.table
        best = self.cell(f"rank in {region.title}", f"SUMPRODUCT(MAX({ranks}))")
        where = self.workings.text(table.columns[0].name if table.is_bands else region.sheet.name)
        if table.yields:
            self.faults.append(f'IF({best}=0,"No row of "&{where}&" holds. ","")')
        if table.is_bands:
            n_bands = self.cell(f"bands of {table.name}", f"SUMPRODUCT(1*({ranks}>{region.size}))")
            self.faults.append(f'IF(N({n_bands})>1,"Bands of "&{where}&" overlap. ","")')
        position = f"IF({best}=0,0,MATCH({best},{factors[0]},0))"
        return self.cell(f"row in {region.title}", position)

    def _gives(self, name: str | None, key: str) -> str:
        region = self.workings.regions[name, False]
        if name not in self.matches:
            self.matches[name] = self._match(region)
        return f"INDEX({region.name(key)},{self.matches[name]})"

    def _work_out(self, steps: Iterable[Step]) -> None:
        for step in steps:
            name = step.name or ""
            if isinstance(step, Let):
                step = layout.with_base(step, Name(_BASE)) if step is self.total else step
                formulas = self.expression(step.expression, not self._is_whole(step.expression))
                self.values[name] = [self.number(name, formula) for formula in formulas]
            elif isinstance(step, Block) and step.yields is Yields.LABEL:
                self.values[name] = self._shares(step)
            else:
                keys = (f"gives{n}" for n in range(step.values.shape[1]))
                self.values[name] = [self.cell(name, self._gives(name, key)) for key in keys]

    def _is_whole(self, expression: Expression) -> bool:
        """Whether it only adds whole points, which no spreadsheet rounds."""
        match expression:
            case Chain(operators, operands):
                return operators[0] in "+-" and all(map(self._is_whole, operands))
            case Name(name) if isinstance(step := self.program.named.get(name), Block):
                return not (step.values % 1).any()
            case Number(value):
                return not value % 1
        return expression == Name(_BASE)

    def _certain(self, label: str) -> list[str]:
        return [f"(1*({label}={c}))" for c in range(1, len(self.classes) + 1)]

    def _shares(self, block: Block) -> list[str]:
        certain = self._certain(self._gives(block.name, "gives0"))
        if not self.workings.regions[block.name, False].sheet.under(layout.COUNTS):
            return [self.cell("probability", share) for share in certain]
        counts = [self._gives(block.name, f"count{c}") for c in range(len(certain))]
        parts = smoothed(block, counts)
        total = self.cell("rows", f"IF({'+'.join(counts)}>0,{'+'.join(parts)},0)")
        pairs = zip(parts, certain)
        return [self.cell("probability", f"IF({total}>0,{p}/{total},{c})") for p, c in pairs]

    def _result(self) -> tuple[str, list[str], str]:
        """The prediction, the probabilities and the rule."""
        result = self.program.result
        if isinstance(result, Predict):
            scores = self.expression(result.scores)
            best = self.number("best", self._highest(scores) if self.classes else scores[0])
            fallback = _constant(result.fallback + bool(self.classes))
            label = self.cell("prediction", f"IF(ISTEXT({best}),{fallback},{best})")
            rule, doubts = f'IF(ISTEXT({best}),"else","predict")', [best]
            shares = self.expression(result.probabilities) if result.probabilities else []
        else:
            label = self.cell("prediction", self._gives(None, "gives0"))
            rule, doubts = self._gives(None, "name"), []
            shares = self.values[result.score] if result.score else []
            shares = shares or (self._shares(result) if self.classes else [])
            if len(shares) < len(self.classes):
                shares = [f"(1-{shares[0]})", shares[0]][:: 1 if self.program.event else -1]
        if not self.classes:
            return label, [], rule
        certain = self._certain(label)
        shares = [self.number("share", share) for share in shares or certain]
        is_known = f"COUNT({','.join([*doubts, *shares])})={len(doubts) + len(shares)}"
        pairs = zip(shares, certain)
        shares = [self.cell("probability", f"IF({is_known},{s},{c})") for s, c in pairs]
        labels = ",".join(map(self._label, self.classes))
        return self.cell("label", f"CHOOSE({label},{labels})"), shares, rule

    def _label(self, label: Label) -> str:
        if isinstance(label, int) and abs(label) >= 1e15:
            raise UnsupportedError(f"a spreadsheet's 15 digits cannot hold the label {label}")
        return self.workings.text(label) if isinstance(label, str) else str(label).upper()

    def _highest(self, scores: list[str]) -> str:
        """The position of the highest score, from 1, and the first on a tie."""
        cells = [self.number("score", score) for score in scores]
        best, ranks = self._maximum(cells), ",".join(map(str, range(len(cells), 0, -1)))
        found = f"SUMPRODUCT(MAX((({cells[0]}:{cells[-1]}-{best})=0)*{{{ranks}}}))"
        return f"IF(ISTEXT({best}),NA(),{len(cells) + 1}-{found})"

    def _maximum(self, cells: list[str]) -> str:
        return self.number("highest", f"MAX({','.join(f'{cell}+0' for cell in cells)})")

    def expression(self, expression: Expression, is_exact: bool = True) -> list[str]:
        """A formula that needs no brackets, or one for each class."""
        match expression:
            case Number(value):
                return [_constant(value)]
            case Name(name):
                return self._operand(name)
            case PerClass(operands):
                return [self.expression(operand, is_exact)[0] for operand in operands]
            case Pick(operand, label):
                return [self.expression(operand, is_exact)[label]]
            case Chain(operators, operands):
                rows = self._each(operands, is_exact)
                return [self._chain(operators, row, is_exact) for row in rows]
            case Call("vote", (Name(name),)) if name in self.voters:
                return self._certain(self._gives(name, "gives0"))
            case Call("vote", (operand,)):
                best = self.number("vote", self._highest(self.expression(operand)))
                return self._certain(f"{best}+0")
            case Call("total" | "share" | "softmax" as function, (operand,)):
                parts = [self.number("score", part) for part in self.expression(operand)]
                if function == "softmax":
                    best = self._maximum(parts)
                    powers = (_FUNCTIONS["exp"].format(f"({part}-{best})") for part in parts)
                    parts = [self.number("power", power) for power in powers]
                total = self.number("total", self._chain("+" * (len(parts) - 1), parts, True))
                return [total] if function == "total" else [f"({p}/{total})" for p in parts]
            case Call(function, operands):
                rows = self._each(operands, is_exact and function not in ("exp", "sigmoid", "tanh"))
                if function == "exp":
                    rows = [(self.number("exponent", x),) for (x,) in rows]
                return [_FUNCTIONS[function].format(*row) for row in rows]

    def _each(self, operands: Iterable[Expression], is_exact: bool) -> list[tuple[str, ...]]:
        parts = [self.expression(operand, is_exact) for operand in operands]
        width = max(map(len, parts))
        return list(zip(*(part if len(part) == width else part * width for part in parts)))

    def _chain(self, operators: str, terms: Sequence[str], is_exact: bool) -> str:
        is_array = is_exact and operators[:1] in ("+", "-")
        if is_array:
            terms = [self.number("term", t) if "(" in t.lstrip("(") else t for t in terms]
        text = terms[0] + "".join(map("".join, zip(operators, terms[1:])))
        return f"SUMPRODUCT({{1}}*{text})" if is_array else f"({text})"


def smoothed(block: Block, counts: list[str]) -> list[str]:
    """A rule's counts with the block's prior and odds."""
    counts = [f"({n}+{_constant(prior)})" for n, prior in zip(counts, block.prior)] or counts
    return [f"({n}*{_constant(odds)})" for n, odds in zip(counts, block.odds)] or counts


def _constant(value: float) -> str:
    text = number_text(float(held(Kind.NUMBER, value))).upper()
    return f"({text})" if value < 0 else text
