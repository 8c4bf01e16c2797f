"""PMML's fields, with their treatment of missing and invalid values, and predicates on them."""

import datetime
import math
import re
from collections import defaultdict
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np

from rulekit.importers.features import before_float32
from rulekit.importers.rules.formulas import (
    And,
    Case,
    Comparison,
    Condition,
    Constant,
    Field,
    Formula,
    Function,
    IsMissing,
    IsTrue,
    Member,
    Named,
    Not,
    Or,
    When,
    stored,
)
from rulekit.importers.rules.markup import Element
from rulekit.language.program import Input
from rulekit.language.rules import Op
from rulekit.language.values import Kind
from rulekit.wording import quoted

PREDICATES = ("True", "False", "SimplePredicate", "SimpleSetPredicate", "CompoundPredicate")
_KINDS = {"string": Kind.TEXT, "boolean": Kind.BOOLEAN, "date": Kind.DATE} | dict.fromkeys(
    ("integer", "float", "double"), Kind.NUMBER
)
_OPS = {
    "lessThan": Op.LT,
    "lessOrEqual": Op.LE,
    "greaterThan": Op.GT,
    "greaterOrEqual": Op.GE,
    "equal": Op.EQ,
    "notEqual": Op.NE,
}
_ARRAY_ITEM = re.compile(r'"((?:\\"|[^"])*)"|(\S+)')


class Predicate(NamedTuple):
    holds: Condition
    is_unknown: Condition = False


class _Value(NamedTuple):
    formula: Formula
    data_type: str
    is_single: bool  # it has been rounded to 32 bits


class Fields:
    def __init__(self, document: Element, model: Element) -> None:
        self.declared = {f.get("name"): f for f in document.one("DataDictionary").all("DataField")}
        groups = (*document.all("TransformationDictionary"), *model.all("LocalTransformations"))
        self._derived = {f.get("name"): f for group in groups for f in group.all("DerivedField")}
        self.inputs: dict[str, Input] = {}
        # The rows that get no answer, for the value of an input that some predicate tests.
        self.refused: list[Condition] = []
        self._if_tested: dict[str, list[Condition]] = defaultdict(list)
        self.target: Element | None = None
        self._values: dict[str, _Value] = {}
        for use in model.one("MiningSchema").all("MiningField"):
            if (declared := self.declared.get(use.get("name"))) is None:
                raise use.refusal(f"the DataDictionary has no field {quoted(use.get('name'))}")
            if use.get("usageType") in ("target", "predicted"):
                self.target = self.target or declared
            elif use.get("usageType", "active") == "active":
                self._values[use.get("name")] = self._prepared(declared, use)

    def predicate(self, node: Element) -> Predicate:
        if node.tag in ("True", "False"):
            return Predicate(node.tag == "True")
        if node.tag == "CompoundPredicate":
            return self._compound(node, list(map(self.predicate, node.all(*PREDICATES))))
        value, operator = self._value(node), node.get("operator") or node.get("booleanOperator")
        is_missing = IsMissing(value.formula)
        if operator in ("isMissing", "isNotMissing"):
            return Predicate(is_missing if operator == "isMissing" else Not(is_missing))
        if operator in ("isIn", "isNotIn"):
            found = _ARRAY_ITEM.findall(node.one("Array").text)
            holds = _member(value, node, [bare or q.replace('\\"', '"') for q, bare in found])
            return Predicate(holds if operator == "isIn" else Not(holds), is_missing)
        if operator not in _OPS:
            raise node.refusal(f"the operator {quoted(operator)} is unknown")
        cut = constant(node, node.get("value"), value.data_type)
        return Predicate(_comparison(value, _OPS[operator], cut), is_missing)

    def _compound(self, node: Element, parts: list[Predicate]) -> Predicate:
        conditions = tuple(part.holds for part in parts)
        any_unknown = Or(tuple(part.is_unknown for part in parts))
        match node.get("booleanOperator") if parts else "":
            case "and":
                every = And(conditions)
                return Predicate(every, And((Not(IsTrue(Not(every))), any_unknown)))
            case "or":
                return Predicate(Or(conditions), And((Not(IsTrue(Or(conditions))), any_unknown)))
            case "xor":
                differ = reduce(lambda a, b: Or((And((a, Not(b))), And((Not(a), b)))), conditions)
                return Predicate(differ, any_unknown)
            case "surrogate":
                holds = conditions[-1]
                for own, is_unknown in reversed(parts[:-1]):
                    holds = Or((IsTrue(own), And((is_unknown, holds))))
                return Predicate(holds, And(any_unknown.conditions))
        raise node.refusal("this CompoundPredicate has no known operator, or no parts")

    def _value(self, node: Element) -> _Value:
        name = node.get("field")
        self.refused += self._if_tested.pop(name, ())
        if name not in self._values:
            if (derived := self._derived.pop(name, None)) is None:
                raise node.refusal(f"no input is named {quoted(name)}")
            form = next((c for c in derived.children if c.tag != "Extension"), derived)
            if form.tag != "FieldRef" or "mapMissingTo" in form.attributes:
                raise form.refusal(
                    f"the transformation {form.tag}, of {quoted(name)}, cannot be imported; "
                    "compute it as a column, and save a model of that column"
                )
            inner, to = self._value(form), derived.get("dataType")
            is_widened = to in ("float", "double") and _KINDS[inner.data_type] is Kind.NUMBER
            if to != inner.data_type and not is_widened:
                raise form.refusal(f"the conversion of {quoted(name)} to {to} cannot be imported")
            self._values[name] = _Value(inner.formula, to, inner.is_single or to == "float")
        return self._values[name]

    def _prepared(self, declared: Element, use: Element) -> _Value:
        """An input as the model sees it: invalid values, outliers and then gaps are treated."""
        name, data_type = declared.get("name"), declared.get("dataType")
        if data_type not in _KINDS:
            raise declared.refusal(f"a field of the type {quoted(data_type)} cannot be imported")
        field = Field(name)
        raw, marks = _Value(field, data_type, data_type == "float"), values_of(declared, "missing")
        marks = [m for m in marks if _KINDS[data_type] is Kind.TEXT or re.search(r"\d", m)]
        values = (stored(constant(declared, mark, data_type)) for mark in marks)
        gaps = dict.fromkeys(value for value in values if value is not None)
        self.inputs[name] = Input(name, _KINDS[data_type], missing=tuple(gaps))

        def given(attribute: str) -> Constant:
            text = use.attributes.get(attribute)
            return None if text is None else constant(use, text, data_type)

        is_invalid, changes = _invalid(declared, raw), []
        treatment = use.get("invalidValueTreatment", "returnInvalid")
        if is_invalid and treatment == "returnInvalid":
            self._if_tested[name].append(is_invalid)
        elif is_invalid and (treatment != "asIs" or "invalidValueReplacement" in use.attributes):
            changes.append(When(is_invalid, given("invalidValueReplacement")))
        for op, end in ((Op.LT, given("lowValue")), (Op.GT, given("highValue"))):
            if end is not None and use.get("outliers", "asIs") != "asIs":
                is_clipped = use.get("outliers") == "asExtremeValues"
                changes.append(When(_comparison(raw, op, end), end if is_clipped else None))
        formula: Formula = field
        if changes:
            formula = Named(f"{name}_treated", Case((*changes, When(True, field))), use.place)
        if use.get("missingValueTreatment") == "returnInvalid":
            self._if_tested[name].append(IsMissing(formula))
        elif (filler := given("missingValueReplacement")) is not None:
            formula = Function("coalesce", (formula, filler))
        return raw._replace(formula=formula)


def constant(node: Element, text: str, data_type: str) -> Constant:
    with suppress(KeyError, ValueError):
        match data_type:
            case "string":
                return text
            case "date":
                return datetime.date.fromisoformat(text)
            case "boolean":
                return {"true": True, "false": False, "1": True, "0": False}[text.lower()]
        number = float(np.float32(text) if data_type == "float" else text)
        if number == number:
            return int(number) if data_type == "integer" and number.is_integer() else number
    raise node.refusal(f"{quoted(text)} is not a value of the type {data_type}")


def values_of(declared: Element, role: str) -> list[str]:
    return [v.get("value") for v in declared.all("Value") if v.get("property", "valid") == role]


def _invalid(declared: Element, value: _Value) -> Condition:
    """A field with no valid values or intervals takes all that it does not list as invalid."""
    valid, invalid = values_of(declared, "valid"), values_of(declared, "invalid")
    allowed = [_member(value, declared, valid)] if valid else []
    for interval in declared.all("Interval"):
        closure = interval.get("closure")
        sides = {
            "leftMargin": Op.GE if closure.startswith("closed") else Op.GT,
            "rightMargin": Op.LE if closure.endswith("Closed") else Op.LT,
        }
        ends = (
            _comparison(value, op, constant(interval, interval.get(side), value.data_type))
            for side, op in sides.items()
            if side in interval.attributes
        )
        allowed.append(And(tuple(ends)))
    faults: list[Condition] = [_member(value, declared, invalid)] if invalid else []
    faults += [Not(Or(tuple(allowed)))] if allowed else []
    return Or(tuple(faults)) if faults else False


def _member(value: _Value, node: Element, texts: list[str]) -> Condition:
    values = tuple(constant(node, text, value.data_type) for text in texts)
    if value.is_single or not values:
        return Or(tuple(_comparison(value, Op.EQ, own) for own in values))
    return Member(value.formula, values)


def _comparison(value: _Value, op: Op, cut: Constant) -> Condition:
    """Where a number is rounded to 32 bits first, the cut moves instead."""
    if not (value.is_single and isinstance(cut, float) and math.isfinite(cut)):
        return Comparison(value.formula, op, cut)
    if op in (Op.EQ, Op.NE):
        is_equal = And((_comparison(value, Op.GE, cut), _comparison(value, Op.LE, cut)))
        return is_equal if op is Op.EQ else Not(is_equal)
    limit = math.nextafter(cut, -math.inf) if op in (Op.LT, Op.GE) else cut
    last = before_float32(np.array([limit])).item()
    return Comparison(value.formula, Op.LE if op in (Op.LT, Op.LE) else Op.GT, last)
