"""Put the tests of two programs in common terms, so that their blocks can share a space."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from rulekit.audit.prover import asking, is_searchable
from rulekit.errors import RulekitError
from rulekit.language.block import Block
from rulekit.language.expressions import Number
from rulekit.language.program import Input, Let, Program, Step
from rulekit.language.rules import Op, Test, Yields, constants_of
from rulekit.language.spelling import name_text
from rulekit.language.values import TRIMMED, Kind, Value
from rulekit.passes.combining import renamed_step
from rulekit.passes.regions.axes import Axis, OrderedAxis, read_as


class SharedSubjects:
    """`program` declares the subjects of both. An input that they read in different ways is
    declared without its default, marks, special codes or trimming.
    """

    def __init__(self, old: Program, new: Program, closed: bool) -> None:
        self.old, self.new, self.closed = old, new, closed
        self.read_differently: set[str] = set()
        # Each named number's own name, and whether it is to be looked up in the new file.
        self.numbers: dict[str, tuple[str, bool]] = {}
        # Where marks or trimming differ: values as given, which stand for all that can be given.
        self.raw_values: dict[str, Sequence[Value]] = {}
        self.axes: dict[str, Axis] = {}
        # The named values that both files give, and all that each file needs.
        steps = [{s.name for s in p.all_steps} - p.score_steps for p in (old, new)]
        names = dict.fromkeys(new.value_names + old.value_names)
        self.values = [name for name in names if name in steps[0] and name in steps[1]]
        self.needed = [p.needed | p.needed_by(self.values) for p in (old, new)]
        self.inputs = inputs = {i.name: i for i in old.inputs if i.name in self.needed[0]}
        for item in (item for item in new.inputs if item.name in self.needed[1]):
            was = inputs.get(item.name)
            inputs[item.name] = self._shared(was, item) if was else item
        self.program = replace(old, inputs=tuple(inputs.values()), steps=(), later_steps=())
        # The names that stand for the same value in both. Steps join them as that is proven.
        self.alike = inputs.keys() - self.read_differently
        self.alike -= {step.name for step in (*old.all_steps, *new.all_steps)}

    def restated(self, program: Program, block: Block) -> Block:
        """A block of either program in common terms."""
        numbers = (n for n in block.subjects if not isinstance(program.named.get(n), Input))
        names = {name: self._declared(program, name) for name in numbers}
        if not names and self.read_differently.isdisjoint(block.subjects):
            return block

        def restate(test: Test) -> Test:
            if test.subject in self.read_differently and test.subject not in names:
                return self._on_raw_values(program.subject(test.subject), test)
            return test._replace(subject=names.get(test.subject, test.subject))

        rules = (rule._replace(tests=tuple(map(restate, rule.tests))) for rule in block.rules)
        return Block.of(rules, block.yields, block.name)

    def joint(self) -> Program | None:
        """The steps of both files in one program for the prover, if the two read a row alike."""
        steps: dict[str, Step] = {}
        for program in (self.new, self.old):
            own = {step.name or "": step for step in program.steps if step.name in program.needed}
            names = {name: self._common_name(program, name) for name in own}
            for name, step in own.items():
                steps.setdefault(names[name], renamed_step(step, names))
        result = replace(asking(()), yields=Yields.LABEL)
        joint = replace(self.program, steps=tuple(steps.values()), abstentions=(), result=result)
        return joint if is_searchable(joint) and not self.read_differently else None

    def _common_name(self, program: Program, name: str) -> str:
        """That of a step which the other file lacks, or defines otherwise, says whose it is."""
        if name not in self.alike:
            while any(name in p.named or name == p.label_name for p in (self.old, self.new)):
                name += " (old)" if program is self.old else " (new)"
        return name

    def _declared(self, program: Program, name: str) -> str:
        """Declare a named number or text, of which only the name and the words matter."""
        common = self._common_name(program, name)
        if common not in self.numbers and common != self.program.label_name:
            self.numbers[common] = name, program is self.new and name not in self.alike
            words = tuple(map(str, program.words(name)))
            text = replace(asking(()), name=common, yields=Yields.TEXT, words=words)
            steps = (*self.program.steps, text if words else Let(common, Number(0.0)))
            self.program = replace(self.program, steps=steps)
        return common

    def _shared(self, old: Input, new: Input) -> Input:
        if old.kind is not new.kind:
            raise RulekitError(
                f"{name_text(old.name)} is {old.kind} in the old file and {new.kind} in the new, "
                "so no row suits both; declare it alike, or rename one"
            )
        known = tuple(dict.fromkeys(old.known + new.known)) if old.known and new.known else None
        order, has_others = old.order if known else (), old.has_others or new.has_others
        shared = replace(old, has_others=has_others, known=known, order=order)
        was, now = ((item.trim, set(item.missing), set(item.special)) for item in (old, new))
        if was != now:
            shared = replace(shared, trim=False, missing=(), default=None, special=())
            marks = Test(old.name, Op.IN, (*old.missing, *new.missing, *old.special, *new.special))
            tests = [marks, *self.old.tests_on([old.name]), *self.new.tests_on([old.name])]
            if old.kind is Kind.TEXT:
                self.raw_values[old.name] = _words(tests, (*(old.known or ()), *(new.known or ())))
            else:
                self.axes[old.name] = axis = OrderedAxis(shared, tests, self.closed)
                self.raw_values[old.name] = axis.starts
        elif old.default == new.default:
            return shared
        self.read_differently.add(old.name)
        return replace(shared, default=None)

    def _on_raw_values(self, declared: Input, test: Test) -> Test:
        on_gap = test.holds(None, declared.default)
        if test.subject not in self.raw_values:
            return test if test.op.is_gap else test._replace(or_missing=on_gap)
        on_others = test.op.is_negated or test.op is Op.PRESENT
        exceptions = tuple(
            value
            for value in self.raw_values[test.subject]
            if declared.passes(test, read_as(declared, value)) != on_others
        )
        return Test(test.subject, Op.NOT_IN if on_others else Op.IN, exceptions, on_gap)


def _words(tests: Iterable[Test], known: Iterable[Value]) -> list[str]:
    """Each text that is named, and one padded form of it to stand for all others."""
    words = {*map(str, known), *(word for test in tests for word in constants_of(test))}
    for word in {word.strip(TRIMMED) for word in words}:
        words.add(word)
        while word in words:
            word = TRIMMED + word
        words.add(word)
    return sorted(words)
