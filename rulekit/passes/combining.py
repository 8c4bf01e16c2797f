"""Build one program out of several: votes, means and stacks. Each member keeps its meaning."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from rulekit.language import expressions
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, PerClass, Pick
from rulekit.language.program import Abstention, Input, Let, Output, Predict, Program, Step
from rulekit.language.rules import NO_COMMENTS, Comments, Test
from rulekit.passes.lowering import lower


class Combiner:
    """Collects steps, each under a name that is still free.

    A member must have the same classes, and declare the inputs that it uses in the same way.
    The whole has no answer for a row if any member has none.
    """

    def __init__(self, inputs: Iterable[Input], output: Output) -> None:
        self.inputs = tuple(inputs)
        self.output = output
        self.steps: list[Step] = []
        self.abstentions: list[Abstention] = []
        self._taken = {item.name for item in self.inputs}

    def free_name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def add(self, step: Step) -> Name:
        """Append a step. Its name changes if it is taken, so use the one returned."""
        name = self.free_name(step.name or "")
        self.steps.append(step if name == step.name else replace(step, name=name))
        return Name(name)

    def let(self, name: str, expression: Expression, comments: Comments = NO_COMMENTS) -> Name:
        return self.add(Let(name, expression, comments))

    def vote(self, member: Program, name: str) -> Expression:
        """Take in a classifier. The result is 1 for its label and 0 for the other classes."""
        result = self.include(member, name)
        if isinstance(result, Block):
            return Call("vote", (self._add_block(result, name),))
        return self.let(name, self._vote_of(result, _gaps(member)[0]))

    def value(self, member: Program, name: str) -> Name:
        """Take in a program. The result is its probabilities, or its number: never missing."""
        result = self.include(member, name)
        if isinstance(result, Block) and result.score is None:
            return self._add_block(result, name)
        if isinstance(result, Block):
            chances = self._shares_of(member, Name(str(result.score)))
            label = Call("vote", (self._add_block(result, f"{name}_label"),))
            return self.let(name, Call("coalesce", (chances, label)))
        scores_gap, shares_gap = _gaps(member)
        if self.output.classes is None:
            filled = Call("coalesce", (result.scores, Number(float(result.fallback))))
            return self.let(name, filled if scores_gap else result.scores)
        vote, shares = self._vote_of(result, scores_gap), result.probabilities
        if shares is None or not (scores_gap or shares_gap):
            return self.let(name, shares or vote)
        if shares != Call("softmax", (result.scores,)):
            parts = compress((Call("vote", (result.scores,)), shares), (scores_gap, shares_gap))
            shares = _missing_with(shares, parts)
        return self.let(name, Call("coalesce", (shares, vote)))

    def include(self, member: Program, prefix: str) -> Block | Predict:
        """Append a member's steps, and return its result over their new names."""
        names = {s.name or "": self.free_name(f"{prefix}_{s.name}") for s in member.steps}
        self.steps += [renamed_step(step, names) for step in member.steps]
        for line in member.abstentions:
            tests = (t._replace(subject=names.get(t.subject, t.subject)) for t in line.tests)
            if (abstention := replace(line, tests=tuple(tests))) not in self.abstentions:
                self.abstentions.append(abstention)
        if isinstance(result := member.result, Block):
            return _renamed_block(result, names)
        shares = result.probabilities and renamed(result.probabilities, names)
        return replace(result, scores=renamed(result.scores, names), probabilities=shares)

    def program(self, result: Block | Predict, header: Comments = NO_COMMENTS) -> Program:
        steps, lines = tuple(self.steps), tuple(self.abstentions)
        return Program(self.inputs, self.output, result, steps, header, abstentions=lines)

    def predict(self, scores: Expression, shares: Expression, fallback: int) -> Predict:
        """The last line: the highest score or, under costs, the class that risks the least."""
        if not self.output.costs:
            return Predict(scores, shares, fallback)
        chance = shares if isinstance(shares, Name) else self.let("probability", shares)
        # A class's expected cost is 1 - its probability, plus what the listed costs add to that.
        extra: list[list[Expression]] = [[] for _ in range(self.output.n_classes)]
        for actual, predicted, amount in self.output.costs:
            extra[predicted].append(scaled(amount - (actual != predicted), Pick(chance, actual)))
        penalty = PerClass(tuple(weighted_sum(terms or [Number(0.0)]) for terms in extra))
        why = Comments((" The highest score has the lowest expected cost.",))
        return Predict(Chain("-", (chance, penalty)), chance, fallback, why)

    def _add_block(self, block: Block, name: str) -> Name:
        name = self.free_name(name)
        self.steps.append(_named_block(block, name))
        return Name(name)

    def _shares_of(self, member: Program, score: Name) -> Expression:
        """Each class's probability, from the step that a member's result takes them from."""
        if member.score in member.score_steps:
            return _missing_with(score, [score])
        rest = Chain("-", (Number(1.0), score))
        return PerClass((score, rest) if member.event == 0 else (rest, score))

    def _vote_of(self, line: Predict, may_fall_back: bool) -> Expression:
        vote = Call("vote", (line.scores,))
        certain = (Number(float(c == line.fallback)) for c in range(self.output.n_classes))
        return Call("coalesce", (vote, PerClass(tuple(certain)))) if may_fall_back else vote


def cheapest(output: Output, chances: np.ndarray) -> np.ndarray:
    """The class of least expected cost, for counts or probabilities along the last axis."""
    if output.costs:
        return (chances @ output.cost_matrix()).argmin(axis=-1)
    return chances.argmax(axis=-1)


def scaled(factor: float, term: Expression) -> Expression:
    return term if factor == 1 else Chain("*", (Number(float(factor)), term))


def weighted_sum(terms: Sequence[Expression], weights: Iterable[float] | None = None) -> Expression:
    """The terms, each times its weight, added from left to right."""
    return expressions.sum_of(list(terms if weights is None else map(scaled, weights, terms)))


def divided(term: Expression, divisor: float) -> Expression:
    return term if divisor == 1 else Chain("/", (term, Number(float(divisor))))


def renamed(expression: Expression, names: Mapping[str, str]) -> Expression:
    """The expression with some of its names changed. It recurses on arithmetic only."""
    match expression:
        case Name(name):
            return Name(names.get(name, name))
        case Pick(operand, label):
            return Pick(renamed(operand, names), label)
        case Number():
            return expression
    return replace(expression, operands=tuple(renamed(o, names) for o in expression.operands))


def _missing_with(shares: Expression, parts: Iterable[Expression]) -> Expression:
    """The shares, but missing for every class if any class of these parts is, as in a softmax."""
    return weighted_sum([shares, *(Call("total", (scaled(0, part),)) for part in parts)])


def renamed_step(step: Step, names: Mapping[str, str]) -> Step:
    name = names[step.name or ""]
    if isinstance(step, Let):
        return Let(name, renamed(step.expression, names), step.comments)
    if isinstance(step, Block):
        return _named_block(_renamed_block(step, names), name)
    subjects = tuple(names.get(subject, subject) for subject in step.subjects)
    return replace(step, name=name, subjects=subjects)


def _renamed_block(block: Block, names: Mapping[str, str]) -> Block:
    if not names:
        return block
    subjects = tuple(names.get(subject, subject) for subject in block.tests.subjects)
    score = block.score and names.get(block.score, block.score)
    return replace(block, tests=replace(block.tests, subjects=subjects), score=score)


def with_more_words(program: Program, other: Program) -> Program:
    """Each named text that both have, over the sorted words of both, so that indices compare."""
    words: dict[str | None, tuple[str, ...]] = {}
    moves: dict[str | None, dict[float, float]] = {}
    for text in (block for block in program.all_blocks if block.words):
        theirs = other.named.get(text.name or "")
        if isinstance(theirs, Block) and theirs.words not in ((), text.words):
            words[text.name] = both = tuple(sorted({*text.words, *theirs.words}))
            moves[text.name] = {n: float(both.index(word)) for n, word in enumerate(text.words)}

    def moved(test: Test) -> Test:
        if (move := moves.get(test.subject)) is None or test.op.is_gap:
            return test
        operand = tuple(map(move.get, test.operand)) if test.op.is_set else move[test.operand]
        return test._replace(operand=operand)

    def reworded(block: Block) -> Block:
        if not moves.keys().isdisjoint(block.subjects):
            rules = (rule._replace(tests=tuple(map(moved, rule.tests))) for rule in block.rules)
            block = block.with_rules(rules)
        if move := moves.get(block.name):
            values = np.array([[move.get(x, x)] for x in block.values[:, 0].tolist()])
            return replace(block, words=words[block.name], values=values)
        return block

    if not moves:
        return program
    later = tuple(reworded(s) if isinstance(s, Block) else s for s in program.later_steps)
    lines = (replace(line, tests=tuple(map(moved, line.tests))) for line in program.abstentions)
    program = program.with_blocks(map(reworded, program.blocks))
    return replace(program, later_steps=later, abstentions=tuple(lines), claims=())


def _named_block(block: Block, name: str) -> Block:
    """The names of rules are unique in a file, so they start with that of their block."""
    rule_names = {rule: f"{name}.{own}" for rule, own in block.rule_names.items()}
    return replace(block, name=name, rule_names=rule_names, score=None)


def _gaps(member: Program) -> tuple[bool, bool]:
    """Whether a predict line's scores can be missing, and whether its probabilities can."""
    circuit = lower(replace(member, abstentions=()))
    scores = any(circuit.nodes[node].may_be_missing for node in circuit.result)
    return scores, any(circuit.nodes[node].may_be_missing for node in circuit.probabilities)
