"""A short digest of what a program answers, for the header of each export.

It covers the inputs in use, the classes, every step that the result needs, each named
text and later step with what it needs, the probabilities, the
names of the rules, the event, a scorecard's total and baseline, and the reasons' texts. It ignores
comments, layout, known values, costs, claims, the marks of policy, the `cutoff` line, `about`, the
order of the inputs and of a set's members, and whatever is unused.
Programs that agree by different rules differ.
"""

import hashlib
import json
from collections.abc import Container, Iterator, Sequence

import numpy as np

from rulekit.language.block import Block, TestArrays
from rulekit.language.claims import Baseline
from rulekit.language.examples import Examples
from rulekit.language.formats import implied_total
from rulekit.language.printer import expression_text
from rulekit.language.program import Let, Predict, Program, Step
from rulekit.language.rules import Yields


def fingerprint(program: Program, values: bool = True) -> str:
    """32 hexadecimal digits of a SHA-256 digest. Without `values`, it is of the model alone."""
    digest = hashlib.sha256()
    for part in _parts(program, program.needed_with_values if values else program.needed):
        if isinstance(part, np.ndarray):
            data = (part + 0.0).astype("<f8", copy=False).tobytes() if part.size else b""
        else:
            data = json.dumps(part).encode()
        digest.update(len(data).to_bytes(8) + data)
    return digest.hexdigest()[:32]


def _parts(program: Program, needed: Container[str]) -> Iterator[object]:
    yield program.output.classes
    for item in sorted((i for i in program.inputs if i.name in needed), key=lambda item: item.name):
        marks = _plain(tuple(sorted(set(item.missing))))
        yield item.name, item.kind, _plain(item.default), item.trim, marks
        if item.special:
            yield "special", _plain(tuple(sorted(item.special)))
    for step in (*program.steps, program.result, *program.later_steps):
        if isinstance(step, Predict) or step.name is None or step.name in needed:
            yield from _step_parts(program, step)
    # What format 2 added counts only where it is used, so that older files keep their digests.
    if program.guard:
        yield "abstain"
        yield from _step_parts(program, program.guard)
    if program.output.event is not None:
        yield "event", program.output.event
    for reason in sorted(program.reasons, key=lambda reason: reason.name):
        yield "reason", reason.name, reason.code, reason.wording
        if reason.baseline is not None:
            yield "baseline", reason.baseline
    # Likewise a scorecard counts only where it is not the one that format 2 would imply.
    card, implied = program.scorecard, implied_total(program)
    declared = (card.total, card.baseline) if card else None
    if declared != (implied and (implied, Baseline.BEST)):
        yield "scorecard", declared


def _step_parts(program: Program, step: Step | Predict) -> Iterator[object]:
    output = program.output
    match step:
        case Let(name, expression):
            yield "let", name, expression_text(output, expression)
        case Predict(scores, shares, fallback):
            texts = [part and expression_text(output, part) for part in (scores, shares)]
            yield "predict", texts, _plain(fallback)
        case Examples():
            yield "examples", step.name, step.yields, step.method, _plain(step.parameter)
            yield step.subjects, _plain(step.scales), _plain(tuple(step.rows()))
            yield step.values
        case Block():
            yield "rules", step.name, step.yields
            yield from (step.depth, step.first_test, step.values)
            yield from _test_parts(step.tests)
            if step.words:
                yield "words", step.words
            if step.score is not None:
                yield "probabilities", step.score
            elif step.yields is Yields.LABEL:
                yield step.probabilities(output.n_classes)
            elif output.n_classes > 1 and step.counts.shape[1] == 1 and step.counts.any():
                yield step.counts  # a booster's reasons are measured from these
            if step is program.result:
                yield step.outcome_names


def _test_parts(tests: TestArrays) -> Iterator[object]:
    has_operand, is_set = ~tests.is_cut, tests.is_set
    yield from (tests.op, tests.or_missing, tests.cut[~has_operand])
    yield from _by_rank(tests.subjects, tests.subject)
    # The ends of a range keep their order; the members of a set do not.
    operands = [_plain(operand) for operand in tests.operands]
    yield from _by_rank(operands, tests.operand[has_operand & ~is_set])
    members = [sorted(set(o)) if isinstance(o, list) else o for o in operands]
    yield from _by_rank(members, tests.operand[is_set])


def _by_rank(items: Sequence[object], chosen: np.ndarray) -> Iterator[object]:
    """The chosen items, in a form that does not depend on how they were listed."""
    if not len(chosen):
        yield from ([], chosen)
        return
    used = np.flatnonzero(np.bincount(chosen)).tolist()
    texts = {index: json.dumps(items[index]) for index in used}
    rank = {text: number for number, text in enumerate(sorted(set(texts.values())))}
    ranks = np.zeros(len(items))
    ranks[used] = [rank[text] for text in texts.values()]
    yield list(rank)
    yield ranks.take(chosen)


def _plain(value: tuple | float | str | None) -> list | float | str | None:
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    return value if value is None or isinstance(value, str) else float(value) + 0.0
