"""Check a whole file, and build its Program from the steps and the result."""

import math
from dataclasses import replace

from rulekit.language.annotations import annotated
from rulekit.language.arithmetic import read_expression, read_number, read_scores
from rulekit.language.block import Block
from rulekit.language.bodies import NO_MISSING_RESULT, BodyReader
from rulekit.language.declarations import declare_input, declare_output
from rulekit.language.expressions import is_scores
from rulekit.language.formats import FORMAT_VERSION
from rulekit.language.program import ABSTAIN, Abstention, Input, Let, Predict, Program, Step
from rulekit.language.rules import Yields
from rulekit.language.scope import read_finite, read_name, read_word
from rulekit.language.syntax import ANNOTATIONS, Fault, Syntax, comments_in, symbol_of, syntax_tree
from rulekit.language.upgrade import upgraded
from rulekit.language.values import Kind


def validate(text: str, reader: BodyReader) -> Program | None:
    """The program, or None with the problems in `reader`. A fault that ends all is raised."""
    tree = syntax_tree(text)
    reader.comments, footer = comments_in(text, tree)
    first, version, *items = tree.children
    reader.format = int(version)

    def nodes(*symbols: str) -> list[Syntax]:
        return [item for item in items if item.data in symbols]

    for node in nodes("input"):
        with reader.noting_faults():
            declare_input(node, reader)
    if len(outputs := nodes("output")) != 1:
        place = outputs[1] if outputs else first
        raise Fault(place, 'a rule file has one output line, such as: output risk: {"good", "bad"}')
    declare_output(outputs[0], reader)
    if reader.problems:
        return None  # every use of a broken declaration would be reported too
    inputs = tuple(reader.subjects.values())
    all_steps = nodes("let", "block", "examples", "predict")
    at = _find_result(all_steps, items[-1])
    steps = tuple(filter(None, (_read_step(node, reader) for node in all_steps[:at])))
    result = _read_result(all_steps[at], reader)
    abstentions = tuple(_read_abstention(node, reader) for node in nodes("abstain"))
    if all_steps[at + 1 :]:
        reader.pass_result()
    later = tuple(filter(None, (_read_later_step(node, reader) for node in all_steps[at + 1 :])))
    if result is None or reader.problems:
        return None
    header = reader.comments_of(tree)
    program = Program(inputs, reader.output, result, steps, header, footer, abstentions)
    program = annotated(replace(program, later_steps=later), nodes(*ANNOTATIONS), reader)
    if reader.problems:
        return None
    return upgraded(program) if reader.format < FORMAT_VERSION else program


def _find_result(nodes: list[Syntax], end: Syntax) -> int:
    found = [n for n, node in enumerate(nodes) if node.data == "predict" or not node.children[1]]
    if not found:
        choices = '"rules { ... }" without a name, or a predict line'
        raise Fault(end, f"the file needs its result: {choices}")
    if len(found) > 1:
        problem = f"the file has its result on line {nodes[found[0]].children[0].line}"
        raise Fault(nodes[found[1]], f"{problem}; name this block, as in: rules decision: text")
    return found[0]


def _read_abstention(node: Syntax, reader: BodyReader) -> Abstention:
    if ABSTAIN in reader.rule_names:
        raise Fault(node, f"rows with no answer are reported as {ABSTAIN}; rename that rule")
    return Abstention(reader.condition(node.children[2]), reader.comments_of(node))


def _read_later_step(node: Syntax, reader: BodyReader) -> Let | Block | None:
    gives_labels = node.data == "block" and node.children[2] is None and reader.classes
    if node.data != "examples" and not gives_labels:
        step = _read_step(node, reader)
        if isinstance(step, Block) and step.counts.shape[1]:
            raise Fault(node, "a block after the result has no counts; remove them")
        if read_name(node.children[1]) not in reader.score_steps:
            return step if isinstance(step, Let | Block) else None
    problem = "a step after the result is a let or a block that gives one number or text"
    raise Fault(node, f"{problem}, as in: rules decision: text; move any other step up")


def _read_step(node: Syntax, reader: BodyReader) -> Step | None:
    _, token, given, *_ = node.children
    name = reader.new_name(token)
    step: Step | None
    if node.data == "let":
        step = Let(name, read_expression(given, reader), reader.comments_of(node))
        has_scores = is_scores(step.expression, reader.score_steps)
    else:
        yields = _read_yields(given, reader)
        has_scores = yields in (Yields.LABEL, Yields.SCORES)
        if node.data == "examples" and yields is Yields.TEXT:
            raise Fault(given, "only a block of rules can give text")
        is_block = node.data == "block"
        step = _read_block(node, yields, reader) if is_block else reader.examples(node, yields)
        if step is None and yields is Yields.TEXT:
            reader.declare(Input(name, Kind.TEXT))  # its words are not known
            return None
    reader.declare_step(name, step.words if isinstance(step, Block) else ())
    if has_scores:
        reader.score_steps.add(name)
    return step


def _read_block(node: Syntax, yields: Yields, reader: BodyReader) -> Block | None:
    _, token, _, clause, body = node.children
    if clause and yields is not Yields.LABEL:
        raise Fault(clause, "only a block of labels has probabilities; remove this")
    if clause and clause.data == "score" and token:
        raise Fault(clause, "only the last block can take its probabilities from elsewhere")
    score = _read_score(clause.children[1], reader) if clause and clause.data == "score" else None
    prior, odds = _read_prior_and_odds(clause, reader) if clause and score is None else ((), ())
    if (block := reader.body(body, yields)) is None:
        return None
    most = sum(prior) + float(block.counts.sum(axis=1).max()) if clause else 0
    if math.isinf(most * max(odds, default=1)):
        raise Fault(clause, "the prior and the counts add up to more than a double can hold")
    if block.policy_end and (token or yields is not Yields.LABEL):
        raise Fault(body, "only the last block can have policy rules, and it must give labels")
    if block.has_gaps and not token:
        raise Fault(body, NO_MISSING_RESULT)
    block = replace(block, name=token and read_name(token), comments=reader.comments_of(node))
    return replace(block, prior=prior if any(prior) else (), odds=odds, score=score)


def _read_prior_and_odds(clause: Syntax, reader: BodyReader) -> tuple[tuple[float, ...], ...]:
    """Each has a number for each class. Odds of one number are those of the event."""
    found: dict[str, tuple[float, ...]] = {}
    for token, given in zip(clause.children[1::2], clause.children[2::2]):
        if (word := read_word(token, "word", ["prior", "odds", "probabilities"])) in found:
            raise Fault(token, f"this block has its {word} twice; remove one")
        if symbol_of(given) == "counts":
            found[word] = reader.counts(given, Yields.LABEL)
        elif word == "odds" and (event := reader.output.event) is not None:
            found[word] = (1.0, read_finite(given, "odds"))[:: 1 if event else -1]
        else:
            example = f"{word} [{next(iter(reader.classes))}: {given}, ...]"
            raise Fault(given, f"give each class its number, as in {example}")
        if word == "odds" and not 1e-30 <= min(found[word]) <= max(found[word]) <= 1e30:
            raise Fault(given, "odds are from 1e-30 to 1e30, for every class")
    return found.get("prior", ()), found.get("odds", ())


def _read_score(token: Syntax, reader: BodyReader) -> str:
    if (name := reader.defined_name(token)) in reader.words:
        raise Fault(token, f"{token} is text; a probability is a number")
    if name not in reader.steps:
        raise Fault(token, f"{token} is an input; name the probability first: let risk = {token}")
    if name not in reader.score_steps and reader.output.event is None:
        remedy = f"on an output of two classes, write event {next(reversed(reader.classes))}"
        raise Fault(token, f"{token} is one number, so say whose probability it is: {remedy}")
    return name


def _read_yields(word: Syntax, reader: BodyReader) -> Yields:
    if word is None:
        return Yields.LABEL if reader.classes else Yields.NUMBER
    choices = ["number", "text", *(["scores"] if reader.classes else [])]
    return Yields(read_word(word, "kind of outcome", choices))


def _read_result(node: Syntax, reader: BodyReader) -> Block | Predict | None:
    if node.data == "block":
        if word := node.children[2]:
            raise Fault(word, "the last block gives the output; remove this, or name the block")
        return _read_block(node, _read_yields(None, reader), reader)
    (_, scores, shares, fallback), comments = node.children, reader.comments_of(node)
    if reader.classes:
        probabilities = shares and read_scores(shares, reader)
        return Predict(read_scores(scores, reader), probabilities, reader.label(fallback), comments)
    if shares:
        raise Fault(shares, "an output that is a number has no probabilities; remove them")
    return Predict(read_number(scores, reader), None, read_finite(fallback, "else"), comments)
