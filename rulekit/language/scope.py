"""Read names and literals, against what the validator knows at that point of a file."""

import datetime
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lark import Tree

from rulekit.errors import Problem, suggestion
from rulekit.language.program import Input, Output, Program
from rulekit.language.spelling import label_text, name_text, string_text, unquoted, value_text
from rulekit.language.syntax import NAME_TOKENS, CommentIndex, Fault, Syntax, reserved_word_advice
from rulekit.language.values import Kind, Label, Value, day_number
from rulekit.progress import log
from rulekit.wording import listed

_KINDS = {
    "STRING": Kind.TEXT,
    "NUMBER": Kind.NUMBER,
    "INF": Kind.NUMBER,
    "DATE": Kind.DATE,
    "TRUE": Kind.BOOLEAN,
    "FALSE": Kind.BOOLEAN,
}
_EXAMPLES = {
    Kind.TEXT: "text in double quotes",
    Kind.NUMBER: "a number, without quotes",
    Kind.DATE: "a date such as 2024-03-01, without quotes",
    Kind.BOOLEAN: "true or false",
}


def is_name(node: Syntax) -> bool:
    return not isinstance(node, Tree) and node.type in NAME_TOKENS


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
    if _kind(node) is not kind:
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
    kind = _kind(node)
    if kind is Kind.BOOLEAN:
        return bool(node == "true")
    if kind is not Kind.NUMBER:
        return str(read_value(node, Kind.TEXT, "a label"))
    digits = "".join(map(str, node.children)) if isinstance(node, Tree) else str(node)
    if not digits.lstrip("-").isdecimal() or len(digits) > 20 or abs(int(digits)) >= 2**63:
        raise Fault(
            node,
            "a label is text, true or false, or a whole number below 2^63; "
            "to predict numbers, declare the output as a number",
        )
    return int(digits)


def _kind(node: Syntax) -> Kind | None:
    if isinstance(node, Tree):
        return Kind.NUMBER if node.data == "negative" else None
    return _KINDS.get(node.type)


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
    def __init__(self, comments: CommentIndex) -> None:
        self.comments = comments
        self.problems: list[Problem] = []
        self.names: dict[str, Input | None] = {}  # None marks scores, which no test can read
        self.steps: set[str] = set()
        self.rule_names: set[str] = set()
        self.output = Output("", None)
        self.classes: dict[str, int] = {}  # by their text, since True == 1
        self.words: dict[str, dict[str, int]] = {}  # likewise, of each named text and the label
        # Once the result has been read: the names of all that it could use, and of its rules.
        self.before_result: frozenset[str] | None = None
        self._known: dict[str, frozenset[Value]] = {}

    @classmethod
    def of(cls, program: Program) -> "Scope":
        """What a line at the end of this program's file could use."""
        scope = cls(CommentIndex("", None))
        for name, item in program.named.items():
            scope.names[name] = None if name in program.score_steps else program.subject(name)
            if isinstance(item, Input) and item.known is not None:
                scope._known[name] = frozenset((*item.known, *item.special))
        label = [program.label_name] if program.later_steps and program.label_name else []
        for name in (*label, *program.value_names):
            scope.declare_step(name, program.words(name))
        scope.output = program.output
        scope.classes = {label_text(c): i for i, c in enumerate(program.output.classes or ())}
        return scope

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Record a fault and carry on, so that one run reports many."""
        try:
            yield
        except Fault as fault:
            if len(self.problems) >= _MOST_PROBLEMS:
                raise
            self.problems.append(fault.problem)

    def define(self, token: Syntax, meaning: Input | None) -> None:
        name = read_name(token)
        if name in self.names:
            raise Fault(token, f"{name_text(name)} is already defined; rename or remove one")
        self.names[name] = meaning
        if meaning and meaning.known is not None:
            self._known[name] = frozenset((*meaning.known, *meaning.special))

    def define_step(self, token: Syntax, is_scores: bool, words: Sequence[str] = ()) -> None:
        self.define(token, None)
        self.steps.add(read_name(token))
        if not is_scores:
            self.declare_step(read_name(token), words)

    def declare_step(self, name: str, words: Sequence[Label]) -> None:
        """Let tests read a number or, if there are words, one of them."""
        self.names[name] = Input(name, Kind.TEXT if words else Kind.NUMBER)
        if words:
            self.words[name] = {label_text(word): n for n, word in enumerate(words)}

    def pass_result(self) -> None:
        """From here on the output's name stands for the prediction, unless it is taken."""
        self.before_result = frozenset({*self.names, *self.rule_names})
        if self.output.name not in self.names:
            self.declare_step(self.output.name, self.output.classes or ())

    def meaning(self, token: Syntax) -> Input | None:
        name = read_name(token)
        if name not in self.names:
            remedy = suggestion(name, self.names) or "; declare it above, with input or let"
            if self.before_result is not None and self.classes and name in _WORDS_FOR_RISK:
                event = list(self.classes)[-1 if self.output.event is None else self.output.event]
                remedy = (
                    f"; for a class's probability, write above: let {name} = probability({event})"
                )
            elif name == self.output.name:
                remedy = "; only a step after the result can use the output"
            raise Fault(token, f'nothing is named "{name}"{remedy}')
        return self.names[name]

    def subject(self, token: Syntax) -> Input:
        found = self.meaning(token)
        if found is None:
            raise Fault(
                token,
                f"{token} has a number for each class; "
                f"name one of them first, as in: let x = {token}[{next(iter(self.classes))}]",
            )
        return found

    def member(self, node: Syntax, subject: Input) -> Value:
        """A value that the subject is matched against, which must be a known one."""
        if words := self.words.get(subject.name):
            if (text := label_text(read_label(node))) not in words:
                raise Fault(
                    node,
                    f"{name_text(subject.name)} is never {text}; it is {listed(words, 10, 'or')}",
                )
            return float(words[text])
        if subject.name == self.output.name and self.before_result and _kind(node) != subject.kind:
            raise Fault(
                node, f"{subject.name} is not the label here; rename what else has its name"
            )
        value = read_value(node, subject.kind, name_text(subject.name))
        known = self._known.get(subject.name)
        if known is not None and value not in known:
            near = suggestion(value, map(str, known)) if isinstance(value, str) else ""
            problem = (
                f"{value_text(subject.kind, value)} is not a known value of "
                f"{name_text(subject.name)}{near or '.'}"
            )
            if not subject.has_others:
                raise Fault(node, f"{problem} If it is new, add it to the input's list")
            log.warning(f"{problem} If it is a rare one, add it to the input's list")
            self._known[subject.name] |= {value}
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
