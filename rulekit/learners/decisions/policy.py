"""Learn beneath a policy: its rules come first, and the learner sees the rows that they leave."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.language.block import Block
from rulekit.language.claims import Monotone, Requirement
from rulekit.language.printer import condition_text
from rulekit.language.program import Input, Program, reads
from rulekit.language.rules import Rule, Yields
from rulekit.language.spelling import label_text, name_text, value_text
from rulekit.language.values import Kind
from rulekit.learners.decisions.cutoff import break_even, by_threshold
from rulekit.progress import log
from rulekit.runtime.recount import recount
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column, Table, cleaned_column, ordered_as
from rulekit.table.training import Training
from rulekit.wording import listed, percent, quoted


def fit_under(policy: Program, fit: Callable[[Training], Program], training: Training) -> Program:
    """The policy's rules, less its `else`, and then what `fit` learns from the other rows."""
    block = policy.block
    if block is None or policy.output.classes is None:
        raise SettingError("a policy ends in a block of rules that give labels; this file does not")
    training = read_as(policy, training)
    classes = classes_in(policy, training)
    end = int(np.flatnonzero(block.depth == 0)[-1])
    rules = [
        rule._replace(
            outcome=None if rule.outcome is None else classes[rule.outcome],
            counts=(),
            is_policy=True,
        )
        for rule in block.rules[:end]
    ]
    n_outcomes = int(block.is_leaf[:end].sum())
    scores = Scorer(policy).score(training.table, rule=True)
    outcomes = np.asarray(scores.outcomes)
    left = np.flatnonzero((outcomes >= n_outcomes) & (outcomes < block.n_outcomes))
    if not len(left):
        raise SettingError("the policy decides every row, so nothing is left to learn from")
    labels, old = np.array([*classes, -1])[scores.predictions], training.goal.start
    rows = with_numbers(policy, training)
    goal = replace(
        training.goal,
        whole=rows,
        flag=_flags_left(training, labels, left),
        start=old and _beneath(policy, rules, old),
        max_moved=_moves_left(training, labels, left),
    )
    learned = fit(replace(rows.take(left), goal=goal))
    program = _joined(policy, rules, classes, learned, training)
    fresh = recount(program, training, but=voters(program))
    return (
        fresh.with_blocks(map(with_old_estimates, program.blocks, fresh.blocks)) if old else fresh
    )


def with_old_estimates(old: Block, new: Block) -> Block:
    """A rule that no row reaches keeps its counts as an estimate, rather than become certain."""
    if old.yields is not Yields.LABEL or old.score is not None or not old.counts.any():
        return new
    own_share = old.probabilities(old.counts.shape[1])[np.arange(old.n_outcomes), old.labels]
    kept = ~new.counts.any(axis=1) & (own_share < 1)
    approximate = new.approximate.union(np.flatnonzero(new.is_leaf)[kept].tolist())
    counts = np.where(kept[:, None], old.counts, new.counts)
    return replace(new, counts=counts, approximate=approximate)


def voters(program: Program) -> set[str | None]:
    """The named blocks whose counts are probabilities, which a recount would change."""
    return {block.name for block in program.blocks if block.name and block.yields is Yields.LABEL}


def policy_of(old: Program) -> Program | None:
    """The policy that a model holds above its learned rules, with its abstentions."""
    block, end = old.block, old.policy_end
    if block is None or not (end or old.abstentions):
        return None
    result = Block.of([*block.rules[:end], Rule((), 0)])
    policy = replace(old, result=replace(result, comments=block.comments))
    if block.score is None:
        return policy
    if block.score in policy.needed or (old.scorecard and old.scorecard.total in policy.needed):
        return None  # these rules cannot be run before the score is learned
    bands = old.needed_by([block.score]).intersection(b.name for b in old.blocks) - policy.needed
    steps = (step for step in old.steps if bands.isdisjoint(old.needed_by([step.name or ""])))
    return replace(policy, steps=tuple(steps))


def check_first_rule(old: Program) -> None:
    """Stop rather than move or relabel a rule that was added by hand above the learned ones."""
    block = old.direct_block
    if block is None or not block.counts.any():
        return
    rule = block.rules[block.policy_end]
    if rule.tests and rule.outcome is not None and not rule.counts:
        raise SettingError(
            f"the rule `if {condition_text(old, rule.tests)}` was added by hand, and could be "
            'moved or relabelled; write "policy" before it to keep it, or refit first to let it go'
        )


def with_policy_in_order(program: Program) -> Program:
    """Rank a policy rule on an input with a direction beyond the rules beneath it.

    A row that comes to meet `if late >= 3 then "bad"` must not get less risky, whatever few rows
    the rule has. Where its true counts would do that, it gets an estimate, marked `~`.
    """
    block, event = program.direct_block, program.event
    directed = {claim.subject for claim in program.claims if isinstance(claim, Monotone)}
    if not directed or block is None or event is None:
        return program
    leaves, prior = np.flatnonzero(block.is_leaf).tolist(), block.prior or (0.0, 0.0)
    tops = np.cumsum(block.depth == 0)
    for outcome in reversed(range(int(np.searchsorted(leaves, block.policy_end)))):
        group = (block.rules[r] for r in np.flatnonzero(tops == tops[leaves[outcome]]))
        tested = program.needed_by(test.subject for rule in group for test in rule.tests)
        label = int(block.labels[outcome])
        own, *beneath = replace(block, odds=()).probabilities(2)[outcome:, label]
        if directed.isdisjoint(tested) or own >= (least := max(beneath)):
            continue
        counts = block.counts.copy()
        if least == 1:
            counts[outcome] = 0  # certain
        else:
            others = counts[outcome, 1 - label] + prior[1 - label]
            counts[outcome, label] = math.floor(others * least / (1 - least) - prior[label]) + 1
        estimates = block.approximate | {leaves[outcome]} if least < 1 else block.approximate
        block = replace(block, counts=counts, approximate=estimates)
    return replace(program, result=block)


def classes_in(program: Program, training: Training, role: str = "policy") -> list[int]:
    """For each class of the program, its index among the table's."""
    ours, theirs = (list(map(label_text, p.output.classes or ())) for p in (training, program))
    if strays := [label for label in theirs if label not in ours]:
        raise SettingError(
            f"the {role} has the class {strays[0]}, and the target has {listed(ours)}; "
            f"write the {role}'s classes as the table has them"
        )
    if ours != theirs and program.score_steps:
        raise SettingError(f"list the {role}'s classes in the table's order: {', '.join(ours)}")
    return [ours.index(label) for label in theirs]


def read_as(program: Program, training: Training, role: str = "policy") -> Training:
    """The rows as the program declares its inputs. `role` names it in messages."""
    columns = dict(training.table.by_name)
    inputs = {item.name: item for item in training.inputs}
    used = program.needed_by([*program.needed, *(step.name or "" for step in program.steps)])
    used.update(name for claim in program.claims for name in claim.subjects)
    for item in program.inputs:
        if item.name in used or (item.name in columns and item.kind is inputs[item.name].kind):
            _check_column(item, columns, role)
            own = inputs[item.name]
            known = item.known and tuple(dict.fromkeys((*item.known, *(own.known or ()))))
            marks = tuple(dict.fromkeys((*item.missing, *own.missing)))
            trim = item.trim or own.trim
            special = tuple(sorted({*item.special, *own.special}.difference(marks)))
            order = own.order or item.order
            item = replace(
                item, special=special, order=order, known=known or (own.known if order else None)
            )
            if item.default in special:
                item = replace(item, default=own.default)
            inputs[item.name] = replace(item, missing=marks, trim=trim)
            columns[item.name] = ordered_as(item, _without_marks(columns[item.name], item))
    if taken := [step.name for step in program.steps if step.name in columns]:
        raise SettingError(
            f"the {role} works out {quoted(taken[0])}, which is a column too; "
            "rename it, or leave the column out with --ignore"
        )
    table = Table(tuple(columns.values()), training.table.n_rows)
    return replace(training, table=table, declared=tuple(inputs.values()))


def _check_column(item: Input, columns: dict[str, Column], role: str) -> None:
    if item.name not in columns:
        remedy = suggestion(item.name, columns) or "; add it, and do not ignore it"
        raise SettingError(f"the {role} tests {quoted(item.name)}, which is not an input{remedy}")
    if columns[item.name].kind is not item.kind:
        raise SettingError(
            f"the {role} has {quoted(item.name)} as {item.kind}, and the table as "
            f"{columns[item.name].kind}; change the {role}, or give --type {item.name}={item.kind}"
        )


def with_marks_of(program: Program, table: Table) -> Table:
    """The table, in which the values that the program marks as missing are gaps."""
    inputs = {(item.name, item.kind): item for item in program.inputs}
    columns = (
        _without_marks(column, item) if (item := inputs.get((column.name, column.kind))) else column
        for column in table.columns
    )
    return Table(tuple(columns), table.n_rows)


def with_codes_of(policy: Program | None, old: Program | None, table: Table) -> Table:
    """The table with the files' special codes and orders. No guess changes what a file means."""
    columns = dict(table.by_name)
    for program in filter(None, (old, policy)):
        for item in program.inputs:
            column = columns.get(item.name)
            if column is None or column.kind is not item.kind:
                continue
            new = [code for code in column.special if code not in item.special]
            misread = program is policy and [c for c in new if _is_real_in(program, item, c)]
            if misread:
                line = f"special {{{', '.join(value_text(item.kind, c) for c in column.special)}}}"
                problem = (
                    f"the policy takes {value_text(item.kind, misread[0])} for a real value of "
                    f"{quoted(item.name)}; if it is a code, add `{line}` to the policy's input line"
                )
                if not column.is_guessed:
                    raise SettingError(problem)
                log.warning(problem)
            if column.is_guessed and (program is old or misread or item.special or item.order):
                column = replace(column, special=(), order=(), is_guessed=False)
            special = tuple(sorted({*item.special, *column.special}.difference(column.missing)))
            if column.levels is None or column.kind is Kind.TEXT:
                column = replace(column, special=special, order=column.order or item.order)
            columns[item.name] = column
    return Table(tuple(columns.values()), table.n_rows)


def _is_real_in(program: Program, item: Input, code: float) -> bool:
    """Whether a program could answer otherwise if this value were a special code."""
    computed = (step for step in program.steps if not isinstance(step, Block))
    cuts = (test for test in program.tests_on([item.name]) if test.op.is_ordered)
    is_computed = any(item.name in reads(step) for step in computed)
    return is_computed or code == item.default or any(test.holds(code) for test in cuts)


def _without_marks(column: Column, item: Input) -> Column:
    marks = tuple(dict.fromkeys((*item.missing, *column.missing)))
    return cleaned_column(column, column.trim, marks) if item.missing else column


def with_numbers(program: Program, training: Training) -> Training:
    """The program's named numbers as more inputs, but for those that could undo a direction."""
    names = [
        name
        for name in (step.name or "" for step in program.steps)
        if name not in program.score_steps
        and program.needed_by([name]).isdisjoint(training.goal.monotone)
    ]
    values = Scorer(program).values(training.table, names) if names else []
    subjects = list(map(program.subject, names))
    # Named text is a category, which is never cut.
    added = (
        Column(s.name, s.kind, np.nan_to_num(x[:, 0], nan=-1).astype(np.int32), s.known)
        if s.known
        else Column(s.name, s.kind, x[:, 0])
        for s, x in zip(subjects, values)
    )
    table = Table((*training.table.columns, *added), training.table.n_rows)
    declared = (*training.inputs, *subjects)
    return replace(training, table=table, declared=declared)


def _flags_left(training: Training, labels: np.ndarray, left: np.ndarray) -> float | None:
    """The share of the rows left that may be flagged. Rows with no answer are in no share."""
    share = training.goal.flag
    if share is None:
        return None
    weights = training.row_weights * (labels >= 0)
    problem = "the policy's own rules flag {} of the rows; give --flag more"
    return _share_left(share, weights, labels == training.event, left, problem)


def _moves_left(training: Training, labels: np.ndarray, left: np.ndarray) -> float | None:
    """The share of the rows left whose label may change."""
    old, share = training.goal.start, training.goal.max_moved
    if old is None or share is None:
        return None
    problem = "the policy alone gives {} of the rows a new label; give --max-moved more"
    return _share_left(
        share, training.row_weights, labels != old_labels(old, training), left, problem
    )


def _share_left(
    share: float, weights: np.ndarray, is_spent: np.ndarray, left: np.ndarray, problem: str
) -> float:
    """What remains of a share of all rows, once the policy has spent some on its own."""
    spent = np.delete(weights * is_spent, left).sum()
    spare = share * weights.sum() - spent
    if spare < 0:
        raise SettingError(problem.format(percent(spent / weights.sum())))
    return min(float(spare / weights[left].sum()), 1.0)


def old_labels(old: Program, training: Training) -> np.ndarray:
    """The old model's answers, as indices of the table's classes; -1 for no answer."""
    table = read_as(old, training, "old model").table
    return np.array([*classes_in(old, training, "old model"), -1])[
        Scorer(old).score(table).predictions
    ]


def implied_flag(old: Program, training: Training) -> float | None:
    """The share that a list written elsewhere flags, if most of those rows are not events.

    Its labels then stand for a cut-off under one half, at which it would flag next to nobody.
    """
    if old.provenance.learner or not old.direct_block or training.event is None:
        return None
    weights, labels = training.row_weights, old_labels(old, training)
    flagged = weights * (labels == training.event)
    if 2 * flagged[training.target == training.event].sum() >= flagged.sum():
        return None
    share = math.ceil(1e4 * flagged.sum() / weights[labels >= 0].sum()) / 1e4
    log.info(
        f"the old rules state no cut-off and flag {percent(share)} of the rows, so the new ones "
        "flag at most as many (--threshold or --flag sets another)"
    )
    return share


def _beneath(policy: Program, rules: list[Rule], old: Program) -> Program:
    """An earlier model without the policy, as the learner would have made it."""
    if old.block is None:
        return old
    conditions = {condition_text(policy, rule.tests) for rule in rules if not rule.depth}
    kept, is_policy = [], False
    for rule in old.block.rules[old.policy_end :]:
        is_policy = is_policy if rule.depth else condition_text(old, rule.tests) in conditions
        if not is_policy:
            kept.append(rule)
    numbers = [old.subject(step.name or "") for step in old.steps if step.name in policy.named]
    steps = tuple(step for step in old.steps if step.name not in policy.named)
    result = old.block.with_rules(kept)
    inputs = (*old.inputs, *numbers)
    return replace(old, inputs=inputs, steps=steps, result=result, abstentions=()).without_about()


def _joined(
    policy: Program, rules: list[Rule], classes: list[int], learned: Program, training: Training
) -> Program:
    if learned.block is None:
        if learned.event is None or not learned.has_probabilities:
            raise SettingError(
                "a policy cannot go above this learner's scores; use rules, a tree, or a learner "
                "that gives the probability of one of two classes"
            )
        learned = by_threshold(learned, break_even(learned.output, learned.event))
    block = learned.blocks[-1]
    ours = {*(step.name for step in policy.steps), *(rule.name for rule in rules)} - {None}
    theirs = [*(step.name for step in learned.steps), *block.rule_names.values()]
    if taken := ours.intersection(theirs):
        name = name_text(min(map(str, taken)))
        raise SettingError(f"the learner needs the name {name}; rename it in the policy")
    block = block.with_rules([*rules, *block.rules])
    names = {*training.table.by_name, *ours}
    return replace(
        learned,
        inputs=training.inputs,
        output=replace(learned.output, comments=policy.output.comments),
        steps=(*policy.steps, *learned.steps),
        result=replace(block, comments=policy.result.comments),
        header=policy.header,
        footer=policy.footer,
        abstentions=policy.abstentions,
        claims=tuple(
            replace(claim, label=classes[claim.label]) if isinstance(claim, Requirement) else claim
            for claim in policy.claims
            if names.issuperset(claim.subjects)
        ),
        reasons=(*(line for line in policy.reasons if line.name in names), *learned.reasons),
        cutoff=learned.cutoff and replace(learned.cutoff, flag=training.goal.flag),
    )
