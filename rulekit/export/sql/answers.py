"""The columns of the result: the prediction, each class's probability, and the rule."""

from rulekit.export.branches import SHORT_LIST
from rulekit.export.sql.fragments import Sql, case, filled, joined, made_of
from rulekit.export.sql.steps import Steps
from rulekit.language.block import Block
from rulekit.language.program import Predict


def answers(steps: Steps, proba: bool, explain: bool) -> list[Sql]:
    circuit, result = steps.circuit, steps.program.result
    steps.compute([*circuit.result, *(circuit.probabilities if proba else ())])
    if isinstance(result, Block):
        return _of_block(steps, result, proba, explain)
    if steps.program.output.classes is None:
        return _of_number(steps, result, explain)
    return _of_scores(steps, result, proba, explain)


def _labels(steps: Steps) -> list[str]:
    return list(map(steps.dialect.label, steps.program.output.classes or ()))


def _of_block(steps: Steps, block: Block, proba: bool, explain: bool) -> list[Sql]:
    labels, lookups = _labels(steps), steps.lookups
    if labels:
        texts = [labels[label] for label in block.labels.tolist()]
    else:
        texts = steps.numbers(block.values[:, 0])
    if not proba and not explain:
        return [steps.case(block, texts, by_value=True)]
    rule, is_short = steps.rule_number(block), block.n_outcomes <= SHORT_LIST
    number = lookups.listed if is_short else lookups.number
    label = lookups.listed if is_short else lookups.searched
    columns = [label(rule, texts) if labels else number(rule, texts)]
    if proba:
        columns += [number(rule, steps.numbers(p)) for p in block.probabilities(len(labels)).T]
    if explain and block.rule_names:
        columns.append(label(rule, list(map(steps.dialect.string, block.outcome_names))))
    elif explain:
        columns.append(filled(f"CAST({{0}} AS {steps.dialect.text_type})", rule))
    return columns


def _of_number(steps: Steps, line: Predict, explain: bool) -> list[Sql]:
    arithmetic = steps.arithmetic
    value = arithmetic.checked(steps.values[steps.circuit.result[0]])
    if explain:
        value = steps.stages.shared(value, "v_prediction")
    fallback = arithmetic.constant(float(line.fallback))
    prediction = arithmetic.coalesce(value, fallback) if value.may_be_null else value
    return [prediction, _rule(steps, line, value)] if explain else [prediction]


def _of_scores(steps: Steps, line: Predict, proba: bool, explain: bool) -> list[Sql]:
    labels, stages = _labels(steps), steps.stages
    scores = [steps.values[node] for node in steps.circuit.result]
    best = steps.arithmetic.highest(scores)._replace(may_be_null=any(s.may_be_null for s in scores))
    if proba or explain or len(labels) > 2:
        best = stages.shared(best, "v_best")
    # A missing score leaves `best` NULL, which falls to ELSE.
    whens = [f"WHEN {c} THEN {label}" for c, label in enumerate(labels) if c != line.fallback]
    fallback = labels[int(line.fallback)]
    columns = [made_of(case(whens, fallback, best.text), best) if whens else Sql(fallback)]
    if proba:
        columns += _probabilities(steps, line, best)
    return [*columns, _rule(steps, line, best)] if explain else columns


def _probabilities(steps: Steps, line: Predict, best: Sql) -> list[Sql]:
    arithmetic = steps.arithmetic
    label = filled(f"COALESCE({{0}}, {int(line.fallback)})", best)
    classes = range(steps.program.output.n_classes)
    certain = [
        filled(f"CASE WHEN {{0}} = {c} THEN {arithmetic.one} ELSE {arithmetic.zero} END", label)
        for c in classes
    ]
    if line.probabilities is None:
        return certain
    shares = [arithmetic.ready(steps.values[node], "v_p") for node in steps.circuit.probabilities]
    doubtful = [part for part in (best, *shares) if part.may_be_null]
    if not doubtful:
        return shares
    present = joined([f"{part.text} IS NOT NULL" for part in doubtful], " AND ")
    flag = made_of(f"CASE WHEN {present} THEN 1 ELSE 0 END", *doubtful)
    usable = steps.stages.shared(flag, "v_usable")
    template = "CASE WHEN {0} = 1 THEN {1} ELSE {2} END"
    return [filled(template, usable, share, sure) for share, sure in zip(shares, certain)]


def _rule(steps: Steps, line: Predict, value: Sql) -> Sql:
    decided, fell_back = (Sql(steps.dialect.string(name)) for name in line.outcome_names)
    return filled("CASE WHEN {0} IS NULL THEN {1} ELSE {2} END", value, fell_back, decided)
