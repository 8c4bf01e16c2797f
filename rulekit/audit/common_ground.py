"""Put two programs' tests in the same terms, though they may read their inputs differently."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from rulekit.errors import RulekitError
from rulekit.language.block import Block
from rulekit.language.expressions import Number
from rulekit.language.program import Input, Let, Program
from rulekit.language.rules import Op, Test
from rulekit.language.spelling import name_text
from rulekit.language.values import TRIMMED
from rulekit.passes.regions.axes import constants_of, read_as

# Stands for a named number, of which only the name matters.
_OPAQUE = Number(0.0)


class CommonGround:
    """`program` declares the subjects of both. An input read in two ways is declared as given."""

    def __init__(self, old: Program, new: Program) -> None:
        self.old, self.new = old, new
        self.read_differently: set[str] = set()
        # Each named number's own name, and whether it is to be looked up in the new file.
        self.numbers: dict[str, tuple[str, bool]] = {}
        self.raw_words: dict[str, list[str]] = {}
        inputs = {item.name: item for item in old.used_inputs}
        for item in new.used_inputs:
            inputs[item.name] = (
                self._shared(inputs[item.name], item) if item.name in inputs else item
            )
        self.inputs = inputs
        self.program = replace(old, inputs=tuple(inputs.values()), steps=())

    def restated(self, program: Program, block: Block, shared: Collection[str]) -> Block:
        """A block of either program in common terms. Only `shared` steps are the same in both."""
        side = "old" if program is self.old else "new"
        numbers = [name for name in block.subjects if not isinstance(program.named[name], Input)]
        names = {name: self._number(name, None if name in shared else side) for name in numbers}
        if not numbers and self.read_differently.isdisjoint(block.subjects):
            return block

        def restate(test: Test) -> Test:
            if test.subject in self.read_differently and test.subject not in names:
                return self._on_raw_values(program.subject(test.subject), test)
            return test._replace(subject=names.get(test.subject, test.subject))

        rules = (rule._replace(tests=tuple(map(restate, rule.tests))) for rule in block.rules)
        return Block.of(rules, block.yields, block.name)

    def _number(self, name: str, side: str | None) -> str:
        """Declare a named number. One that the other file lacks or defines otherwise says so."""
        label = name
        while side and (label in self.old.named or label in self.new.named):
            label += f" ({side})"
        if label not in self.numbers:
            self.numbers[label] = name, side == "new"
            self.program = replace(self.program, steps=(*self.program.steps, Let(label, _OPAQUE)))
        return label

    def _shared(self, old: Input, new: Input) -> Input:
        if old.kind is not new.kind:
            raise RulekitError(
                f"{name_text(old.name)} is {old.kind} in the old file and {new.kind} in the new, "
                "so no row suits both; declare it alike, or rename one"
            )
        known = tuple(dict.fromkeys(old.known + new.known)) if old.known and new.known else None
        shared = replace(old, known=known)
        if (old.trim, set(old.missing)) != (new.trim, set(new.missing)):
            self.raw_words[old.name] = self._words(old, new)
            shared = replace(shared, trim=False, missing=())
        elif old.default == new.default:
            return shared
        self.read_differently.add(old.name)
        return replace(shared, default=None)

    def _words(self, old: Input, new: Input) -> list[str]:
        """Each text that either file names, and one padded form of it to stand for all others."""
        words: set[Any] = {*old.missing, *new.missing, *(old.known or ()), *(new.known or ())}
        for block in (*self.old.blocks, *self.new.blocks):
            tests = (test for rule in block.rules for test in rule.tests)
            words.update(w for t in tests if t.subject == old.name for w in constants_of(t))
        for word in {word.strip(TRIMMED) for word in words}:
            words.add(word)
            while word in words:
                word = TRIMMED + word
            words.add(word)
        return sorted(words)

    def _on_raw_values(self, declared: Input, test: Test) -> Test:
        on_gap = test.holds(None, declared.default)
        if test.subject not in self.raw_words:
            return test if test.op >= Op.MISSING else test._replace(or_missing=on_gap)
        on_others = test.op in (Op.NE, Op.NOT_IN, Op.PRESENT)
        exceptions = tuple(
            word
            for word in self.raw_words[test.subject]
            if test.holds(read_as(declared, word), declared.default) != on_others
        )
        return Test(test.subject, Op.NOT_IN if on_others else Op.IN, exceptions, on_gap)
