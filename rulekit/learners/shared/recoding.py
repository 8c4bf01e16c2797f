"""Special codes and ordered text as plain columns, for the learners that know neither.

An input with an order becomes a number, in which its codes are gaps. Its codes become a category
of their own. Tests on those columns are then restated as tests on the input.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rulekit.language.block import TestArrays
from rulekit.language.program import Input
from rulekit.language.rules import Op, Test, constants_of
from rulekit.language.values import Kind
from rulekit.learners.shared.binning import membership
from rulekit.table.columns import Column, ordered_as


class Part(NamedTuple):
    """The whole of an input, or its real values, or which code it is.

    Codes are numbered from 0. The next number stands for all other values, and for gaps.
    """

    holds: Literal["all", "real", "codes"]
    source: Input
    item: Input  # what the learner sees

    def column(self, source: Column) -> Column:
        if self.holds == "all":
            return source
        source, name, kind = ordered_as(self.source, source), self.item.name, self.item.kind
        if self.holds == "real":
            return Column(name, kind, source.places())
        codes = self.source.codes
        own = np.array(
            [codes.index(c) if c in codes else len(codes) for c in (*source.codes, None)]
        )
        return Column(name, kind, own.astype(np.int32)[source.code_numbers()], self.item.known)

    def restated(self, test: Test) -> Test:
        """A test of the part as one of its source. No cut may be meant to hold on gaps."""
        name, order, codes = self.source.name, self.source.order, self.source.codes
        on_gap = self.source.default is None  # a default takes a gap where it belongs
        if self.holds == "codes":
            has_others = len(codes) in constants_of(test)
            named = [c for n, c in enumerate(codes) if (n in constants_of(test)) != has_others]
            if not named:
                return Test(name, Op.PRESENT)
            return membership(name, named, has_others, has_others and on_gap)
        if self.holds == "all" or not (order or test.op.is_gap):
            return test
        if test.op.is_gap:
            is_missing = test.op is Op.MISSING
            return membership(
                name, order or codes, is_missing == bool(order), is_missing and on_gap
            )
        named = [value for rank, value in enumerate(order) if test.holds(rank)]
        return membership(name, named, False, test.or_missing)


class Recoding:
    def __init__(self, inputs: Iterable[Input], ranks_text: bool = True) -> None:
        self.sources, self.parts = tuple(inputs), list[Part]()
        taken = {item.name for item in self.sources}
        for item in self.sources:
            if not (item.special or (item.order and ranks_text)):
                self.parts.append(Part("all", item, item))
                continue
            kind, name = Kind.NUMBER if item.order else item.kind, f"{item.name}_code"
            self.parts.append(Part("real", item, Input(item.name, kind)))
            while name in taken:
                name += "_"
            if item.codes:
                numbers = tuple(map(float, range(len(item.codes) + 1)))
                self.parts.append(
                    Part("codes", item, Input(name, Kind.NUMBER, numbers[-1], numbers))
                )
                taken.add(name)
        self.inputs = tuple(part.item for part in self.parts)

    def columns(self, columns: Iterable[Column]) -> tuple[Column, ...]:
        """From the column of each source, with its default in its gaps, that of each part."""
        by_name = {item.name: column for item, column in zip(self.sources, columns)}
        return tuple(part.column(by_name[part.source.name]) for part in self.parts)

    def declared(self, inputs: Sequence[Input]) -> tuple[Input, ...]:
        """The inputs of a program, from what a learner has found each part to be."""
        pairs = ((part, item) for part, item in zip(self.parts, inputs) if part.holds != "codes")
        return tuple(item if part.holds == "all" else part.source for part, item in pairs)

    def restated(self, tests: TestArrays) -> TestArrays:
        """Tests whose subjects are the parts, in order, as tests of the sources."""
        holds = np.array([part.holds for part in self.parts], str)
        if (holds == "all").all():
            return tests
        is_number = np.array([p.holds == "real" and not p.source.order for p in self.parts])
        stays = (holds == "all")[tests.subject] | (is_number[tests.subject] & tests.is_cut)
        old = tests[~stays]
        fields = old.subject, old.op, old.or_missing, np.where(old.is_cut, old.cut, old.operand)
        _, first, which = np.unique(np.column_stack(fields), True, True, axis=0)
        parts = (self.parts[subject] for subject in old.subject[first])
        new = TestArrays.of(list(map(Part.restated, parts, old[first].objects())))[which.ravel()]
        op, or_missing, operand = tests.op.copy(), tests.or_missing.copy(), tests.operand.copy()
        op[~stays], or_missing[~stays] = new.op, new.or_missing
        operand[~stays] = new.operand + len(tests.operands)
        subject = (np.cumsum(holds != "codes", dtype=np.int32) - 1)[tests.subject]
        names, operands = tuple(item.name for item in self.sources), tests.operands + new.operands
        return TestArrays(names, operands, subject, op, or_missing, tests.cut, operand)
