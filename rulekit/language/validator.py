"""Check a whole syntax tree, and build its Program: steps, declarations and arithmetic."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from lark import Tree

from rulekit.language.annotations import ANNOTATIONS, annotated
from rulekit.language.block import Block
from rulekit.language.bodies import (
    NO_MISSING_RESULT,
    RowReader,
    read_body,
    read_condition,
    read_counts,
    read_examples,
    read_rows,
)
from rulekit.language.examples import Examples
from rulekit.language.expressions import (
    FUNCTIONS,
    PROBABILITY,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.formats import FORMAT_VERSION
from rulekit.language.limits import MAX_CLASSES, MAX_EXPRESSION_DEPTH, MAX_INPUTS
from rulekit.language.program import (
    ABSTAIN,
    Abstention,
    Cost,
    Input,
    Let,
    Output,
    Predict,
    Program,
    Step,
)
from rulekit.language.rules import Yields
from rulekit.language.scope import (
    Scope,
    is_name,
    read_finite,
    read_label,
    read_name,
    read_value,
    read_word,
)
from rulekit.language.spelling import label_text, name_text, value_text
from rulekit.language.syntax import Fault, Syntax
from rulekit.language.upgrade import upgraded
from rulekit.language.values import Kind, Value


class Readers(NamedTuple):
    """How to read the parts of a file that can be large."""

    body: Callable[[Syntax, Yields, Scope], Block | None] = read_body
    rows: RowReader = read_rows


def validate(tree: Syntax, scope: Scope, readers: Readers) -> Program | None:
    """The program, or None with its problems in `scope`. A fault that ends the search is raised."""
    first, version, *items = tree.children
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
    step_nodes, last, later_nodes = _around_result(items, first)
    steps = [_read_step(node, scope, readers) for node in step_nodes]
    result = _read_result(last, scope, readers)
    abstentions = tuple(_read_abstention(item, scope) for item in items if item.data == "abstain")
    if later_nodes:
        scope.pass_result()
    later = [_read_later_step(node, scope, readers) for node in later_nodes]
    if result is None or scope.problems:
        return None
    header, footer = scope.comments.of(tree), scope.comments.footer
    program = Program(
        tuple(inputs), scope.output, result, tuple(filter(None, steps)), header, footer, abstentions
    )
    program = replace(program, later_steps=tuple(filter(None, later)))
    program = annotated(program, [item for item in items if item.data in ANNOTATIONS], scope)
    if scope.problems:
        return None
    return upgraded(program) if int(version) < FORMAT_VERSION else program


def _read_abstention(node: Syntax, scope: Scope) -> Abstention:
    if ABSTAIN in scope.rule_names:
        raise Fault(node, f"rows with no answer are reported as {ABSTAIN}; rename that rule")
    return Abstention(read_condition(node.children[2], scope), scope.comments.of(node))


def _around_result(items: list[Syntax], first: Syntax) -> tuple[list[Syntax], Syntax, list[Syntax]]:
    """The steps before the result, the result, and the steps after it."""
    nodes = [item for item in items if item.data in ("let", "block", "examples", "predict")]
    results = [
        n
        for n, node in enumerate(nodes)
        if node.data == "predict" or (node.data == "block" and node.children[1] is None)
    ]
    if not results:
        raise Fault(
            items[-1] if items else first,
            'the file needs its result: "rules { ... }" without a name, or a predict line',
        )
    at, *others = results
    if others:
        raise Fault(
            nodes[others[0]],
            f"the file has its result on line {nodes[at].children[0].line}; "
            "name this block, as in: rules decision: text",
        )
    return nodes[:at], nodes[at], nodes[at + 1 :]


def _read_later_step(node: Syntax, scope: Scope, readers: Readers) -> Let | Block | None:
    is_unmarked = node.data == "block" and node.children[2] is None and scope.classes
    step = None if node.data == "examples" or is_unmarked else _read_step(node, scope, readers)
    if isinstance(step, Block) and step.counts.shape[1]:
        raise Fault(node, "a block after the result has no counts; remove them")
    if scope.names.get(read_name(node.children[1])) is None or isinstance(step, Examples):
        raise Fault(
            node,
            "a step after the result is a let or a block that gives one number or text, as in: "
            "rules decision: text; move any other step up",
        )
    return step


def _read_step(node: Syntax, scope: Scope, readers: Readers) -> Step | None:
    name, comments = node.children[1], scope.comments.of(node)
    step: Step | None
    if node.data == "let":
        expression, is_scores = read_expression(node.children[2], scope)
        step = Let(read_name(name), expression, comments)
    else:
        yields = _read_yields(node.children[2], scope)
        is_scores = yields in (Yields.LABEL, Yields.SCORES)
        if node.data == "examples" and yields is Yields.TEXT:
            raise Fault(node.children[2], "only a block of rules can give text")
        if node.data == "examples":
            step = read_examples(node, yields, scope, readers.rows)
        else:
            step = _read_block(node, yields, scope, readers)
        if step is None and yields is Yields.TEXT:
            scope.define(name, Input(read_name(name), Kind.TEXT))  # its words are not known
            return None
    scope.define_step(name, is_scores, step.words if isinstance(step, Block) else ())
    return step


def _read_block(node: Syntax, yields: Yields, scope: Scope, readers: Readers) -> Block | None:
    _, token, _, clause, body = node.children
    name = None if token is None else read_name(token)
    prior: tuple[float, ...] = ()
    odds: tuple[float, ...] = ()
    score = None
    if clause is not None and yields is not Yields.LABEL:
        raise Fault(clause, "only a block of labels has probabilities; remove this")
    if clause is not None and clause.data == "prior":
        prior, odds = _read_prior_and_odds(clause, scope)
    elif clause is not None:
        if name is not None:
            raise Fault(clause, "only the last block can take its probabilities from elsewhere")
        score = _read_score(clause.children[1], scope)
    if (block := readers.body(body, yields, scope)) is None:
        return None
    if clause and math.isinf(
        (sum(prior) + float(block.counts.sum(axis=1).max())) * max(odds, default=1)
    ):
        raise Fault(clause, "the prior and the counts add up to more than a double can hold")
    if block.policy_end and (name is not None or yields is not Yields.LABEL):
        raise Fault(body, "only the last block can have policy rules, and it must give labels")
    if block.has_gaps and name is None:
        raise Fault(body, NO_MISSING_RESULT)
    prior = prior if any(prior) else ()
    return replace(
        block, name=name, comments=scope.comments.of(node), prior=prior, odds=odds, score=score
    )


def _read_prior_and_odds(clause: Syntax, scope: Scope) -> tuple[tuple[float, ...], ...]:
    """Each has a number for each class. Odds of one number are those of the event."""
    found: dict[str, tuple[float, ...]] = {}
    for token, given in zip(clause.children[1::2], clause.children[2::2]):
        word = read_word(token, "word", ["prior", "odds", "probabilities"])
        if word in found:
            raise Fault(token, f"this block has its {word} twice; remove one")
        if isinstance(given, Tree):
            found[word] = read_counts(given, Yields.LABEL, scope)
        elif word == "odds" and (event := scope.output.event) is not None:
            found[word] = (1.0, read_finite(given, "odds"))[:: 1 if event else -1]
        else:
            example = f"{word} [{next(iter(scope.classes))}: {given}, ...]"
            raise Fault(given, f"give each class its number, as in {example}")
        if word == "odds" and not 1e-30 <= min(found[word]) <= max(found[word]) <= 1e30:
            raise Fault(given, "odds are from 1e-30 to 1e30, for every class")
    return found.get("prior", ()), found.get("odds", ())


def _read_score(token: Syntax, scope: Scope) -> str:
    name, number = read_name(token), scope.meaning(token)
    if name in scope.words:
        raise Fault(token, f"{token} is text; a probability is a number")
    if number is not None and name not in scope.steps:
        raise Fault(token, f"{token} is an input; name the probability first: let risk = {token}")
    if number is not None and scope.output.event is None:
        raise Fault(
            token,
            f"{token} is one number, so say whose probability it is: on an output of two classes, "
            f"write event {next(reversed(scope.classes))}",
        )
    return name


def _read_yields(word: Syntax, scope: Scope) -> Yields:
    if word is None:
        return Yields.LABEL if scope.classes else Yields.NUMBER
    choices = [Yields.NUMBER, Yields.TEXT, *([Yields.SCORES] if scope.classes else [])]
    return Yields(read_word(word, "kind of outcome", list(map(str, choices))))


def _read_result(node: Syntax, scope: Scope, readers: Readers) -> Block | Predict | None:
    comments = scope.comments.of(node)
    if node.data == "block":
        if (word := node.children[2]) is not None:
            raise Fault(word, "the last block gives the output; remove this, or name the block")
        return _read_block(node, _read_yields(None, scope), scope, readers)
    _, scores, shares, fallback = node.children
    if scope.classes:
        probabilities = None if shares is None else read_scores(shares, scope)
        return Predict(read_scores(scores, scope), probabilities, scope.label(fallback), comments)
    if shares is not None:
        raise Fault(shares, "an output that is a number has no probabilities; remove them")
    return Predict(read_number(scores, scope), None, read_finite(fallback, "else"), comments)


def read_input(node: Syntax, scope: Scope) -> Input:
    _, name, kind, *clauses = node.children
    if len(scope.names) >= MAX_INPUTS:
        raise Fault(node, f"a program can have at most {MAX_INPUTS:,} inputs")
    item = Input(read_name(name), Kind(read_word(kind, "type", list(Kind))))
    owner = name_text(item.name)
    given = _by_kind(clauses, owner)
    for clause in clauses:
        if clause.data == "trim" and item.kind is not Kind.TEXT:
            raise Fault(clause, f"only text can be trimmed, and {owner} is a {item.kind}")
        if clause.data == "marks" and item.kind is Kind.BOOLEAN:
            raise Fault(clause, f"{owner} is a boolean, so no value of it can mean missing")
        if clause.data == "ordered" and item.kind is not Kind.TEXT:
            raise Fault(clause, f"only text is given an order, and {owner} is a {item.kind}")
        if clause.data == "ordered" and "values" in given:
            raise Fault(
                clause, f"the order lists the known values of {owner}; remove the other list"
            )
        is_ordered = item.kind in (Kind.NUMBER, Kind.DATE) or "ordered" in given
        if clause.data == "special" and not is_ordered:
            raise Fault(clause, f"special codes lie outside an order, and {owner} has none")

    def read_set(values: Syntax) -> tuple[Value, ...]:
        return tuple(read_value(value, item.kind, owner) for value in values.children[1:])

    item = replace(
        item,
        known=read_set(given["values"]) if "values" in given else None,
        trim="trim" in given,
        missing=read_set(given["marks"].children[1]) if "marks" in given else (),
        comments=scope.comments.of(node),
    )
    order, codes = (
        read_set(given[word].children[1]) if word in given else ()
        for word in ("ordered", "special")
    )
    taken: set[Value] = set() if order else set(item.missing)
    for position, value in enumerate((*order, *codes)):
        if value in taken:
            place = given["ordered" if position < len(order) else "special"]
            raise Fault(place, f"{owner} lists {value_text(item.kind, value)} twice; remove one")
        taken.add(value)
    if order:
        item = replace(item, known=(*order, *codes), order=order)
    else:
        item = replace(item, special=tuple(map(float, codes)))
    if "others" in given:
        read_word(given["others"].children[0], "word after and", ["others"])
        if item.known is None:
            raise Fault(given["others"], f"{owner} lists no values; remove `and others`")
        item = replace(item, has_others=True)
    scope.define(name, item)
    if "default" in given:
        item = replace(item, default=scope.member(given["default"].children[1], item))
        if item.default in item.special:
            raise Fault(given["default"], "a special code cannot be the default; give a real value")
    return item


def read_output(node: Syntax, scope: Scope) -> None:
    _, name, kind, *clauses = node.children
    given = _by_kind(clauses, "the output")
    classes = None
    if isinstance(kind, Tree):
        labels = kind.children[1:]
        if len(labels) > MAX_CLASSES:
            raise Fault(kind, f"an output can have at most {MAX_CLASSES:,} classes")
        classes = tuple(read_label(label) for label in labels)
        for index, (label, place) in enumerate(zip(classes, labels)):
            if type(label) is not type(classes[0]):
                raise Fault(place, "the classes must be all text, all integers or all booleans")
            if scope.classes.setdefault(label_text(label), index) != index:
                raise Fault(place, f"the class {label_text(label)} is listed twice; remove one")
    elif kind != "number":
        raise Fault(kind, 'an output is a number, or a list of classes such as {"good", "bad"}')
    listed: dict[tuple[int, int], Cost] = {}
    for cost in given["costs"].children[1:] if "costs" in given else ():
        actual, predicted, amount = cost.children
        pair = scope.label(actual), scope.label(predicted)
        if pair in listed:
            raise Fault(cost, "this cost is listed twice; remove one")
        listed[pair] = Cost(*pair, read_finite(amount, "a cost", signed=False))
    if "event" in given and len(classes or ()) != 2:
        raise Fault(given["event"], "only an output of two classes has an event; remove it")
    event = scope.label(given["event"].children[1]) if "event" in given else None
    costs = tuple(listed.values())
    scope.output = Output(read_name(name), classes, costs, scope.comments.of(node), event)


def _by_kind(clauses: list[Syntax], owner: str) -> dict[str, Syntax]:
    given: dict[str, Syntax] = {}
    for clause in clauses:
        if given.setdefault(clause.data, clause) is not clause:
            raise Fault(clause, f"{owner} has this clause twice; remove one")
    return given


class Typed(NamedTuple):
    expression: Expression
    is_scores: bool


def read_expression(node: Syntax, scope: Scope, depth: int = 0) -> Typed:
    if depth > MAX_EXPRESSION_DEPTH:
        raise Fault(
            node, f"arithmetic can nest at most {MAX_EXPRESSION_DEPTH} deep; name a part with let"
        )
    if not isinstance(node, Tree):
        return _read_token(node, scope)
    children: list[Syntax] = node.children
    depth += 1
    match node.data:
        case "group":
            return read_expression(children[1], scope, depth)
        case "negation" if getattr(children[1], "type", None) == "NUMBER":
            return Typed(Number(-read_finite(children[1], "arithmetic")), False)
        case "negation":
            operand = read_expression(children[1], scope, depth)
            return Typed(Call("-", (operand.expression,)), operand.is_scores)
        case "call" if children[0] == "probability":
            return Typed(_read_probability(children[0], children[1:], scope), False)
        case "call":
            return _read_call(children[0], children[1:], scope, depth)
        case "per_class":
            operands: list[Expression] = [Number(0.0)] * scope.output.n_classes
            for label, entry in scope.by_class(children[1:]).items():
                operands[label] = read_number(entry, scope, depth)
            return Typed(PerClass(tuple(operands)), True)
        case "pick":
            label = scope.label(children[1])
            return Typed(Pick(read_scores(children[0], scope, depth), label), False)
    parts, kinds = zip(*(read_expression(child, scope, depth) for child in children[::2]))
    return Typed(Chain("".join(children[1::2]), parts), any(kinds))


def read_number(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    expression, is_scores = read_expression(node, scope, depth)
    if is_scores:
        raise Fault(node, 'one number is needed here; pick a class, as in scores["bad"]')
    return expression


def read_scores(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    expression, is_scores = read_expression(node, scope, depth)
    if not is_scores:
        raise Fault(node, 'a number for each class is needed here, as in {"good": 0, "bad": x}')
    return expression


def _read_probability(name: Syntax, arguments: list[Syntax], scope: Scope) -> Expression:
    if scope.before_result is None:
        raise Fault(name, "only a step after the result can use its probability; move this down")
    if len(arguments) > 1 or getattr(arguments[0], "data", "negation") != "negation":
        raise Fault(name, 'probability takes one class, as in probability("bad")')
    label = arguments[0]
    if isinstance(label, Tree):
        label = Tree("negative", label.children)
    return Pick(Name(PROBABILITY), scope.label(label))


def _read_token(token: Syntax, scope: Scope) -> Typed:
    if is_name(token):
        meaning = scope.meaning(token)
        if meaning is not None and meaning.kind is Kind.TEXT:
            raise Fault(token, f"{token} is text; turn it into a number with a block of rules")
        return Typed(Name(read_name(token)), meaning is None)
    kind = Kind.DATE if token.type == "DATE" else Kind.NUMBER
    return Typed(Number(float(read_value(token, kind, "arithmetic")), kind is Kind.DATE), False)


def _read_call(name: Syntax, arguments: list[Syntax], scope: Scope, depth: int) -> Typed:
    function = read_word(name, "function", [known for known in FUNCTIONS if known != "-"])
    arity, needs_scores = FUNCTIONS[function]
    if len(arguments) != arity:
        raise Fault(name, f"{function} takes {'one value' if arity == 1 else 'two values'}")
    if needs_scores:
        return Typed(
            Call(function, (read_scores(arguments[0], scope, depth),)), function != "total"
        )
    operands, kinds = zip(*(read_expression(argument, scope, depth) for argument in arguments))
    return Typed(Call(function, operands), any(kinds))
