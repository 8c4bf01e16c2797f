"""Check a whole syntax tree, and build its Program."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.literals import read_finite, read_name, read_word
from rulekit.language.program import Let, Predict, Program, Step
from rulekit.language.read_arithmetic import read_expression, read_number, read_scores
from rulekit.language.read_declarations import read_input, read_output
from rulekit.language.read_examples import RowReader, read_examples, read_rows
from rulekit.language.read_rules import read_body
from rulekit.language.rules import Yields
from rulekit.language.scope import Scope
from rulekit.language.syntax import Fault, Syntax


class Readers(NamedTuple):
    """How to read the parts of a file that can be large."""

    body: Callable[[Syntax, Yields, Scope], Block | None] = read_body
    rows: RowReader = read_rows


def validate(tree: Syntax, scope: Scope, readers: Readers) -> Program | None:
    """The program, or None with its problems in `scope`. A fault that ends the search is raised."""
    first, _, *items = tree.children
    inputs = []
    for item in items:
        if item.data == "input":
            with scope.noting_faults():
                inputs.append(read_input(item, scope))
    outputs = [item for item in items if item.data == "output"]
    if len(outputs) != 1:
        place = outputs[1] if outputs else first
        raise Fault(place, 'a rule file has one output line, such as: output risk: {"good", "bad"}')
    read_output(outputs[0], scope)
    if scope.problems:
        return None  # every use of a broken declaration would be reported too
    *step_nodes, last = _steps_then_result(items, first)
    steps = [_read_step(node, scope, readers) for node in step_nodes]
    result = _read_result(last, scope, readers)
    if result is None or scope.problems:
        return None
    header, footer = scope.comments.of(tree), scope.comments.footer
    return Program(tuple(inputs), scope.output, result, tuple(filter(None, steps)), header, footer)


def _steps_then_result(items: list[Syntax], first: Syntax) -> list[Syntax]:
    nodes = [item for item in items if item.data not in ("input", "output")]
    for node, following in zip(nodes, [*nodes[1:], None]):
        if node.data == "predict" or (node.data == "block" and node.children[1] is None):
            if following is not None:
                raise Fault(
                    following,
                    f"nothing can follow the result on line {node.children[0].line}; move this up",
                )
            return nodes
    raise Fault(
        items[-1] if items else first,
        'the file must end with its result: "rules { ... }" without a name, or a predict line',
    )


def _read_step(node: Syntax, scope: Scope, readers: Readers) -> Step | None:
    name, comments = node.children[1], scope.comments.of(node)
    step: Step | None
    if node.data == "let":
        expression, is_scores = read_expression(node.children[2], scope)
        step = Let(read_name(name), expression, comments)
    else:
        yields = _read_yields(node.children[2], scope)
        is_scores = yields is not Yields.NUMBER
        if node.data == "examples":
            step = read_examples(node, yields, scope, readers.rows)
        else:
            block = readers.body(node.children[3], yields, scope)
            step = block and replace(block, name=read_name(name), comments=comments)
    scope.define_step(name, is_scores)
    return step


def _read_yields(word: Syntax, scope: Scope) -> Yields:
    if word is None:
        return Yields.LABEL if scope.classes else Yields.NUMBER
    choices = [Yields.NUMBER, Yields.SCORES] if scope.classes else [Yields.NUMBER]
    return Yields(read_word(word, "kind of outcome", list(map(str, choices))))


def _read_result(node: Syntax, scope: Scope, readers: Readers) -> Block | Predict | None:
    comments = scope.comments.of(node)
    if node.data == "block":
        _, _, word, body = node.children
        if word is not None:
            raise Fault(word, "the last block gives the output; remove this, or name the block")
        block = readers.body(body, _read_yields(None, scope), scope)
        return block and replace(block, comments=comments)
    _, scores, shares, fallback = node.children
    if scope.classes:
        probabilities = None if shares is None else read_scores(shares, scope)
        return Predict(read_scores(scores, scope), probabilities, scope.label(fallback), comments)
    if shares is not None:
        raise Fault(shares, "an output that is a number has no probabilities; remove them")
    return Predict(read_number(scores, scope), None, read_finite(fallback, "else"), comments)
