"""From decision tables, which a person may have edited, back to a program.

A file of tables also holds the rule file that it was made from, for all that is no table. Changed
tables are written into that text, so the one validator judges them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rulekit.errors import RuleFileError, UnsupportedError
from rulekit.language.block import Block
from rulekit.language.formats import FORMAT_VERSION
from rulekit.language.parser import parse
from rulekit.language.printer import condition_text, text_of_test, to_text
from rulekit.language.program import Program
from rulekit.language.scope import read_name
from rulekit.language.spelling import label_text, name_text, number_text
from rulekit.language.syntax import syntax_tree
from rulekit.passes.regions.space import Space
from rulekit.passes.shortening.lists import Entry
from rulekit.passes.simplify import takers_of
from rulekit.passes.tables.bands import as_bands, as_list
from rulekit.passes.tables.entries import ANY
from rulekit.passes.tables.form import DecisionTable, Row, note_of, tables_of
from rulekit.progress import log
from rulekit.wording import counted

Line = tuple[str, str]  # its text, and the place in the tables that it came from


def with_tables(program: Program, tables: Iterable[DecisionTable]) -> Program:
    """The program with these tables in place of its own, which `DecisionTable.key` picks.

    A table that has not changed leaves its block as it was, and one whose entries have not
    changed keeps the block's tests and nesting.
    """
    originals = {table.key: table for table in tables_of(program)}
    blocks = {block.name: block for block in program.all_blocks}
    bodies: dict[str | None, list[Line]] = {}
    abstentions: list[Line] = []
    for table in tables:
        original = originals.get(table.key)
        original = as_bands(original) if original and table.is_bands else original
        if original and _content(table) == _content(original):
            continue
        if table.yields is None:
            program = replace(program, abstentions=())
            for row in table.rows:
                abstentions += _noted(f"abstain if {_condition(table, row)}", row)
        elif original and _conditions(table) == _conditions(original):
            bodies[table.name] = list(_with_old_tests(program, blocks[table.name], table))
        else:
            bodies[table.name] = list(_rules(program, as_list(table) if table.is_bands else table))
    lines = _spliced(to_text(program), bodies, abstentions)
    try:
        return parse("\n".join(text for text, _ in lines))
    except RuleFileError as error:
        found = ((*lines[problem.line - 1], problem.message) for problem in error.problems)
        told = (f"{place or 'the line ' + text.strip()}: {why}" for text, place, why in found)
        raise UnsupportedError("\n".join(told)) from None


def with_estimates(original: Program, edited: Program) -> Program:
    """The edited program, with `~` on each old count of a rule that other rows now reach."""

    def meaning(step: object) -> object:
        return repr([(r.tests, r.outcome) for r in step.rules]) if isinstance(step, Block) else step

    moved = {n for n, step in edited.named.items() if meaning(step) != meaning(original.named[n])}
    blocks, n_stale = [], 0
    for old, new in zip(original.blocks, edited.blocks):
        were = {rule.counts for rule in old.rules if rule.counts}
        stale = {r for r, rule in enumerate(new.rules) if rule.counts in were} - new.approximate
        guards = [*filter(None, [edited.guard])] if new.name is None else []
        asked = edited.needed_by(name for block in (new, *guards) for name in block.subjects)
        is_guarded_anew = new.name is None and meaning(edited.guard) != meaning(original.guard)
        if stale and moved.isdisjoint(asked) and not is_guarded_anew:
            stale -= _still_counted(edited, old, new)
        blocks.append(replace(new, approximate=new.approximate | stale))
        n_stale += len(stale)
    if n_stale:
        told = "other rows now reach %s, whose counts are marked ~; `rulekit refit` counts again"
        log.info(told, counted(n_stale, "rule"))
    return edited.with_blocks(blocks)


def _still_counted(program: Program, old: Block, new: Block) -> set[int]:
    """The positions of the new rules that have all the rows of one old rule, and no others."""
    if [rule.tests for rule in old.rules] == [rule.tests for rule in new.rules]:
        return set(range(len(new.rules)))
    space, positions = Space(program, [old, new]), np.flatnonzero(new.is_leaf).tolist()
    entries = [Entry(box, (), 0, new.rules[r]) for box, r in zip(space.boxes(new), positions)]
    everyone = replace(old, counts=np.ones((old.n_outcomes, 1)))
    takers = takers_of(space, everyone, [0] * old.n_outcomes, entries)
    n_givers = Counter(n for own in takers for n in own)
    sole = ((min(own), counts) for own, counts in zip(takers, old.counts) if len(own) == 1)
    return {positions[n] for n, c in sole if n_givers[n] == 1 and np.array_equal(c, new.counts[n])}


def _spliced(
    text: str, bodies: dict[str | None, list[Line]], abstentions: list[Line]
) -> list[Line]:
    """The printer gives a block's heading, and its closing brace, a line each."""
    lines = [(line, "") for line in text.split("\n")]
    keyword, _, *items = syntax_tree(text).children
    # In an earlier format, names would imply things of their own.
    heading = lines[keyword.line - 1][0]
    lines[keyword.line - 1] = (f"rulekit {FORMAT_VERSION}{heading[len('rulekit 1') :]}", "")
    for item in reversed(items):
        first = item.children[0].line
        name = read_name(item.children[1]) if item.data == "block" and item.children[1] else None
        if item.data == "block" and name in bodies:
            lines[first : item.children[-1].children[-1].line - 1] = bodies[name]
        if item.data in ("block", "predict") and name is None:
            while lines[first - 2][0].startswith("#"):
                first -= 1
            lines[first - 1 : first - 1] = abstentions
    return lines


def _conditions(table: DecisionTable) -> list[object]:
    names = [column.name for column in table.columns]
    asked = ({n: e for n, e in zip(names, row.entries) if e != ANY} for row in table.rows)
    return list(zip(asked, (row.is_policy for row in table.rows)))


def _content(table: DecisionTable) -> list[object]:
    return [_conditions(table), *(row._replace(entries=(), place="") for row in table.rows)]


def _condition(table: DecisionTable, row: Row) -> str:
    if row.is_otherwise:
        raise UnsupportedError(
            f"{row.place}: this rule has no condition, so no row gets past it; give it one"
            + (", or move it to the end" if table.yields else "")
        )
    pairs = zip(table.columns, row.entries)
    return " and ".join(text_of_test(t, c.kind) for c, entry in pairs for t in entry.tests(c))


def _rules(program: Program, table: DecisionTable) -> Iterator[Line]:
    *rows, last = table.rows
    for row in rows:
        yield from _rule(program, _condition(table, row), row, row.is_policy)
    if not last.is_otherwise:
        raise UnsupportedError(
            f"{last.place}: a row that meets no rule would have no answer; end the table with a "
            "rule that has no condition"
        )
    yield from _rule(program, "", last, last.is_policy)


def _with_old_tests(program: Program, block: Block, table: DecisionTable) -> Iterator[Line]:
    rows = iter(table.rows)
    for rule, next_depth in zip(block.rules, [*block.depth[1:].tolist(), 0]):
        condition, is_policy = condition_text(program, rule.tests), rule.is_policy > rule.depth
        if rule.outcome is None:
            opening = _opening(condition, rule.name, is_policy) + "{"
            yield from _noted(opening, Row((), None, note=note_of(rule.comments)))
        else:
            yield from _rule(program, condition, next(rows), is_policy)
        yield from [("}", "")] * (rule.depth - next_depth)


def _opening(condition: str, name: str | None, is_policy: bool) -> str:
    text = f"if {condition} then " if condition else "else "
    return "policy " * is_policy + (f"{name_text(name)}: {text}" if name else text)


def _rule(program: Program, condition: str, row: Row, is_policy: bool) -> Iterator[Line]:
    def by_class(numbers: tuple[float, ...]) -> str:
        pairs = zip(program.output.classes or (), numbers)
        return ", ".join(f"{label_text(label)}: {number_text(n)}" for label, n in pairs)

    if isinstance(outcome := row.outcome, tuple):
        text = "{" + by_class(outcome) + "}"
    elif isinstance(outcome, float):
        text = number_text(outcome)
    else:
        text = "missing" if outcome is None else label_text(outcome)
    if any(row.counts):
        is_total = len(row.counts) != program.output.n_classes
        counts = number_text(row.counts[0]) if is_total else by_class(row.counts)
        text += f" {'~' * row.approximate}[{counts}]"
    return _noted(_opening(condition, row.name, is_policy) + text, row)


def _noted(text: str, row: Row) -> Iterator[Line]:
    *above, last = row.note.splitlines() or [""]
    yield from ((f"# {line}", row.place) for line in above)
    yield f"{text}  # {last}" if last else text, row.place
