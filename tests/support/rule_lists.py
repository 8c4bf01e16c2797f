"""Slow, plain judgements of a flat rule list."""

import numpy as np

from rulekit.language.block import Block
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.runtime.recount import recount
from rulekit.runtime.reference import Interpreter
from tests.support.trees import rows_of, weights_of


def body(model):
    """The rules' lines, without their counts."""
    text = model.to_text()
    return [line.split("  [")[0].strip() for line in text.split("rules {\n")[1].splitlines()[:-1]]


def labels_of(program, training):
    interpreter = Interpreter(program)
    labels = np.array([interpreter.run(row).prediction for row in rows_of(training)])
    return labels[weights_of(training) > 0].tolist()


def one_part_less(program):
    """The program without each rule in turn, and without each test of a rule that has several."""
    rules = list(program.result.rules)
    for r, rule in enumerate(rules[:-1]):
        yield program.with_blocks([Block.of(rules[:r] + rules[r + 1 :])])
        for t in range(len(rule.tests) * (len(rule.tests) > 1)):
            wider = rule._replace(tests=rule.tests[:t] + rule.tests[t + 1 :])
            yield program.with_blocks([Block.of([*rules[:r], wider, *rules[r + 1 :]])])


def assert_reads_well(program, training):
    """Flat, valid, truly counted, with the cheapest labels, and with no part that does nothing."""
    block = program.result
    assert block.is_flat
    assert parse(to_text(program)) == program
    np.testing.assert_allclose(block.counts, recount(program, training).result.counts)
    assert block.counts.sum(axis=1).all()
    costs = block.counts @ training.output.cost_matrix()
    np.testing.assert_allclose(costs[np.arange(len(costs)), block.labels], costs.min(axis=1))
    labels = labels_of(program, training)
    for shorter in one_part_less(program):
        assert labels_of(shorter, training) != labels
