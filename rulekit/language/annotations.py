"""Validate the lines that may follow the result, from `scorecard` to `about`."""

import math
from dataclasses import replace

from lark import Tree

from rulekit.errors import suggestion
from rulekit.language.about import Datum, read_about
from rulekit.language.block import Block
from rulekit.language.bodies import read_condition
from rulekit.language.claims import (
    Baseline,
    Calibration,
    Claim,
    Cutoff,
    Monotone,
    ReasonText,
    Requirement,
    Scale,
    Scorecard,
    ValueRequirement,
)
from rulekit.language.limits import MAX_ABOUT_DEPTH
from rulekit.language.program import Input, Program
from rulekit.language.rules import Yields
from rulekit.language.scales import actual_scale
from rulekit.language.scope import Scope, is_name, read_finite, read_name, read_value, read_word
from rulekit.language.syntax import Fault, Syntax, first_token
from rulekit.language.values import Kind

ANNOTATIONS = ("scorecard", "cutoff", "calibrated", "monotone", "require", "reason", "about")


def annotated(program: Program, nodes: list[Syntax], scope: Scope) -> Program:
    claims: list[Claim] = []
    reasons: dict[str, ReasonText] = {}
    for node in nodes:
        with scope.noting_faults():
            if node.data == "monotone":
                claims.append(_read_monotone(node, program, scope))
            elif node.data == "require":
                claim = read_requirement(node.children[1], scope)
                claims.append(replace(claim, comments=scope.comments.of(node)))
            elif node.data == "reason":
                reason = _read_reason(node, scope)
                if reasons.setdefault(reason.name, reason) is not reason:
                    raise Fault(node, f"{node.children[1]} has two reason lines; remove one")
            elif node is not next(other for other in nodes if other.data == node.data):
                what = "about section" if node.data == "about" else f"{node.data} line"
                raise Fault(node, f"a rule file has one {what}; remove one")
            elif node.data == "about":
                provenance, profile, facts = read_about(_read_facts(node.children[1:], 0))
                program = replace(program, provenance=provenance, profile=profile, facts=facts)
                program = replace(program, about_comments=scope.comments.of(node))
            elif node.data == "scorecard" and program.output.n_classes != 1:
                program = replace(program, scorecard=_read_scorecard(node, program, scope))
            elif program.output.n_classes != 2:
                raise Fault(node, f"a {node.data} line needs an output of two classes; remove it")
            elif node.data == "calibrated":
                program = replace(program, calibration=_read_calibration(node, scope))
            else:
                program = replace(program, cutoff=_read_cutoff(node, scope))
    for node in (node for node in nodes if node.data == "reason"):
        with scope.noting_faults():
            _check_baseline(node, program, reasons.get(read_name(node.children[1])))
    return replace(program, claims=tuple(claims), reasons=tuple(reasons.values()))


def _check_baseline(node: Syntax, program: Program, line: ReasonText | None) -> None:
    if line is None or line.baseline is None:
        return
    step, card = program.named.get(line.name), program.scorecard
    if not (isinstance(step, Block) and step.yields is Yields.NUMBER):
        raise Fault(node, "a baseline is for a block of points; name one, or remove it")
    if not (card and card.baseline.is_stated):
        raise Fault(node, "a baseline acts only where the scorecard line says: baseline below")


def read_requirement(node: Syntax, scope: Scope) -> Requirement | ValueRequirement:
    _, condition, ending = node.children
    tests = read_condition(condition, scope)
    if isinstance(ending, Tree) and ending.data == "condition":
        return ValueRequirement(tests, read_condition(ending, scope))
    return Requirement(tests, scope.label(ending))


def _read_scorecard(node: Syntax, program: Program, scope: Scope) -> Scorecard:
    token = node.children[1]
    scope.meaning(token)
    if (total := read_name(token)) not in scope.steps:
        raise Fault(token, f"{token} is an input; name the sum of the points, which a let defines")
    if total in program.value_names:
        raise Fault(token, f"{token} is not a sum of points from which the result is worked out")
    parts = _read_parts(node, [*Scale._fields, "baseline"])
    baseline = read_word(parts.pop("baseline", "average"), "baseline", list(Baseline))
    scale = _read_scale(node, parts) if parts else None
    actual = scale and actual_scale(program, total, scale.offset)
    if scale and not (actual and actual.agrees_with(scale)):
        found = "does not fall with the points in that way"
        if actual:
            points = actual.offset + actual.pdo * math.log2(scale.base_odds)
            found = f"has base_points {points:.6g} and pdo {actual.pdo:g} at those odds"
        raise Fault(
            node, f"the file's probability {found}; make the two agree, or leave the scale out"
        )
    return Scorecard(total, scale, Baseline(baseline), scope.comments.of(node))


def _read_scale(node: Syntax, parts: dict[str, Syntax]) -> Scale:
    if len(parts) < len(Scale._fields):
        raise Fault(node, "a scale has three parts, as in: base_points 600 base_odds 50 pdo 20")
    scale = Scale(*(read_finite(parts[word], word) for word in Scale._fields))
    if min(scale.base_odds, scale.pdo) <= 0:
        raise Fault(node, "base_odds and pdo must be above zero")
    return scale


def _read_cutoff(node: Syntax, scope: Scope) -> Cutoff:
    share = _read_parts(node, ["flag"]).get("flag")
    flag = None if share is None else read_finite(share, "flag", signed=False)
    if flag is not None and flag > 1:
        raise Fault(share, "flag is a share of the rows, such as 0.1")
    threshold = read_finite(node.children[1], "a cutoff", signed=False)
    return Cutoff(threshold, flag, scope.comments.of(node))


def _read_calibration(node: Syntax, scope: Scope) -> Calibration:
    if not 0 < (rate := read_finite(node.children[1], "an event rate")) < 1:
        raise Fault(node.children[1], "an event rate is between 0 and 1, such as 0.033")
    return Calibration(rate, scope.comments.of(node))


def _read_parts(node: Syntax, words: list[str]) -> dict[str, Syntax]:
    """The pairs of a word and a value that end a line."""
    parts: dict[str, Syntax] = {}
    for word, value in zip(node.children[2::2], node.children[3::2]):
        if word in parts:
            raise Fault(word, f"this {node.data} has its {word} twice; remove one")
        parts[read_word(word, f"part of a {node.data}", words)] = value
    return parts


def _read_monotone(node: Syntax, program: Program, scope: Scope) -> Monotone:
    _, name, direction = node.children
    subject = scope.subject(name)
    if not subject.takes_direction or not isinstance(program.named.get(subject.name), Input):
        kinds = "a number, date, boolean or ordered text input"
        raise Fault(name, f"{name} is not {kinds}, so it has no direction")
    if program.output.n_classes not in (0, 2):
        raise Fault(node, "a direction is that of the event's probability, which needs two classes")
    rising = read_word(direction, "direction", ["up", "down"]) == "up"
    return Monotone(subject.name, rising, scope.comments.of(node))


def _read_reason(node: Syntax, scope: Scope) -> ReasonText:
    token = node.children[1]
    name = read_name(token)
    if name not in scope.names and name not in scope.rule_names:
        near = suggestion(name, [*scope.names, *scope.rule_names]) or "; remove this line"
        raise Fault(token, f'no input, number or rule is named "{name}"{near}')
    if scope.before_result is not None and name not in scope.before_result:
        raise Fault(token, f"{token} comes after the result, so it is never a reason for it")
    parts = _read_parts(node, ["code", "wording", "baseline"])
    baseline = read_finite(parts.pop("baseline"), "a baseline") if "baseline" in parts else None
    texts = {word: str(read_value(text, Kind.TEXT, word)) for word, text in parts.items()}
    comments = scope.comments.of(node)
    return ReasonText(name, texts.get("code"), texts.get("wording"), comments, baseline)


def _read_facts(facts: list[Syntax], depth: int) -> dict[str, Datum]:
    found = {}
    for key, datum in (fact.children for fact in facts):
        name = read_name(key) if is_name(key) else str(read_value(key, Kind.TEXT, "a key"))
        found[name] = _read_datum(datum, depth + 1)
    return found


def _read_datum(node: Syntax, depth: int) -> Datum:
    if depth > MAX_ABOUT_DEPTH:
        raise Fault(node, f"the about section can nest at most {MAX_ABOUT_DEPTH} deep")
    if isinstance(node, Tree) and node.data == "record":
        return _read_facts(node.children[1:], depth)
    if isinstance(node, Tree) and node.data == "series":
        return [_read_datum(item, depth + 1) for item in node.children[1:]]
    match first_token(node).type:
        case "MISSING":
            return None
        case "TRUE" | "FALSE":
            return node == "true"
        case "STRING" | "DATE":
            return read_value(node, Kind.TEXT, "a fact")
    number = float(read_value(node, Kind.NUMBER, "a fact"))
    digits = "".join(map(str, node.children)) if isinstance(node, Tree) else str(node)
    return int(digits) if digits.lstrip("-").isdecimal() else number
