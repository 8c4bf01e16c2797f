"""Validate the input lines and the output line."""

from dataclasses import replace

from rulekit.language.limits import MAX_CLASSES, MAX_INPUTS
from rulekit.language.program import Cost, Input, Output
from rulekit.language.scope import Scope, read_finite, read_label, read_name, read_value, read_word
from rulekit.language.spelling import label_text, name_text, value_text
from rulekit.language.syntax import Fault, Syntax, symbol_of
from rulekit.language.values import Kind, Value


def declare_input(node: Syntax, scope: Scope) -> None:
    _, token, word, *clauses = node.children
    if len(scope.subjects) >= MAX_INPUTS:
        raise Fault(node, f"a program can have at most {MAX_INPUTS:,} inputs")
    name, kind = scope.new_name(token), Kind(read_word(word, "type", list(Kind)))
    owner = name_text(name)
    given = _by_symbol(clauses, owner)
    _check_clauses(given, kind, owner)

    def listed(clause: str) -> tuple[Value, ...]:
        values = given[clause].children[-1].children[1:] if clause in given else ()
        return tuple(read_value(value, kind, owner) for value in values)

    known, marks, order, codes = map(listed, ("known", "marks", "ordered", "special"))
    taken = set() if order else set(marks)
    for position, value in enumerate((*order, *codes)):
        if value in taken:
            place = given["ordered" if position < len(order) else "special"]
            raise Fault(place, f"{owner} lists {value_text(kind, value)} twice; remove one")
        taken.add(value)
    if others := given.get("others"):
        read_word(others.children[0], "word after and", ["others"])
        if not (known or order):
            raise Fault(others, f"{owner} lists no values; remove `and others`")
    # The codes of ordered text are its other known values.
    known, special = (codes, ()) if order else (known, tuple(map(float, codes)))
    item = Input(name, kind, None, known or None, "trim" in given, marks, scope.comments_of(node))
    scope.declare(item := replace(item, special=special, order=order, has_others=bool(others)))
    if default := given.get("default"):
        if (value := scope.member(default.children[1], item)) in special:
            raise Fault(default, "a special code cannot be the default; give a real value")
        scope.declare(replace(item, default=value))


def _check_clauses(given: dict[str, Syntax], kind: Kind, owner: str) -> None:
    for symbol, node in given.items():
        if symbol == "trim" and kind is not Kind.TEXT:
            raise Fault(node, f"only text can be trimmed, and {owner} is a {kind}")
        if symbol == "marks" and kind is Kind.BOOLEAN:
            raise Fault(node, f"{owner} is a boolean, so no value of it can mean missing")
        if symbol == "ordered" and kind is not Kind.TEXT:
            raise Fault(node, f"only text is given an order, and {owner} is a {kind}")
        if symbol == "ordered" and "known" in given:
            raise Fault(node, f"the order lists the known values of {owner}; remove the other list")
        if symbol == "special" and kind in (Kind.TEXT, Kind.BOOLEAN) and "ordered" not in given:
            raise Fault(node, f"special codes lie outside an order, and {owner} has none")


def declare_output(node: Syntax, scope: Scope) -> None:
    _, name, kind, *clauses = node.children
    given = _by_symbol(clauses, "the output")
    if symbol_of(kind) != "values" and kind != "number":
        raise Fault(kind, 'an output is a number, or a list of classes such as {"good", "bad"}')
    labels = kind.children[1:] if symbol_of(kind) == "values" else []
    if len(labels) > MAX_CLASSES:
        raise Fault(kind, f"an output can have at most {MAX_CLASSES:,} classes")
    classes = tuple(map(read_label, labels))
    for index, (label, place) in enumerate(zip(classes, labels)):
        if type(label) is not type(classes[0]):
            raise Fault(place, "the classes must be all text, all integers or all booleans")
        if scope.classes.setdefault(label_text(label), index) != index:
            raise Fault(place, f"the class {label_text(label)} is listed twice; remove one")
    listed: dict[tuple[int, int], Cost] = {}
    for cost in given["costs"].children[1:] if "costs" in given else ():
        actual, predicted, amount = cost.children
        if (pair := (scope.label(actual), scope.label(predicted))) in listed:
            raise Fault(cost, "this cost is listed twice; remove one")
        listed[pair] = Cost(*pair, read_finite(amount, "a cost", signed=False))
    if "event" in given and len(classes) != 2:
        raise Fault(given["event"], "only an output of two classes has an event; remove it")
    event = scope.label(given["event"].children[1]) if "event" in given else None
    costs = tuple(listed.values())
    scope.output = Output(read_name(name), classes or None, costs, scope.comments_of(node), event)


def _by_symbol(clauses: list[Syntax], owner: str) -> dict[str, Syntax]:
    given: dict[str, Syntax] = {}
    for clause in clauses:
        if given.setdefault(clause.data, clause) is not clause:
            raise Fault(clause, f"{owner} has this clause twice; remove one")
    return given
