"""Validate the lines that may follow the result, from `scorecard` to `about`."""

import math
from dataclasses import replace

from rulekit.errors import suggestion
from rulekit.language import claims
from rulekit.language.about import Datum, read_about
from rulekit.language.block import Block
from rulekit.language.bodies import BodyReader
from rulekit.language.claims import Baseline, Requirement, Scale, ValueRequirement
from rulekit.language.limits import MAX_ABOUT_DEPTH
from rulekit.language.program import Input, Program
from rulekit.language.rules import Yields
from rulekit.language.scales import actual_scale
from rulekit.language.scope import number_as_written, read_finite, read_name, read_value, read_word
from rulekit.language.syntax import Fault, Syntax, is_name, symbol_of
from rulekit.language.values import Kind


def annotated(program: Program, nodes: list[Syntax], reader: BodyReader) -> Program:
    made: list[claims.Claim] = []
    reasons: dict[str, claims.ReasonText] = {}
    # Reasons come last, because their baselines need the scorecard.
    for node in sorted(nodes, key=lambda node: node.data == "reason"):
        comments = reader.comments_of(node)
        with reader.noting_faults():
            if node.data == "monotone":
                made.append(_read_monotone(node, program, reader))
            elif node.data == "require":
                made.append(replace(read_requirement(node.children[1], reader), comments=comments))
            elif node.data == "reason":
                reason = _read_reason(node, program, reader)
                if reasons.setdefault(reason.name, reason) is not reason:
                    raise Fault(node, f"{node.children[1]} has two reason lines; remove one")
            elif node is not next(other for other in nodes if other.data == node.data):
                what = "about section" if node.data == "about" else f"{node.data} line"
                raise Fault(node, f"a rule file has one {what}; remove one")
            elif node.data == "about":
                provenance, profile, facts = read_about(_read_facts(node, reader, 0))
                program = replace(program, provenance=provenance, profile=profile, facts=facts)
                program = replace(program, about_comments=comments)
            elif node.data == "scorecard" and program.output.n_classes != 1:
                program = replace(program, scorecard=_read_scorecard(node, program, reader))
            elif program.output.n_classes != 2:
                raise Fault(node, f"a {node.data} line needs an output of two classes; remove it")
            elif node.data == "cutoff":
                program = replace(program, cutoff=_read_cutoff(node, reader))
            elif 0 < (rate := read_finite(node.children[1], "an event rate")) < 1:
                program = replace(program, calibration=claims.Calibration(rate, comments))
            else:
                raise Fault(node.children[1], "an event rate is between 0 and 1, such as 0.033")
    return replace(program, claims=tuple(made), reasons=tuple(reasons.values()))


def read_requirement(node: Syntax, reader: BodyReader) -> Requirement | ValueRequirement:
    _, condition, ending = node.children
    if symbol_of(ending) == "condition":
        return ValueRequirement(reader.condition(condition), reader.condition(ending))
    return Requirement(reader.condition(condition), reader.label(ending))


def _read_scorecard(node: Syntax, program: Program, reader: BodyReader) -> claims.Scorecard:
    token = node.children[1]
    if (total := reader.defined_name(token)) not in reader.steps or total not in program.named:
        raise Fault(token, f"{token} is an input; name the sum of the points, which a let defines")
    if total in program.value_names:
        raise Fault(token, f"{token} is not a sum of points from which the result is worked out")
    parts = _read_parts(node, [*Scale._fields, "baseline"])
    baseline = Baseline(read_word(parts.pop("baseline", "average"), "baseline", list(Baseline)))
    scale = _read_scale(node, parts, program, total) if parts else None
    return claims.Scorecard(total, scale, baseline, reader.comments_of(node))


def _read_scale(node: Syntax, parts: dict[str, Syntax], program: Program, total: str) -> Scale:
    if len(parts) < len(Scale._fields):
        raise Fault(node, "a scale has three parts, as in: base_points 600 base_odds 50 pdo 20")
    scale = Scale(*(read_finite(parts[word], word) for word in Scale._fields))
    if min(scale.base_odds, scale.pdo) <= 0:
        raise Fault(node, "base_odds and pdo must be above zero")
    found = "does not fall with the points in that way"
    if actual := actual_scale(program, total, scale.offset):
        if actual.agrees_with(scale):
            return scale
        points = actual.offset + actual.pdo * math.log2(scale.base_odds)
        found = f"has base_points {points:.6g} and pdo {actual.pdo:g} at those odds"
    raise Fault(node, f"the file's probability {found}; make the two agree, or leave the scale out")


def _read_cutoff(node: Syntax, reader: BodyReader) -> claims.Cutoff:
    share = _read_parts(node, ["flag"]).get("flag")
    flag = None if share is None else read_finite(share, "flag", signed=False)
    if flag is not None and flag > 1:
        raise Fault(share, "flag is a share of the rows, such as 0.1")
    threshold = read_finite(node.children[1], "a cutoff", signed=False)
    return claims.Cutoff(threshold, flag, reader.comments_of(node))


def _read_parts(node: Syntax, words: list[str]) -> dict[str, Syntax]:
    """The pairs of a word and a value that end a line."""
    parts: dict[str, Syntax] = {}
    for word, value in zip(node.children[2::2], node.children[3::2]):
        if word in parts:
            raise Fault(word, f"this {node.data} has its {word} twice; remove one")
        parts[read_word(word, f"part of a {node.data}", words)] = value
    return parts


def _read_monotone(node: Syntax, program: Program, reader: BodyReader) -> claims.Monotone:
    _, name, direction = node.children
    subject = reader.subject(name)
    if not subject.takes_direction or not isinstance(program.named.get(subject.name), Input):
        kinds = "a number, date, boolean or ordered text input"
        raise Fault(name, f"{name} is not {kinds}, so it has no direction")
    if program.output.n_classes not in (0, 2):
        raise Fault(node, "a direction is that of the event's probability, which needs two classes")
    rising = read_word(direction, "direction", ["up", "down"]) == "up"
    return claims.Monotone(subject.name, rising, reader.comments_of(node))


def _read_reason(node: Syntax, program: Program, reader: BodyReader) -> claims.ReasonText:
    token = node.children[1]
    if (name := read_name(token)) not in reader.subjects and name not in reader.rule_names:
        near = suggestion(name, [*reader.subjects, *reader.rule_names]) or "; remove this line"
        raise Fault(token, f'no input, number or rule is named "{name}"{near}')
    if reader.before_result is not None and name not in reader.before_result:
        raise Fault(token, f"{token} comes after the result, so it is never a reason for it")
    parts = _read_parts(node, ["code", "wording", "baseline"])
    baseline = read_finite(parts.pop("baseline"), "a baseline") if "baseline" in parts else None
    texts = {word: str(read_value(text, Kind.TEXT, word)) for word, text in parts.items()}
    step, card = program.named.get(name), program.scorecard
    if baseline is not None and not (isinstance(step, Block) and step.yields is Yields.NUMBER):
        raise Fault(node, "a baseline is for a block of points; name one, or remove it")
    if baseline is not None and not (card and card.baseline.is_stated):
        raise Fault(node, "a baseline acts only where the scorecard line says: baseline below")
    comments = reader.comments_of(node)
    return claims.ReasonText(name, texts.get("code"), texts.get("wording"), comments, baseline)


def _read_facts(node: Syntax, reader: BodyReader, depth: int) -> dict[str, Datum]:
    found = {}
    for key, datum in (fact.children for fact in node.children[1:]):
        name = read_name(key) if is_name(key) else str(read_value(key, Kind.TEXT, "a key"))
        if name in found and reader.format >= 3:  # earlier formats take the last
            raise Fault(key, f"{key} is given twice; remove or rename one")
        found[name] = _read_datum(datum, reader, depth + 1)
    return found


def _read_datum(node: Syntax, reader: BodyReader, depth: int) -> Datum:
    if depth > MAX_ABOUT_DEPTH:
        raise Fault(node, f"the about section can nest at most {MAX_ABOUT_DEPTH} deep")
    match symbol_of(node):
        case "record":
            return _read_facts(node, reader, depth)
        case "series":
            return [_read_datum(item, reader, depth + 1) for item in node.children[1:]]
        case "MISSING":
            return None
        case "TRUE" | "FALSE":
            return node == "true"
        case "STRING" | "DATE":
            return read_value(node, Kind.TEXT, "a fact")
    number, digits = read_value(node, Kind.NUMBER, "a fact"), number_as_written(node)
    return int(digits) if digits.lstrip("-").isdecimal() else number
