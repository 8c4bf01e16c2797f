"""Import DMN 1.1 to 1.5: decision tables, and the expressions that join them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

from rulekit.errors import UnsupportedError
from rulekit.importers.rules import feel
from rulekit.importers.rules.building import Builder, classes_of, placed, without_dates
from rulekit.importers.rules.dmn_export import restored
from rulekit.importers.rules.feel import Invocable, Structure, Term
from rulekit.importers.rules.formulas import And, Condition, Field, Formula, Named
from rulekit.importers.rules.hit_policies import (
    InputClause,
    OutputClause,
    TableRule,
    outputs_of,
    outside,
)
from rulekit.importers.rules.markup import Element, read_xml, text_of
from rulekit.importers.rules.source import RuleSource
from rulekit.language.program import Input, Program
from rulekit.language.rules import Comments
from rulekit.language.values import Kind
from rulekit.progress import log
from rulekit.wording import quoted

_WHOLE = ("integer", "long", "int")
_KINDS = {"string": Kind.TEXT, "boolean": Kind.BOOLEAN, "date": Kind.DATE}
_KINDS |= dict.fromkeys(("number", "double", "decimal", *_WHOLE), Kind.NUMBER)
_LOGIC = """
    decisionTable literalExpression context invocation conditional functionDefinition
    encapsulatedLogic list relation filter for some every
"""


def read(source: RuleSource) -> tuple[Program, None]:
    document = read_xml(source.path)
    if document.tag != "definitions" or document.first("decision") is None:
        raise document.refusal("this is not a DMN document with a decision")
    if record := (document.first("extensionElements") or document).first("rules"):
        return source.restored(restored(document, record)), None
    return source.settled(_Model(document).program(source)), None


def _name_of(node: Element) -> str:
    name = (node.first("variable") or node).get("name") or node.get("name") or node.get("id")
    return " ".join(name.split())


def _given(term: Term) -> Callable[[], Term]:
    return lambda: term


class _Model:
    def __init__(self, document: Element) -> None:
        self.document = document
        self.by_id = {node.get("id"): node for node in document.children}
        self.types = {node.get("name"): node for node in document.all("itemDefinition")}
        self.fields: dict[str, Input | None] = {}  # those that are used
        self.possible: dict[Formula, Condition] = {}
        self.values: dict[Element, Term] = {}
        self.open: list[Element] = []
        data = {_name_of(node): node.first("variable") for node in document.all("inputData")}
        self.inputs = {
            key: cache(partial(self._input, key, own)) for key, own in data.items() if own
        }

    def program(self, source: RuleSource) -> Program:
        decisions = list(self.document.all("decision"))
        needed = {own for node in decisions for own in self._required(node)}
        chosen = [node for node in decisions if source.target == _name_of(node)]
        last = chosen or [node for node in decisions if node not in needed] or decisions
        try:
            found = [own for node in last for own in _parts(self._value(node))]
        except UnsupportedError as error:
            hint = ". --target imports one decision, with those that it needs" * bool(last[1:])
            raise UnsupportedError(f"{error}{hint}") from None
        outputs = self._shortly_named(found)
        if not outputs:
            raise last[0].refusal(f"{quoted(_name_of(last[0]))} gives no value")
        if not chosen:
            outputs = source.with_target_first(outputs, list(map(_name_of, decisions)))
        outputs = without_dates(outputs)
        declared = {name: item for name, item in self.fields.items() if item}
        header, refused = Comments((" Imported from DMN.",)), map(outside, self.possible.values())
        builder = Builder(self.fields, declared, source.kinds(self.fields))
        program = builder.program(outputs, classes_of(outputs[0]), header, refused)
        if last[1:] and program.abstentions:
            log.warning(
                f"{quoted(outputs[0].name)} is the output, and where it has no answer the other "
                "decisions have none either; --target imports one decision alone"
            )
        return program

    def _shortly_named(self, outputs: list[Named]) -> list[Named]:
        """`Approval.Rate` is `Rate`, unless something else is."""
        short = [own.name.rpartition(".")[2] for own in outputs]
        taken = [*short, *self.fields, *map(_name_of, self.values)]
        return [
            replace(own, name=name) if taken.count(name) == 1 and name != own.name else own
            for own, name in zip(outputs, short)
        ]

    # Types

    def _definitions(self, node: Element | None) -> list[Element]:
        """The node, and the item definitions that its type leads through."""
        chain: list[Element] = []
        while node is not None and node not in chain:
            chain.append(node)
            node = self.types.get(_type_name(node))
        return chain

    def _components(self, node: Element | None) -> dict[str, Element]:
        parts = (part for own in self._definitions(node) for part in own.all("itemComponent"))
        return {_name_of(part): part for part in parts}

    def _allowed(self, node: Element | None) -> list[str]:
        tags = ("outputValues", "allowedValues", "typeConstraint")
        found = (text_of(part) for own in self._definitions(node) for part in own.all(*tags))
        return list(filter(None, found))

    def _input(self, name: str, node: Element | None) -> Term:
        chain = self._definitions(node)
        if any(own.get("isCollection") == "true" for own in chain):
            raise UnsupportedError(f"{quoted(name)} is a list, and an input holds one value")
        if parts := self._components(node):
            return {key: partial(self._input, f"{name}.{key}", part) for key, part in parts.items()}
        type_name = _type_name(chain[-1]) if chain else ""
        if type_name not in (*_KINDS, "", "Any"):
            raise UnsupportedError(
                f"{quoted(name)} is of the type {type_name}; an input is a number, a string, a "
                "boolean or a date"
            )
        kind, field = _KINDS.get(type_name), Field(name, type_name in _WHOLE)
        self.fields[name] = self.fields.get(name) or (Input(name, kind) if kind else None)
        if allowed := self._allowed(node):
            self.possible[field] = And(tuple(feel.unary_tests(own, field, {}) for own in allowed))
        return field

    # Decisions

    def _required(self, node: Element) -> Iterator[Element]:
        for need in node.all("informationRequirement", "knowledgeRequirement"):
            for link in need.all("requiredDecision", "requiredKnowledge", "requiredInput"):
                space, _, key = link.get("href").rpartition("#")
                if space not in ("", self.document.get("namespace")) or key not in self.by_id:
                    raise link.refusal(
                        f"{quoted(link.get('href'))} is not in this file, and no other is ever "
                        "read; copy it into this one"
                    )
                if link.tag != "requiredInput":
                    yield self.by_id[key]

    def _value(self, node: Element) -> Term:
        if node not in self.values:
            name = _name_of(node)
            with placed(place := f"{node.place}, {quoted(name)}"):
                if node in self.open:
                    raise UnsupportedError("it depends on itself")
                self.open.append(node)
                found = self._logic(node, self._scope(node), name, node.first("variable"))
                self.values[node] = _named(name, found, place)
                self.open.pop()
        return self.values[node]

    def _scope(self, node: Element) -> Structure:
        scope: dict[str, Callable[[], Term]] = {}
        for other in self._required(node):
            value = partial(self._value, other)
            # Without variables, tools call a result by its decision's id or its output's name.
            outputs = list((other.first("decisionTable") or other).all("output"))
            for name in map(_name_of, outputs):
                scope[name] = partial(_part, value, name) if outputs[1:] else value
            scope[other.get("id")] = value
        scope |= self.inputs
        return scope | {_name_of(own): partial(self._value, own) for own in self._required(node)}

    def _logic(self, holder: Element, scope: Structure, name: str, typed: Element | None) -> Term:
        if (node := holder.first(*_LOGIC.split())) is None:
            raise UnsupportedError("it has no table and no expression")
        match node.tag:
            case "literalExpression":
                return self._literal(node, scope)
            case "decisionTable":
                return self._table(node, scope, name, typed)
            case "context":
                return self._context(node, scope, name, typed)
            case "conditional":
                parts = (node.one(tag) for tag in ("if", "then", "else"))
                return feel.conditional(*(self._logic(own, scope, name, typed) for own in parts))
            case "invocation":
                function = self._literal(node.one("literalExpression"), scope)
                if isinstance(function, Invocable):
                    bound = ((_name_of(own.one("parameter")), own) for own in node.all("binding"))
                    given = {k: self._logic(b, scope, k, None) for k, b in bound if b.children[1:]}
                    return function.body(given)
            case "encapsulatedLogic" | "functionDefinition" if node.get("kind", "FEEL") == "FEEL":
                names = tuple(map(_name_of, node.all("formalParameter")))

                def body(given: Mapping[str, Term]) -> Term:
                    inner = {key: _given(given.get(key)) for key in names}
                    return self._logic(node, {**scope, **inner}, name, None)

                return Invocable(names, body)
        raise UnsupportedError(f"rules have nothing like its <{node.tag}> at {node.place}")

    def _context(self, node: Element, scope: Structure, name: str, typed: Element | None) -> Term:
        entries: dict[str, Callable[[], Term]] = {}
        for entry in node.all("contextEntry"):
            if (variable := entry.first("variable")) is None:
                return self._logic(entry, {**scope, **entries}, name, typed)
            key = _name_of(entry)
            with placed(place := f"{entry.place}, {quoted(key)} of {quoted(name)}"):
                found = self._logic(entry, {**scope, **entries}, key, variable)
                entries[key] = _given(_named(f"{name}.{key}", found, place))
        return entries

    def _feel(self, node: Element | None) -> str:
        language = self.document.get("expressionLanguage")
        language = node.get("expressionLanguage", language) if node else language
        if language and "feel" not in language.lower():
            raise UnsupportedError(f"it is written in {language}, and only FEEL is read")
        return text_of(node)

    def _literal(self, node: Element, scope: Structure) -> Term:
        """In a file that declares no inputs, each name that is not known is one."""
        text = self._feel(node) or node.get("inputVariable")

        def undeclared(name: str) -> Term:
            is_typed = name == text and node.tag == "inputExpression"
            return self._input(name, node if is_typed else None)

        return feel.expression(text, scope, None if self.inputs else undeclared)

    def _column(self, clause: Element, scope: Structure, name: str) -> InputClause:
        with placed(f"{clause.place}, an input of {quoted(name)}"):
            written = clause.one("inputExpression")
            subject = feel.formula_of(self._literal(written, scope))
            allowed = feel.unary_tests(text_of(clause.first("inputValues")), subject, scope)
        title = subject.name if isinstance(subject, Field) else text_of(written)
        return InputClause(title, subject, allowed, self.possible.get(subject, True))

    def _table(self, node: Element, scope: Structure, name: str, typed: Element | None) -> Term:
        inputs = [self._column(clause, scope, name) for clause in node.all("input")]
        if not self.inputs:
            scope = {**{key: _given(Field(key)) for key in self.fields}, **scope}

        def value(entry: Element | None) -> Formula:
            return feel.choice_of(feel.expression(self._feel(entry) or "null", scope))

        policy = node.get("hitPolicy", "UNIQUE")
        policy = node.get("aggregation", policy) if policy == "COLLECT" else policy
        clauses, outputs = list(node.all("output")) or [node.one("output")], []
        for clause in clauses:
            own = self._components(typed).get(_name_of(clause)) if clauses[1:] else typed
            lists = self._allowed(clause) + self._allowed(own) if policy == "PRIORITY" else []
            order = feel.constants(lists[0]) if lists else []
            default = value(clause.first("defaultOutputEntry"))
            outputs.append(OutputClause(_name_of(clause) if clauses[1:] else name, default, order))
        rules = []
        for number, rule in enumerate(node.all("rule"), 1):
            with placed(place := f"{rule.place}, rule {number} of {quoted(name)}"):
                cells, results = list(rule.all("inputEntry")), list(rule.all("outputEntry"))
                if (len(cells), len(results)) != (len(inputs), len(outputs)):
                    raise UnsupportedError("it has not one entry for each column of its table")
                texts = zip(map(self._feel, cells), inputs)
                entries = tuple(feel.unary_tests(text, own.subject, scope) for text, own in texts)
                values = tuple(map(value, results))
                rules.append(TableRule(place, entries, values, _comments_of(rule)))
        formulas = outputs_of(policy, inputs, outputs, rules)
        if outputs[1:]:
            return {output.name: _given(own) for output, own in zip(outputs, formulas)}
        return formulas[0]


def _comments_of(rule: Element) -> Comments:
    notes = [own.text for own in rule.all("description")]
    words = " ".join([*notes, *map(text_of, rule.all("annotationEntry"))]).split()
    return Comments(beside=" ".join(["", *words]) or None)


def _type_name(node: Element) -> str:
    inner = node.first("typeRef")
    return (inner.text if inner else node.get("typeRef")).rpartition(":")[2].rpartition("}")[2]


def _named(name: str, term: Term, place: str) -> Term:
    if isinstance(term, Mapping):
        return {key: _given(_named(f"{name}.{key}", part(), place)) for key, part in term.items()}
    if (isinstance(term, Named) and term.name == name) or isinstance(term, Invocable):
        return term
    return Named(name, feel.choice_of(term), place)


def _part(structure: Callable[[], Term], name: str) -> Term:
    found = structure()
    return found[name]() if isinstance(found, Mapping) else found


def _parts(term: Term) -> Iterator[Named]:
    if isinstance(term, Mapping):
        for part in term.values():
            yield from _parts(part())
    elif isinstance(term, Named):
        yield term
