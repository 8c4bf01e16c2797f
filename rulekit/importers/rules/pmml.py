"""Import PMML's Scorecard, TreeModel and RuleSetModel."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from rulekit.importers.rules.building import Builder
from rulekit.importers.rules.formulas import (
    And,
    Arithmetic,
    Case,
    Comparison,
    Condition,
    Formula,
    IsMissing,
    IsTrue,
    Member,
    Named,
    Not,
    When,
    choices,
)
from rulekit.importers.rules.markup import Element, read_xml
from rulekit.importers.rules.pmml_fields import PREDICATES, Fields, constant, values_of
from rulekit.importers.rules.source import RuleSource
from rulekit.language.block import Block
from rulekit.language.claims import Baseline, ReasonText, Scorecard
from rulekit.language.program import Program
from rulekit.language.rules import Comments
from rulekit.language.values import Label
from rulekit.passes.blocks import OPPOSITE
from rulekit.wording import quoted

_NOT_MODELS = "Header MiningBuildTask DataDictionary TransformationDictionary Extension"
_MODELS = ("Scorecard", "TreeModel", "RuleSetModel")


def read(source: RuleSource) -> tuple[Program, None]:
    document = read_xml(source.path)
    models = [child for child in document.children if child.tag not in _NOT_MODELS.split()]
    if document.tag != "PMML" or len(models) != 1:
        raise document.refusal("this is not a PMML document with one model")
    if models[0].tag not in _MODELS:
        raise models[0].refusal(
            f"a {models[0].tag} cannot be imported, but only a {', a '.join(_MODELS)}; "
            "import the fitted model itself, if you have it"
        )
    return source.settled(_Model(document, models[0], source.target).program()), None


class _Model:
    def __init__(self, document: Element, model: Element, target: str | None) -> None:
        _refuse_later_changes(model)
        self.model, self.fields = model, Fields(document, model)
        self.builder = Builder(self.fields.inputs, self.fields.inputs, {})
        declared = self.fields.target
        self.name = target or (declared.get("name") if declared else "y")
        self.is_classifier = model.get("functionName") == "classification"
        self.label_type = declared.get("dataType") if declared else "string"
        listed = values_of(declared, "valid") if declared and self.is_classifier else []
        self.classes = [self._label(declared or model, text) for text in listed]
        for node in _descendants(model) if self.is_classifier else ():
            names = ["value"] if node.tag == "ScoreDistribution" else ["score", "defaultScore"]
            found = (self._label(node, node.get(name)) for name in names if name in node.attributes)
            self.classes += [label for label in found if label not in self.classes]

    def program(self) -> Program:
        model = self.model
        if model.tag == "Scorecard":
            return self._scorecard()
        if model.tag == "TreeModel":
            root = model.one("Node")
            case = Case((replace(self._node(root), condition=self._holds(root)),))
        else:
            case = self._rule_set(model.one("RuleSet"))
        refused: list[Condition] = []
        if None in choices(case):
            # The result keeps its counts, so another block says which rows it answers.
            why = Comments((" The original gives no answer where this is missing.",))
            refused.append(IsMissing(Named("answered", _answered(case), comments=why)))
        if (whole := _without_gaps(case)) is None:
            raise model.refusal("this model gives no answer for any row")
        return self._built(whole, refused)

    def _built(self, formula: Formula, refused: list[Condition]) -> Program:
        output = Named(self.name, formula, self.model.place)
        classes = self.classes if self.is_classifier else None
        header = Comments((f" Imported from a PMML {self.model.tag}.",))
        return self.builder.program([output], classes, header, [*self.fields.refused, *refused])

    def _label(self, node: Element, text: str) -> Label:
        is_number = self.label_type in ("float", "double")
        label = constant(node, text, "integer" if is_number else self.label_type)
        if not isinstance(label, str | int):
            raise node.refusal("the classes must be texts, whole numbers or booleans")
        return label

    def _holds(self, node: Element) -> Condition:
        return self.fields.predicate(node.one(*PREDICATES)).holds

    def _outcome(self, node: Element, attribute: str = "score") -> When:
        """What a node or a rule answers, with its counts."""
        score = node.attributes.get(attribute)
        if not self.is_classifier:
            rows = (_number(node, "recordCount"),) if "recordCount" in node.attributes else ()
            value = None if score is None else _number(node, attribute)
            return When(True, value, node.place, counts=rows)
        parts = {self._label(d, d.get("value")): d for d in node.all("ScoreDistribution")}
        counts = [_number(parts[c], "recordCount") if c in parts else 0.0 for c in self.classes]
        if parts and all("probability" in part.attributes for part in parts.values()):
            total = sum(counts) or 1.0
            stated = [_number(parts[c], "probability") if c in parts else 0.0 for c in self.classes]
            if not all(math.isclose(n / total, p, rel_tol=1e-13) for n, p in zip(counts, stated)):
                counts = [share * total for share in stated]
        label = None if score is None else self._label(node, score)
        if label is None and parts:
            label = max(parts, key=lambda own: counts[self.classes.index(own)])
        return When(True, label, node.place, counts=tuple(counts) if any(counts) else ())

    def _node(self, node: Element) -> When:
        children, own = list(node.all("Node")), self._outcome(node)
        if not children:
            return own
        strategy = self.model.get("missingValueStrategy", "none")
        if strategy not in ("none", "lastPrediction", "nullPrediction", "defaultChild"):
            raise self.model.refusal(f"the missingValueStrategy {strategy} cannot be imported")
        values = list(map(self._node, children))
        predicates = [self.fields.predicate(child.one(*PREDICATES)) for child in children]
        ids = {child.attributes.get("id"): n for n, child in enumerate(children)}
        default = ids.get(node.get("defaultChild")) if strategy == "defaultChild" else None
        nothing = When(True, None, node.place)
        if_unknown = own if strategy == "lastPrediction" else nothing
        branches: list[When] = []
        settled: list[Condition] = [False]  # the unknowns that an earlier branch has taken
        for n, (value, (holds, is_unknown)) in enumerate(zip(values, predicates)):
            is_opposite = n == 1 and _are_opposite(predicates[0].holds, holds)
            is_new = strategy != "none" and is_unknown not in settled
            # Taking the unknown with the true saves writing the default child twice.
            is_next = default == n + 1 and predicates[n + 1].is_unknown == is_unknown
            is_next |= default == n + 1 and predicates[n + 1].holds is True
            if is_new and default == n:
                holds = Not(IsTrue(Not(holds)))
            elif is_new and not is_next:
                taker = if_unknown if default is None else values[default]
                branches.append(replace(taker, condition=is_unknown))
            settled += [is_unknown] if is_new and not is_next else []
            if is_opposite and is_unknown in settled:
                holds = True
            branches.append(replace(value, condition=holds))
            if holds is True:
                return When(True, Case(tuple(branches)), node.place)
        is_last = self.model.get("noTrueChildStrategy") == "returnLastPrediction"
        return When(True, Case((*branches, own if is_last else nothing)), node.place)

    def _rule_set(self, rules: Element) -> Case:
        method = rules.one("RuleSelectionMethod")
        criterion, found = method.get("criterion"), list(self._rules(rules))
        if criterion == "weightedMax":
            found.sort(key=lambda pair: -_number(pair[0], "weight", "1"))
        elif criterion != "firstHit":
            raise method.refusal(f"the criterion {criterion} cannot be imported; use firstHit")
        branches = (
            replace(self._outcome(rule), condition=holds, name=rule.get("id") or None)
            for rule, holds in found
        )
        return Case((*branches, self._outcome(rules, "defaultScore")))

    def _rules(self, group: Element, *outer: Condition) -> Iterator[tuple[Element, Condition]]:
        for rule in group.all("SimpleRule", "CompoundRule"):
            if rule.tag == "SimpleRule":
                yield rule, And((*outer, self._holds(rule)))
            else:
                yield from self._rules(rule, *outer, self._holds(rule))

    def _scorecard(self) -> Program:
        model, items = self.model, list(self.model.one("Characteristics").all("Characteristic"))
        if self.is_classifier or not items:
            raise model.refusal("a Scorecard must be a regression, and have a Characteristic")
        has_reasons = model.get("useReasonCodes", "true") == "true"
        parts = [self._characteristic(item, n, has_reasons) for n, item in enumerate(items, 1)]
        base = _number(model, "initialScore", "0")
        terms: list[Formula] = [*parts] if parts[1:] and not base else [base, *parts]
        program = self._built(Arithmetic("+" * (len(terms) - 1), tuple(terms)), [])
        card = Scorecard(program.steps[-1].name or "")
        if not has_reasons:
            return replace(program, scorecard=card)
        is_above = model.get("reasonCodeAlgorithm") == "pointsAbove"
        blocks = {block.name: block for block in program.blocks}
        reasons: list[ReasonText] = []
        for item, part in zip(items, parts):
            reasons += _reasons(model, item, part, blocks[self.builder.names[part]])
        card = replace(card, baseline=Baseline.ABOVE if is_above else Baseline.BELOW)
        return replace(program, scorecard=card, reasons=tuple(reasons))

    def _characteristic(self, item: Element, number: int, has_reasons: bool) -> Named:
        name, bands = item.get("name") or f"characteristic_{number}", list(item.all("Attribute"))
        name += "_points" if name in self.fields.inputs else ""
        has_codes = has_reasons and any(band.get("reasonCode") for band in bands)
        branches: list[When] = []
        for band in bands:
            if complex_score := band.first("ComplexPartialScore"):
                raise complex_score.refusal("a ComplexPartialScore cannot be imported")
            title = f"{name}_{len(branches) + 1}" if has_codes else None
            points = _number(band, "partialScore")
            branches.append(When(self._holds(band), points, band.place, title))
        source = Comments((f" Characteristic {number}, from {item.place}",))
        return Named(name, Case(tuple(branches)), item.place, source)


def _reasons(model: Element, item: Element, part: Named, block: Block) -> Iterator[ReasonText]:
    """A characteristic's baseline, and its code or that of each band."""
    baseline = _number(item, "baselineScore", model.get("baselineScore"))
    code = item.get("reasonCode") or None
    yield ReasonText(block.name or "", None if block.rule_names else code, baseline=baseline)
    codes = [band.get("reasonCode") or code for band in item.all("Attribute")]
    for name in block.rule_names.values():
        number = name.removeprefix(f"{part.name}_").split("_")[0]  # a name may have gained a suffix
        yield ReasonText(name, codes[int(number) - 1])


def _number(node: Element, attribute: str, default: str = "") -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(node.get(attribute, default))):
            return number
    raise node.refusal(f"this {node.tag} needs a number as its {attribute}")


def _descendants(node: Element) -> Iterator[Element]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += [child for child in reversed(node.children) if child.tag != "Extension"]


def _refuse_later_changes(model: Element) -> None:
    if model.get("mathContext", "double") != "double":
        raise model.refusal("a model with the mathContext float cannot be imported")
    for node in (own for group in model.all("Targets", "Output") for own in group.children):
        changes = {"castInteger", "min", "max"}.intersection(node.attributes)
        scale = _number(node, "rescaleFactor", "1"), _number(node, "rescaleConstant", "0")
        if node.tag == "Target" and (changes or scale != (1, 0)):
            raise node.refusal("a Target that rescales, rounds or bounds cannot be imported")
        if node.get("feature") in ("transformedValue", "decision"):
            raise node.refusal(
                f"the output {quoted(node.get('name'))} is a {node.get('feature')}, which cannot "
                "be imported; delete it, and write it as a step after the result"
            )


def _are_opposite(one: Condition, other: Condition) -> bool:
    if isinstance(one, Comparison):
        return other == replace(one, op=OPPOSITE[one.op])
    return isinstance(one, Member | Not) and (Not(one) == other or Not(other) == one)


def _answered(formula: Formula) -> Formula:
    """1 where a case has a value, with only the branches that tell."""
    if not isinstance(formula, Case) or None not in choices(formula):
        return formula if formula is None else 1
    return Case(tuple(When(b.condition, _answered(b.value), b.place) for b in formula.branches))


def _without_gaps(formula: Formula) -> Formula:
    """A case that gives the same wherever it has a value, and has one everywhere."""
    if not isinstance(formula, Case):
        return formula
    branches = (replace(when, value=_without_gaps(when.value)) for when in formula.branches)
    kept = [when for when in branches if when.value is not None]
    return Case((*kept[:-1], replace(kept[-1], condition=True))) if kept else None
