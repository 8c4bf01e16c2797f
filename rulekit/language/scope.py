"""Read names and literals, against what the validator knows at that point of a file."""

import datetime
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lark import Tree

from rulekit.errors import Problem, suggestion
from rulekit.language.program import Input, Output, Program
from rulekit.language.rules import NO_COMMENTS, Comments
from rulekit.language.spelling import label_text, name_text, string_text, unquoted, value_text
from rulekit.language.syntax import Fault, Syntax, first_token, reserved_word_advice, symbol_of
from rulekit.language.values import Kind, Label, Value, day_number
from rulekit.progress import log
from rulekit.wording import listed

_KINDS = {
    "STRING": Kind.TEXT,
    "DATE": Kind.DATE,
    **dict.fromkeys(("NUMBER", "INF", "negative"), Kind.NUMBER),
    **dict.fromkeys(("TRUE", "FALSE"), Kind.BOOLEAN),
}
_EXAMPLES = {
    Kind.TEXT: "text in double quotes",
    Kind.NUMBER: "a number, without quotes",
    Kind.DATE: "a date such as 2024-03-01, without quotes",
    Kind.BOOLEAN: "true or false",
}


def read_name(token: Syntax) -> str:
    if token.type == "SPARE":
        gap = '; test for a gap with "is missing"' if token in ("null", "nan") else ""
        raise Fault(token, reserved_word_advice(token) + gap)
    return _read_quoted(token) if token.type == "QUOTED_NAME" else str(token)


def read_word(token: Syntax, what: str, choices: list[str]) -> str:
    if isinstance(token, Tree):
        raise Fault(token, f"unknown {what}. Choose from: {', '.join(choices)}")
    if token not in choices:
        near = suggestion(token, choices) or "."
        raise Fault(token, f"unknown {what} {token}{near} Choose from: {', '.join(choices)}")
    return str(token)


def read_value(node: Syntax, kind: Kind, owner: str) -> Value:
    """A literal as a stored value. `owner` names what needs it, for the message."""
    if _KINDS.get(symbol_of(node)) is not kind:
        fix = ""
        if kind is Kind.TEXT and not isinstance(node, Tree):
            fix = f"; write {string_text(read_name(node) if node[0] == '`' else node)}"
        raise Fault(node, f"{owner} takes {_EXAMPLES[kind]}{fix}")
    if isinstance(node, Tree):
        return -float(read_value(node.children[1], kind, owner))
    if kind is Kind.TEXT:
        return _read_quoted(node)
    if kind is Kind.BOOLEAN:
        return float(node == "true")
    return _read_date(node) if kind is Kind.DATE else _read_number(node)


def read_finite(node: Syntax, owner: str, *, signed: bool = True) -> float:
    number = float(read_value(node, Kind.NUMBER, owner))
    if math.isinf(number):
        raise Fault(node, f"{owner} must be finite")
    if number < 0 and not signed:
        raise Fault(node, f"{owner} cannot be negative")
    return number


def read_label(node: Syntax) -> Label:
    kind = _KINDS.get(symbol_of(node))
    if kind is Kind.BOOLEAN:
        return bool(node == "true")
    if kind is not Kind.NUMBER:
        return str(read_value(node, Kind.TEXT, "a label"))
    digits = number_as_written(node)
    if not digits.lstrip("-").isdecimal() or len(digits) > 20 or abs(int(digits)) >= 2**63:
        problem = "a label is text, true or false, or a whole number below 2^63"
        raise Fault(node, f"{problem}; to predict numbers, declare the output as a number")
    return int(digits)


def number_as_written(node: Syntax) -> str:
    return "".join(map(str, node.children)) if isinstance(node, Tree) else str(node)


def _read_quoted(token: Syntax) -> str:
    try:
        return unquoted(token)
    except ValueError as error:
        raise Fault(token, f"{error} is not an escape; write a backslash as \\\\") from None


def _read_number(token: Syntax) -> float:
    if token[0] == "0" and token[1:2].isdecimal():
        raise Fault(token, f"the number {token} has a leading zero; a code is text, in quotes")
    if token.type == "NUMBER" and math.isinf(float(token)):
        raise Fault(token, "this number is too large for a double; infinity is written inf")
    return float(token)


def _read_date(token: Syntax) -> float:
    try:
        return day_number(datetime.date.fromisoformat(token))
    except ValueError:
        raise Fault(token, f"{token} is not a day of the calendar; write YYYY-MM-DD") from None


_MOST_PROBLEMS = 20
_WORDS_FOR_RISK = ("risk", "probability", "chance", "score", "pd", "PD")


class Scope:
    def __init__(self) -> None:
        self.format = 0  # the number on the first line
        self.comments: dict[int, Comments] = {}  # see `comments_in`
        self.problems: list[Problem] = []
        self.subjects: dict[str, Input] = {}  # what a test sees under each name
        self.score_steps: set[str] = set()  # no test can read these
        self.steps: set[str] = set()
        self.rule_names: set[str] = set()
        self.output = Output("", None)
        self.classes: dict[str, int] = {}  # by their text, since True == 1
        self.words: dict[str, dict[str, int]] = {}  # likewise, of each named text and the label
        # Once the result has been read: the names of all that it could use, and of its rules.
        self.before_result: frozenset[str] | None = None
        self._known: dict[str, set[Value]] = {}

    def take_in(self, program: Program) -> None:
        """Know what a line at the end of this program's file could use."""
        for item in program.inputs:
            self.declare(item)
        label = [program.label_name] if program.later_steps and program.label_name else []
        for name in (*(step.name or "" for step in program.all_steps), *label):
            self.declare_step(name, program.words(name))
        self.score_steps, self.output = set(program.score_steps), program.output
        self.classes = {label_text(c): i for i, c in enumerate(program.output.classes or ())}

    def comments_of(self, item: Syntax) -> Comments:
        return self.comments.get(first_token(item).start_pos, NO_COMMENTS)

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Record a fault and carry on, so that one run reports many."""
        try:
            yield
        except Fault as fault:
            if len(self.problems) >= _MOST_PROBLEMS:
                raise
            self.problems.append(fault.problem)

    def new_name(self, token: Syntax) -> str:
        if (name := read_name(token)) in self.subjects:
            raise Fault(token, f"{name_text(name)} is already defined; rename or remove one")
        return name

    def declare(self, item: Input) -> None:
        self.subjects[item.name] = item
        if item.known is not None:
            self._known[item.name] = {*item.known, *item.special}

    def declare_step(self, name: str, words: Sequence[Label]) -> None:
        """Let tests read a number or, if there are words, one of them."""
        self.declare(Input(name, Kind.TEXT if words else Kind.NUMBER))
        self.steps.add(name)
        if words:
            self.words[name] = {label_text(word): n for n, word in enumerate(words)}

    def pass_result(self) -> None:
        """From here on the output's name stands for the prediction, unless it is taken."""
        self.before_result = frozenset({*self.subjects, *self.rule_names})
        if self.output.name not in self.subjects:
            self.declare_step(self.output.name, self.output.classes or ())

    def defined_name(self, token: Syntax) -> str:
        if (name := read_name(token)) in self.subjects:
            return name
        remedy = suggestion(name, self.subjects) or "; declare it above, with input or let"
        if self.before_result is not None and self.classes and name in _WORDS_FOR_RISK:
            event = list(self.classes)[-1 if self.output.event is None else self.output.event]
            remedy = f"; for a class's probability, write above: let {name} = probability({event})"
        elif name == self.output.name:
            remedy = "; only a step after the result can use the output"
        raise Fault(token, f'nothing is named "{name}"{remedy}')

    def subject(self, token: Syntax) -> Input:
        if (name := self.defined_name(token)) in self.score_steps:
            remedy = f"name one of them first, as in: let x = {token}[{next(iter(self.classes))}]"
            raise Fault(token, f"{token} has a number for each class; {remedy}")
        return self.subjects[name]

    def member(self, node: Syntax, subject: Input) -> Value:
        """A value that the subject is matched against, which must be a known one."""
        name, owner = subject.name, name_text(subject.name)
        if words := self.words.get(name):
            if (text := label_text(read_label(node))) not in words:
                raise Fault(node, f"{owner} is never {text}; it is {listed(words, 10, 'or')}")
            return float(words[text])
        is_of_its_kind = _KINDS.get(symbol_of(node)) is subject.kind
        if name == self.output.name and self.before_result and not is_of_its_kind:
            raise Fault(node, f"{name} is not the label here; rename what else has its name")
        value = read_value(node, subject.kind, owner)
        if (known := self._known.get(name)) is not None and value not in known:
            near = suggestion(value, map(str, known)) if isinstance(value, str) else ""
            text = f"{value_text(subject.kind, value)} is not a known value of {owner}{near or '.'}"
            if not subject.has_others:
                raise Fault(node, f"{text} If it is new, add it to the input's list")
            log.warning(f"{text} If it is a rare one, add it to the input's list")
            known.add(value)
        return value

    def label(self, node: Syntax) -> int:
        text = label_text(read_label(node))
        if text not in self.classes:
            known = ", ".join(list(self.classes)[:10]) or "none, as it is a number"
            raise Fault(node, f"{text} is not a class of the output; its classes are {known}")
        return self.classes[text]

    def by_class(self, pairs: list[Syntax]) -> dict[int, Syntax]:
        found: dict[int, Syntax] = {}
        for pair in pairs:
            label, value = pair.children
            if found.setdefault(self.label(label), value) is not value:
                raise Fault(label, "this class is listed twice; remove one")
        return found
