"""The algebra against plain enumeration."""

from hypothesis import given, settings

from rulekit.passes.regions.search import Budget, RuleIndex, where_each_fires
from rulekit.passes.regions.space import Space
from tests.support.small_worlds import every_row, outcomes, random_program, randoms, seen


def holds(program, tests, row):
    return all(program.subject(t.subject).passes(t, row[t.subject]) for t in tests)


def in_box(space, box, row):
    return all(space.axes[name].cell_of(row[name]) & cells for name, cells in box.items())


@settings(max_examples=150)
@given(randoms)
def test_a_box_is_empty_exactly_when_no_row_meets_its_tests(random):
    program, closed = random_program(random, "flat", 5), random.random() < 0.3
    space = Space(program, program.blocks, closed)
    rows = [seen(program, row) for row in every_row(program, closed)]
    for rule in program.result.rules:
        box = space.box(rule.tests, {})
        matching = [row for row in rows if holds(program, rule.tests, row)]
        assert (box is None) == (not matching)
        if box is not None:
            row = {n: axis.example(box.get(n, axis.possible)) for n, axis in space.axes.items()}
            assert holds(program, rule.tests, row)
            assert [row for row in rows if holds(program, space.tests(box), row)] == matching


@settings(max_examples=150)
@given(randoms)
def test_any_set_is_written_as_its_parts(random):
    program = random_program(random, "flat")
    for axis in Space(program, program.blocks).axes.values():
        cells = random.getrandbits(12) & axis.possible
        if cells:
            parts = axis.writable_parts(cells)
            assert sum(parts) == cells
            assert [axis.cells_of_all(axis.tests(part)) for part in parts] == parts


@settings(max_examples=40)
@given(randoms)
def test_the_search_finds_each_row_once_and_under_the_rule_that_fires(random):
    program = random_program(random)
    space = Space(program, program.blocks)
    index = RuleIndex(space, space.boxes(program.result))
    found = where_each_fires(index, index.view({}), index.rules, Budget(10**6))
    regions = [(rule, box) for rule, boxes in found for box in boxes]
    rows = every_row(program)[::5]
    for row, outcome in zip(rows, outcomes(program, rows)):
        assert [rule for rule, box in regions if in_box(space, box, seen(program, row))] == [
            outcome
        ]
