"""Write a program as a Python module that needs only the standard library, and run one."""

import keyword
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import cache
from io import StringIO
from typing import Any

import numpy as np

from rulekit.errors import RulekitError, SettingError
from rulekit.export.branches import cases_of
from rulekit.export.imperative import Procedure
from rulekit.export.options import ExportOptions
from rulekit.export.printer import WIDTH, Printer
from rulekit.export.request import Request
from rulekit.export.statements import Assign, If, Return, Statement, Term, Type, Variable, Verbatim
from rulekit.export.targets import Given, Reply, Target, answer_parts, rank_names
from rulekit.language.block import Block
from rulekit.language.examples import Examples, Method
from rulekit.language.program import ABSTAIN, Input, Program
from rulekit.language.rules import Test
from rulekit.language.spelling import name_text
from rulekit.language.values import TRIMMED, Kind, Value, calendar_day
from rulekit.passes.blocks import SHORT_LIST
from rulekit.passes.circuit import Do
from rulekit.table.results import FORMULA
from rulekit.wording import filled

_LONGEST_INLINE = 40  # of a set or a tuple
_LONGEST_SHARES = 64  # of a leaf's probabilities, in place; Python then builds the answer only once
_USUAL_TOP = 3
_USUAL_TYPES = {Kind.NUMBER: "_float", Kind.TEXT: "str", Kind.BOOLEAN: "bool"}
# Not this interpreter's own list, so that the text is the same everywhere.
_BUILT_IN = "abs bool float id input int max min range str sum type"
_IN_TEMPLATES = "row wanted error message rule label l"
_MODULES = "argparse csv datetime heapq io math os sys unicodedata"


def _module_text(program: Program, options: ExportOptions) -> str:
    """The same program always gives the same text.

    A `lazy` module reads only the inputs that a row's own path tests. That is quicker, but it
    overlooks an absent key or a wrong type that makes no difference to the answer. Unless reasons
    are asked for, `reasons(row)` is there only if it needs no table for the leaves of a tree.
    """
    usual_top = _USUAL_TOP if _has_cheap_reasons(program) and not options.lazy else 0
    request = Request("Python", program, options, usual_top)
    printer, output = _Python(request), program.output
    return _Decide(printer).render(
        "module.py.j2",
        title=name_text(output.name).replace("\\", "\\\\").replace('"', '\\"'),
        label_type=type(output.classes[0]).__name__ if output.classes else "float",
        public_constants=list(printer.public_constants()),
        TRIMMED=literal(TRIMMED),
        formula=FORMULA,
    )


def _has_cheap_reasons(program: Program) -> bool:
    result = program.result
    has_score = not isinstance(result, Block) or result.score is not None
    mixed = (block for block in program.blocks if len(block.subjects) > 1)
    is_small = all(block.is_flat and block.n_outcomes <= SHORT_LIST for block in mixed)
    return (has_score or bool(program.reasons)) and is_small


class _Python(Printer):
    """A boolean stays True, False or None here."""

    RESERVED = " ".join([*keyword.kwlist, _BUILT_IN, _IN_TEMPLATES, _MODULES])
    LIBRARY = {"abs": "abs", "min": "min", "max": "max"}  # noqa: RUF012
    TYPES = {"number": "float", "text": "str | None", "boolean": "bool | None"}  # noqa: RUF012
    PRIVATE, CAMEL_CASE, CHAINS_COMPARISONS = "_", False, True
    LONGEST_INLINE = 28  # so that a line can hold two, and a name
    AND, OR, NOT, NEGATION = "and", "or", "not ", "not {}"
    CONDITIONAL = "{new} if {condition} else {old}"
    IS_NAN, IS_NULL, IS_NOT_NULL = "math.isnan({})", "{} is None", "{} is not None"
    PARAMETER, END_IF = "{name}: {type}", ""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.constants: dict[str, str] = {}  # the definition of each
        self._displays: dict[str, str] = {}  # the constant for each long set or tuple

    def literal(self, value: Value) -> str:
        return literal(value)

    def value(self, kind: Kind, value: Value | None) -> str:
        if kind is not Kind.DATE or value is None:
            return literal(bool(value) if kind is Kind.BOOLEAN else value)
        name = "_DAY_" + calendar_day(float(value)).isoformat().replace("-", "_")
        self.constants[name] = f"{name} = {literal(value)}"
        return name

    def is_member(self, variable: Variable, values: Sequence[Value | None], wanted: bool) -> str:
        items = [self.value(variable.kind, value) for value in values]
        if len(items) == 1:
            return f"{variable.name} {'==' if wanted else '!='} {items[0]}"
        members = self.display(items, "{}" if items else "()")
        return f"{variable.name} {'in' if wanted else 'not in'} {members}"

    def condition(self, test: Test, variable: Variable) -> Term:
        if variable.kind is not Kind.BOOLEAN:
            return super().condition(test, variable)
        possible = [False, True, None] if variable.may_be_missing else [False, True]
        passing = [value for value in possible if test.holds(value)]
        failing = [value for value in possible if value not in passing]
        if len(passing) == 1:
            return Term(f"{variable.name} is {passing[0]}")
        if len(failing) == 1:
            return Term(f"{variable.name} is not {failing[0]}")
        return Term(f"{variable.name} {'in' if passing else 'not in'} (False, True, None)")

    def type_of(self, variable: Variable) -> Type:
        return "boolean" if variable.kind is Kind.BOOLEAN else super().type_of(variable)

    def line(self, statement: Statement, indent: int, reassigned: set[str]) -> str:
        if isinstance(statement, Return):  # `match` would take a tenth of a tree's export
            text, comment = statement
            return self._wrapped("return ", f"{text}  # {comment}" if comment else text, indent)
        if isinstance(statement, If):
            tests, _, negated = statement
            text = " and ".join(tests)
            line = f"if not ({text}):" if negated else f"if {text}:"
            if indent + len(line) <= WIDTH:
                return line
            inside = self.stacked([tests[0], *(f"and {test}" for test in tests[1:])])
            return f"if {'not ' if negated else ''}({inside}):"
        if isinstance(statement, Verbatim):
            return statement.text
        name, text, arguments, _ = statement
        if arguments is None:
            return self._wrapped(f"{name} = ", text, indent)
        return f"{name} = {text}({self.listed(arguments, indent + len(name + text) + 3)})"

    def _wrapped(self, start: str, text: str, indent: int) -> str:
        """One line if it fits. Otherwise the text may be broken where it has a newline."""
        if indent + len(start) + len(text) <= WIDTH:
            return start + text.replace("\n", " ")
        lines = filled(text.split("\n"), WIDTH - indent - len(self.INDENT))
        return f"{start}({self.stacked(lines)})"

    def define_examples(self, table: Examples, name: str) -> str:
        constant, is_radial = f"_EXAMPLES_{name.upper()}", table.method is Method.RADIAL
        self.helpers |= {"Examples", str(table.method), *(["exp"] if is_radial else [])}
        outcomes = self.rows(table.outcomes(self.request.program.output.n_classes))
        rows = (
            self.bracketed("", [*map(literal, row), outcome]) + ","
            for row, outcome in zip(table.rows(), outcomes)
        )
        arguments = [
            f"parameter={literal(table.parameter)},",
            self.tuple_of("scales=", table.scales) + ",",
            f"rows=({self.stacked(rows)}),",
        ]
        self.constants[constant] = f"{constant} = _Examples({self.stacked(arguments)})"
        return f"{constant}.{table.method}"

    def public_constants(self) -> Iterator[str]:
        request, program = self.request, self.request.program
        inputs, why = request.circuit.inputs, request.why
        yield self.mapping("INPUTS: dict[str, str]", {item.name: str(item.kind) for item in inputs})
        if classes := program.output.classes:
            yield self.tuple_of("CLASSES: tuple[Label, ...] = ", classes)
        else:
            yield "CLASSES = None  # the prediction is a number"
        if request.emit:
            yield self.tuple_of("EMITTED: tuple[str, ...] = ", request.emit)
        if any(map(program.words, request.emit)):
            yield self.word_lists("TEXTS", {name: program.words(name) for name in request.emit})
        if why:
            names = (line.name for line in why.candidates)
            yield self.mapping("REASONS: dict[str, str]", dict(zip(names, why.texts)))
        if request.recorded_options:
            yield self.mapping("_OPTIONS", request.recorded_options)
        texts = [item for item in inputs if item.kind is Kind.TEXT]
        yield self.word_lists("_KNOWN", {item.name: item.known or () for item in texts})
        yield self.word_lists("_MARKS", {item.name: item.missing for item in texts})

    def mapping(self, name: str, entries: Mapping[str, object]) -> str:
        items = [f"{literal(key)}: {literal(value)}" for key, value in entries.items()]
        return self.bracketed(f"{name} = ", items, "{}")

    def word_lists(self, name: str, lists: Mapping[str, Sequence[object]]) -> str:
        lines = [self.tuple_of(f"{literal(key)}: ", own) + "," for key, own in lists.items() if own]
        return f"{name}: dict[str, tuple[str, ...]] = {{{self.stacked(lines) if lines else ''}}}"

    def tuple_of(self, start: str, values: Iterable[object]) -> str:
        return self.bracketed(start, list(map(literal, values)))

    def bracketed(self, start: str, items: Sequence[str], brackets: str = "()") -> str:
        """A tuple, a set or a dict, after the start of its line."""
        items = [f"{items[0]},"] if len(items) == 1 and brackets == "()" else items
        return f"{start}{brackets[0]}{self.listed(items, len(start))}{brackets[1]}"

    def display(
        self, items: Sequence[str], brackets: str = "()", longest: int = _LONGEST_INLINE
    ) -> str:
        """A tuple or a set of constants: in place if it is short, and else by name."""
        text = self.bracketed("", items, brackets)
        if len(text) > longest and text not in self._displays:
            name = f"_{'VALUES' if brackets == '()' else 'SET'}_{len(self._displays) + 1}"
            self._displays[text] = name
            self.constants[name] = self.bracketed(f"{name} = ", items, brackets)
        return self._displays.get(text, text)

    def rows(self, table: np.ndarray, longest: int = _LONGEST_INLINE) -> list[str]:
        """A tuple for each row. The leaves of a forest repeat a few."""
        spelled = cache(lambda *row: self.display(list(map(literal, row)), "()", longest))
        return [spelled(*row) for row in table.tolist()]


class _Decide(Procedure):
    """The function `_decide`. In a plain module, each branch returns the whole answer."""

    printer: _Python

    def __init__(self, printer: _Python) -> None:
        request, circuit = printer.request, printer.request.circuit
        last, self.is_plain = circuit.nodes[circuit.answer.outcome], bool(request.plain_result)
        if request.options.lazy and (request.program.steps or not self.is_plain):
            raise SettingError(
                "only a single block of rules can read its inputs lazily; leave lazy out"
            )
        roots = [*request.guard, *last.operands] if self.is_plain else request.roots
        super().__init__(printer, roots)
        self.is_lazy = request.options.lazy and bool(circuit.inputs)
        eager = () if self.is_lazy else circuit.inputs
        self.fetches = list(map(self._fetch, eager))  # the body of a `try`
        self.checks = list(map(self._check, eager))
        guarded = self.program.guard.subjects if self.program.guard else ()
        self.body += self._before_first_test(guarded)
        self.body += self.abstaining(f"{literal(ABSTAIN)}, None, ()")
        if self.is_plain:
            statements, _ = self.compute(last.operands)
            self._bind(last.block.subjects)
            cases, answers = cases_of(last.block), self._answers(last.block.source)
            read = frozenset(guarded if self.is_lazy else last.block.subjects)
            self.body += [*statements, *self.branching(cases, answers, read)]
        else:
            self._computed_answer()
        if self.is_lazy:
            self.fetches, self.body = self.body, []

    def _answers(self, block: Block) -> list[Return]:
        classes = self.program.output.classes
        labels = [classes[c] for c in block.labels] if classes else block.values[:, 0].tolist()
        shares = block.probabilities(len(classes)) if classes else np.empty((len(labels), 0))
        names = map(literal, block.outcome_names)
        parts = zip(names, map(literal, labels), self.printer.rows(shares, _LONGEST_SHARES))
        return [Return(f"{name}, {label},\n{own}") for name, label, own in parts]

    def _computed_answer(self) -> None:
        printer, answer = self.printer, self.circuit.answer
        names = list(map(literal, self.program.outcome_names))
        statements, (outcome, label) = self.compute([answer.outcome, answer.prediction])
        rule = names[0]
        if self.circuit.nodes[answer.outcome].do is not Do.CONSTANT:
            rule = f"_RULES[int({outcome})]"
            printer.constants["_RULES"] = printer.bracketed("_RULES = ", names)
        label = f"CLASSES[int({label})]" if self.program.output.classes else label
        self.body += [*statements, Assign("rule", rule), Assign("label", label)]
        for wanted, roots in self.request.details.items():
            if roots:
                statements, texts = self.compute(roots, is_branch=True)
                whole = Verbatim(printer.bracketed("return rule, label, ", texts))
                self.body.append(If([f"wanted == {literal(wanted)}"], [*statements, whole]))
        self.body.append(Return("rule, label, ()"))

    def _before_first_test(self, subjects: Iterable[str]) -> list[Statement]:
        """A lazy module reads each input where a path first tests it."""
        items = map(self.program.subject, subjects if self.is_lazy else ())
        return [own for item in items for own in (self._fetch(item), self._check(item))]

    def _fetch(self, item: Input) -> Statement:
        return Assign(self.variables[item.name].name, f"row[{literal(item.name)}]")

    def _check(self, item: Input) -> Statement:
        """Check one input's value, and put it in the form that tests expect."""
        printer, (name, kind, may_be_missing) = self.printer, self.variables[item.name]
        arguments = [literal(item.name), name]
        if item.default is not None and not may_be_missing:
            arguments.append(printer.value(kind, item.default))
        if item.trim:
            arguments.append("trim=True")
        if item.missing:
            marks = printer.display([printer.value(kind, mark) for mark in item.missing])
            arguments.append(f"marks={marks}")
        conversion = Assign(name, printer.function(str(kind)), arguments)
        if kind is Kind.DATE or item.trim or item.missing:
            return conversion
        if kind is Kind.NUMBER:
            printer.helpers.add("float")
        if kind is Kind.NUMBER and not self.is_lazy:  # whole numbers are common, and a call is slow
            call = printer.call("number", *arguments)
            conversion = Assign(name, f"{name} + 0.0\nif {name}.__class__ is int\nelse {call}")
        gap = f" or math.isnan({name})" if kind is Kind.NUMBER and not may_be_missing else ""
        return If([f"{name}.__class__ is not {_USUAL_TYPES[kind]}{gap}"], [conversion])

    def _size(self, names: Sequence[str]) -> Term:
        return self._assigned(Assign(self._new_name("size"), "math.hypot", names))

    def _returning(self, match: int, table: np.ndarray) -> tuple[Type, list[str]]:
        return "numbers", self.printer.rows(table)

    def _entry(self, match: int, position: int) -> str:
        return f"{self._terms[match].text}[{self._columns[match][position]}]"


def literal(value: object) -> str:
    """None, a boolean, a number or text. Nothing in text can end it or hide from a reader."""
    if isinstance(value, float):
        return repr(float(value) + 0.0).replace("inf", "math.inf")
    if isinstance(value, str):
        if value.isascii() and value.isalnum():  # such as a rule's number
            return f'"{value}"'
        if '"' in value:
            return repr(str(value))
        return '"' + repr(value + '"')[1:-2].replace("\\'", "'") + '"'
    return f"[{', '.join(map(literal, value))}]" if isinstance(value, list) else repr(value)


class PythonScorer:
    """An exported module, executed in this process."""

    keeps_types = True

    def __init__(self, program: Program, text: str, file: str | None) -> None:
        self.program, self.text = program, text
        self.name, self.version = "Python", platform.python_version()
        self.module: dict[str, Any] = {"__name__": "scorer"}
        try:
            with redirect_stdout(StringIO()):
                exec(compile(text, file or "<scorer>", "exec"), self.module)
        except (Exception, SystemExit) as error:
            raise RulekitError(f"{file or 'the scorer'}: cannot be run: {_told(error)}") from None
        if "predict" not in self.module:
            raise RulekitError(
                f"{file} has no predict(row); give a file that `rulekit export` wrote"
            )
        self.fingerprint = self.module.get("FINGERPRINT")
        recorded = self.module.get("_OPTIONS", {})
        self.options = {name: recorded[name] for name in TARGET.options if name in recorded}
        top = self.options.get("reasons", _USUAL_TOP) if "REASONS" in self.module else 0
        self.ranks = rank_names(top)
        self.gives = answer_parts(program, [*self.module.get("EMITTED", ()), *self.ranks])

    def holds(self, row: Given) -> bool:
        return True

    def replies(self, rows: Sequence[Given]) -> list[list[Reply]]:
        with redirect_stdout(StringIO()):
            return [self._replies(row) for row in rows]

    def fresh_text(self) -> str:
        return to_python(self.program, **self.options)

    def _replies(self, row: Given) -> list[Reply]:
        module = self.module
        try:
            rule = str(module["explain"](row))
            shares = list(module["predict_proba"](row)) if "probabilities" in self.gives else None
            if rule == ABSTAIN and shares and all(share != share for share in shares):
                shares = None  # the module gives NaN for each
            more = module["numbers"](row) if "EMITTED" in module else {}
            more |= module["texts"](row) if "TEXTS" in module else {}
            if self.ranks:
                texts = [module["REASONS"][name] for name, _ in module["reasons"](row)]
                more |= dict.fromkeys(self.ranks) | dict(zip(self.ranks, texts))
            whole = Reply(module["predict"](row), shares, rule, more=more)
            return [whole, Reply(*module["predict_many"]([row])[:1])]
        except (Exception, SystemExit) as error:
            return [Reply(error=_told(error))]


def _told(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _run(program: Program, text: str, file: str | None) -> nullcontext[PythonScorer]:
    return nullcontext(PythonScorer(program, text, file))


TARGET = Target("a Python module", ("lazy", "emit", "reasons"), _module_text, (".py",), _run)
to_python = TARGET.write
