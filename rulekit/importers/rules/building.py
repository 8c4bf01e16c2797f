"""Build a program from formulas: a case becomes a block, and other values become steps."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from rulekit.errors import RuleFileError, UnsupportedError
from rulekit.importers.rules.alternatives import (
    ALWAYS,
    NEVER,
    Alternatives,
    Lowering,
    all_of,
    any_of,
)
from rulekit.importers.rules.formulas import (
    And,
    Arithmetic,
    Case,
    Comparison,
    Condition,
    Constant,
    Field,
    Formula,
    Function,
    InfiniteByZero,
    IsMissing,
    Named,
    Not,
    When,
    choices,
    constants_among,
    decimal_places,
    has_inexact_decimal,
    is_number,
    is_table,
    kind_of,
    shifted,
    stored,
)
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, names_in
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.language.program import Abstention, Input, Let, Output, Predict, Program
from rulekit.language.rules import NO_COMMENTS, Comments, Op, Rule, Test, Yields, constants_of
from rulekit.language.values import Kind, Label
from rulekit.passes.lowering import lower
from rulekit.progress import log
from rulekit.wording import quoted

MAX_RULES = 100_000
Classes = Sequence[Label] | None  # None for a regressor


class PlacedError(UnsupportedError):
    """A refusal whose message already names its place."""


@contextmanager
def placed(place: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        if isinstance(error, PlacedError) or not place:
            raise
        raise PlacedError(f"{place}: {error}") from None


class Builder(Lowering):
    """`fields` are the names of all the inputs.

    One that is not `declared` takes its kind from the constants that it meets, or from `hints`.
    """

    def __init__(
        self, fields: Collection[str], declared: Mapping[str, Input], hints: Mapping[str, Kind]
    ) -> None:
        self.fields, self.declared, self.hints = fields, declared, hints
        self.taken = set(fields)
        self.n_taken: dict[str, int] = defaultdict(lambda: 1)
        self.kinds: dict[str, set[Kind]] = defaultdict(set)  # of the constants that an input meets
        self.alike: list[list[str]] = []  # inputs that are compared with each other
        self.in_arithmetic: set[str] = set()
        self.steps: list[Let | Block] = []
        self.names: dict[object, str] = {}  # of a Named, an expression, or a block's rules
        self.words: dict[str, Sequence[Label]] = {}
        self.reserved: set[Named] = set()  # the outputs, whose steps keep their names
        self.n_rules = 0

    def program(
        self, outputs: list[Named], classes: Classes, header: Comments, refused: Iterable[Condition]
    ) -> Program:
        """The first output is the file's, and has the `classes`. The others are named values.

        A row gets no answer where a condition in `refused` is true.
        """
        first, *others = outputs
        self.taken.update(own.name for own in outputs)
        self.reserved = {own for own in outputs if own.name not in self.fields}
        with placed(first.place):
            lines = [tests for own in refused for tests in self.holding(own)]
            result, answer = self._result(first, classes)
        steps, self.steps = tuple(self.steps), []
        for named in others:
            self._step(named)
        output = Output(first.name, None if classes is None else tuple(classes))
        later = tuple(self.steps)
        program = Program(self._inputs(), output, result, steps, header, later_steps=later)
        if answer is not None:
            circuit = lower(program)
            if circuit.nodes[circuit.named[answer][0]].may_be_missing:
                lines.append((Test(answer, Op.MISSING),))
        abstentions = tuple(map(Abstention, dict.fromkeys(lines)))
        try:
            return parse(to_text(replace(program, abstentions=abstentions)))
        except RuleFileError as error:
            why = error.problems[0].message
            raise UnsupportedError(f"a rule file cannot say this: {why}") from None

    def _result(self, named: Named, classes: Classes) -> tuple[Block | Predict, str | None]:
        """Also gives the step that holds the answer, if the result only passes that on."""
        label = float if classes is None else list(classes).index
        if is_table(named.formula) and None not in choices(named.formula):
            rules = self._uniquely_named(self._rules(named.formula, label, is_result=True))
            if classes and named in self.reserved:
                self.names[named], self.words[named.name] = named.name, classes
            self.reserved.discard(named)
            yields = Yields.LABEL if classes else Yields.NUMBER
            return Block.of(rules, yields, comments=named.comments), None
        name = self._step(named)
        if classes is None:
            return Predict(Name(name), None, 0.0), name
        passed = [
            Rule(tests, label(own))
            for own in classes[:-1]
            for tests in self._passing_step(name, Test("", Op.EQ, stored(own)))
        ]
        return Block.of([*passed, Rule((), len(classes) - 1)]), name

    def _inputs(self) -> tuple[Input, ...]:
        for names in self.alike * 2:
            if any(Kind.DATE in self.kinds[name] for name in names):
                for name in names:
                    self.kinds[name].add(Kind.DATE)
        return tuple(self._input(name) for name in self.fields if name in self.kinds)

    def _input(self, name: str) -> Input:
        kinds = set(self.kinds[name])
        if name in self.declared:
            kinds.add(self.declared[name].kind)
        elif (hint := self.hints.get(name)) and not kinds:
            kinds.add(hint)
        elif hint is Kind.BOOLEAN and Kind.NUMBER in kinds:
            kinds = kinds - {Kind.NUMBER} | {hint}
        if kinds == {Kind.NUMBER, Kind.BOOLEAN}:
            kinds = {self.declared[name].kind if name in self.declared else Kind.NUMBER}
        if Kind.TEXT in kinds and name in self.in_arithmetic:
            kinds.add(Kind.NUMBER)
        if len(kinds) > 1:
            raise UnsupportedError(
                f"{quoted(name)} is used as {' and as '.join(sorted(kinds))}; compare it only "
                "with constants of one type"
            )
        return self.declared.get(name) or Input(name, kinds.pop() if kinds else Kind.NUMBER)

    def _free(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self.n_taken[wanted] += 1
            name = f"{wanted}_{self.n_taken[wanted]}"
        self.taken.add(name)
        return name

    def passing(self, subject: Formula, test: Test, kind: Kind | None) -> Alternatives:
        formula = subject.formula if isinstance(subject, Named) else subject
        # A step holds a number or a constant text. Any other value is tested where it comes from.
        is_opened = kind in (Kind.TEXT, Kind.DATE) or not (kind or is_number(subject))
        match formula:
            case Field(name):
                self.kinds[name].update(filter(None, [kind]))
                if Kind.TEXT in self.kinds[name]:
                    self._input(name)  # refuses numbers beside it, before their tests are joined
                return [(test._replace(subject=name),)]
            case Named():
                return self.passing(formula, test, kind)
            case Function("coalesce", (head, *rest)) if is_opened or subject is formula:
                others = Function("coalesce", tuple(rest)) if rest[1:] else rest[0]
                present = self.passing(head, test._replace(or_missing=False), kind)
                instead = all_of([self.holding(IsMissing(head)), self.passing(others, test, kind)])
                return any_of([NEVER if test.op is Op.MISSING else present, instead])
            case Case(branches) if is_opened and not is_table(formula):
                found, reached = [], ALWAYS
                for when in (*branches, When(True, None)):
                    holds = self.holding(when.condition)
                    found.append(all_of([reached, holds, self.passing(when.value, test, kind)]))
                    reached = all_of([reached, self.holding(when.condition, False, True)])
                return any_of(found)
            case Arithmetic("-", sides) if kind is Kind.NUMBER:
                self.alike.append([side.name for side in sides if isinstance(side, Field)])
            case InfiniteByZero():
                _require_alike(kind, Kind.NUMBER)
                return self._passing_quotient(formula, test)
            case _ if isinstance(formula, Constant):
                _require_alike(kind, None if formula is None else kind_of(formula))
                return ALWAYS if test.holds(stored(formula)) else NEVER
        name = self._step(subject)
        is_text = all(isinstance(word, str) for word in self.words.get(name, [0]))
        _require_alike(kind, Kind.TEXT if is_text else Kind.NUMBER)
        return self._passing_step(name, test)

    def _passing_step(self, name: str, test: Test) -> Alternatives:
        test = test._replace(subject=name)
        if name not in self.words or test.op.is_gap:
            return [(test,)]
        words = list(map(stored, self.words[name]))
        if test.op.is_negated and (named := [w for w in constants_of(test) if w in words]):
            indices = tuple(float(words.index(word)) for word in named)
            return [(test._replace(op=Op.NOT_IN, operand=indices),)]
        passed: Alternatives = [
            (Test(name, Op.EQ, float(n)),) for n, word in enumerate(words) if test.holds(word)
        ]
        return any_of([passed, [(Test(name, Op.MISSING),)] if test.or_missing else NEVER])

    def _passing_quotient(self, part: InfiniteByZero, test: Test) -> Alternatives:
        top, bottom = part.dividend, part.divisor
        found = [self.passing(Arithmetic("/", (top, bottom)), test, Kind.NUMBER)]
        by_zero = Comparison(bottom, Op.EQ, 0)
        if test.holds(None):
            finite = self.holding(And((by_zero, Not(IsMissing(top)))), False, True)
            found = [all_of([*found, finite])]
        for infinity, side in ((math.inf, Op.GE), (-math.inf, Op.LT)):
            if test.holds(infinity):
                found.append(self.holding(And((by_zero, Comparison(top, side, 0)))))
        return any_of(found)

    def _rules(
        self, formula: Formula, outcome: Callable[..., object], is_result: bool = False
    ) -> list[Rule]:
        branches = formula.branches if isinstance(formula, Case) else (When(True, formula),)
        rules: list[Rule] = []
        for when in (*branches, When(True, None)):
            with placed(when.place):
                alternatives = self.holding(when.condition)
                if not alternatives:
                    log.warning(f"{when.place}: this condition is never true, so it is left out")
                    continue
                if isinstance(when.value, Case):
                    inner = self._rules(when.value, outcome, is_result)
                    if alternatives == ALWAYS:
                        return [*rules, *inner]
                    own = [Rule((), None), *(r._replace(depth=r.depth + 1) for r in inner)]
                else:
                    counts = when.counts if is_result else ()
                    own = [Rule((), outcome(when.value), counts, name=when.name)]
                self.n_rules += len(alternatives) * len(own)
                if self.n_rules > MAX_RULES:
                    raise UnsupportedError(
                        f"the conditions would become more than {MAX_RULES:,} rules, the limit; "
                        "give a name of its own to each nested case"
                    )
            for n, tests in enumerate(alternatives):
                comments = NO_COMMENTS if n else when.comments
                rules += [own[0]._replace(tests=tests, comments=comments), *own[1:]]
            if alternatives == ALWAYS:
                break
        return rules

    def _uniquely_named(self, rules: list[Rule]) -> list[Rule]:
        return [rule._replace(name=rule.name and self._free(rule.name)) for rule in rules]

    def _step(self, formula: Formula) -> str:
        """The name of a step that holds this value."""
        if not isinstance(formula, Named):
            return self._add(formula, None, NO_COMMENTS)
        if formula not in self.names:
            with placed(formula.place):
                name = formula.name if formula in self.reserved else self._free(formula.name)
                self.names[formula] = self._add(formula.formula, name, formula.comments)
        return self.names[formula]

    def _add(self, formula: Formula, name: str | None, comments: Comments) -> str:
        """A value without a name shares the step of an equal one, or is named after its inputs."""
        if not is_table(formula):
            expression = self._number(formula)
            if name is None and isinstance(expression, Name):
                return expression.name
            if name is None and expression in self.names:
                return self.names[expression]
            name = name or self._free(_title(list(names_in(expression)), "value"))
            self.names[expression] = name
            self.steps.append(Let(name, expression, comments))
            return name
        kinds = set(map(kind_of, constants_among(choices(formula))))
        if Kind.TEXT in kinds and len(kinds) > 1:
            raise UnsupportedError("this case gives both text and other values; give one type")
        rules = self._rules(formula, lambda value: math.nan if value is None else stored(value))
        content = tuple((rule.tests, repr(rule.outcome), rule.depth) for rule in rules)
        if name is None and content in self.names:
            return self.names[content]
        name = name or self._free(_title([t.subject for r in rules for t in r.tests], "case"))
        self.names[content], rules = name, self._uniquely_named(rules)
        if any(isinstance(rule.outcome, str) for rule in rules):
            block = replace(Block.of_text(rules, name), comments=comments)
        else:
            block = Block.of(rules, Yields.NUMBER, name, comments)
        if Kind.TEXT in kinds:
            self.words[name] = block.words
        self.steps.append(block)
        return name

    def _number(self, formula: Formula) -> Expression:
        match formula:
            case Field(name):
                self.kinds.setdefault(name, set())
                self.in_arithmetic.add(name)
                return Name(name)
            case Arithmetic() if _needs_shift(formula):
                places = decimal_places(formula) or 0
                return Chain("/", (self._number(shifted(formula, places)), Number(10.0**places)))
            case Arithmetic(operators, operands):
                parts = list(zip("*" + operators, map(self._number, operands)))
                # Multiplying by 1 is how SQL asks for a true division.
                while parts[1:] and ("*", Number(1.0)) in parts[:2] and parts[1][0] == "*":
                    parts.remove(("*", Number(1.0)))
                signs, terms = zip(*parts)
                return Chain("".join(signs[1:]), terms) if signs[1:] else terms[0]
            case Function(name, operands):
                return _nested(name, list(map(self._number, operands)))
            case InfiniteByZero():
                raise UnsupportedError(
                    "dividing by 0 gives an infinity in this engine, with which rules cannot "
                    "calculate; write the divisor as NULLIF(divisor, 0)"
                )
            case Case() if not is_table(formula):
                return self._chosen(formula)
            case _ if formula is not None and isinstance(formula, Constant):
                _require_alike(Kind.NUMBER, kind_of(formula))
                return Number(float(stored(formula) or 0), kind_of(formula) is Kind.DATE)
        name = self._step(formula)
        if (words := self.words.get(name)) is None:
            return Name(name)
        _require_alike(Kind.NUMBER, kind_of(words[0]) if words else Kind.TEXT)
        return self._number(Case(tuple(When(Comparison(formula, Op.EQ, w), w) for w in words)))

    def _chosen(self, case: Case) -> Expression:
        """A block gives only constants, so each other value is multiplied by 1 or by missing."""
        values = dict.fromkeys(c for c in choices(case) if not isinstance(c, Constant))
        numbers: dict[Formula, int] = {value: number for number, value in enumerate(values, 1)}
        taken = Named("branch", _with_values(case, numbers.get))
        factors: list[Formula] = [taken]
        if len(values) > 1:
            factors = [Case((When(Comparison(taken, Op.EQ, n), 1),)) for n in numbers.values()]
        parts = [self._number(Arithmetic("*", pair)) for pair in zip(factors, values)]
        if constants_among(choices(case)):
            constants = _with_values(case, lambda own: own if isinstance(own, Constant) else None)
            parts.append(self._number(constants))
        return _nested("coalesce", parts) if parts[1:] else parts[0]


def without_dates(outputs: Sequence[Named]) -> list[Named]:
    """A step holds a date as its day number, which is no answer to give a user."""
    dated = [own for own in outputs if any(isinstance(c, date) for c in choices(own.formula))]
    for own in dated:
        if own is outputs[0]:
            why = "the output cannot be a date; give a number or another text"
            raise PlacedError(f"{own.place}: {why}")
        log.warning(f"{own.place}: {quoted(own.name)} is left out, since it gives a date")
    return [own for own in outputs if own not in dated]


def classes_of(output: Named) -> list[Label] | None:
    """Texts, booleans, and 0 and 1 are classes. Other numbers make a regressor."""
    found = [choice for choice in choices(output.formula) if choice is not None]
    labels = [choice for choice in found if isinstance(choice, str | int)]
    if any(isinstance(label, str) for label in labels):
        if not all(isinstance(choice, str) for choice in found):
            why = "text must come from constants, and not from a column or a sum"
            raise PlacedError(f"{output.place}: {why}")
        return list(dict.fromkeys(labels))
    if found and len(labels) == len(found) and set(labels) <= {0, 1}:
        return [False, True] if all(isinstance(label, bool) for label in labels) else [0, 1]
    return None


def _require_alike(one: Kind | None, other: Kind | None) -> None:
    if one and other and (one is Kind.TEXT) != (other is Kind.TEXT):
        raise UnsupportedError(
            "text can only be compared with a constant text, or chosen among constants; "
            "here it meets another kind of value"
        )


def _needs_shift(formula: Arithmetic) -> bool:
    """Whether decimals, such as 0.1 + 0.2, would come to another number as doubles."""
    return 0 < (decimal_places(formula) or 0) <= 9 and has_inexact_decimal(formula)


def _with_values(formula: Formula, new: Callable[[Formula], Formula]) -> Formula:
    if not isinstance(formula, Case):
        return new(formula)
    return Case(tuple(replace(b, value=_with_values(b.value, new)) for b in formula.branches))


def _nested(function: str, operands: list[Expression]) -> Expression:
    """A function of one operand, or one of two operands applied to any number of them."""
    if len(operands) <= 2:
        return Call(function, tuple(operands))
    halves = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    return Call(function, tuple(_nested(function, h) if h[1:] else h[0] for h in halves))


def _title(names: list[str], noun: str) -> str:
    names = list(dict.fromkeys(names))
    return "_".join([*names, noun]) if len(names) <= 2 else noun
