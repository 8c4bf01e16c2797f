"""A learner with its settings, form and goal: all that it takes to turn rows into a program."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rulekit.errors import SettingError, suggestion
from rulekit.language.about import Provenance
from rulekit.language.claims import Monotone, Requirement
from rulekit.language.program import Program
from rulekit.language.values import Kind, Label
from rulekit.learners.decisions import policy as policies
from rulekit.learners.decisions import retraining
from rulekit.learners.decisions.cutoff import (
    break_even,
    flag_in_sample,
    follows_cutoff,
    with_cheapest_labels,
    with_cutoff,
    with_implied_cutoff,
)
from rulekit.learners.decisions.declarations import read_as, table_as_declared
from rulekit.learners.decisions.odds import calibrated, shift_to, shifted
from rulekit.learners.decisions.strategy import Strategy, read_grades
from rulekit.learners.ensembles.self_training import SelfTraining, self_labelled, split_settings
from rulekit.learners.options import FORMS, HasProgram, LearnOptions, RuleSource, Share
from rulekit.learners.registry import DEFAULT_LEARNER, LEARNERS, Learner, learner_named
from rulekit.learners.settings import changed_settings, declared, resolve
from rulekit.learners.trees.learners import C45Settings
from rulekit.learners.weighting import fit_weighted
from rulekit.progress import log
from rulekit.runtime.recount import recount
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.options import BINS, DEFAULT_OPTIONS, ReadOptions
from rulekit.table.training import Goal, Training
from rulekit.wording import as_list, listed, quoted, read_share


@dataclass(frozen=True)
class Recipe:
    name: str
    settings: Any
    form: str | None = None
    seed: int = 0
    self_training: SelfTraining | None = None
    goal: Goal = field(default_factory=Goal)
    policy: Program | None = None
    asked: LearnOptions = field(default_factory=LearnOptions, compare=False)
    strategy: Strategy = field(default_factory=Strategy)

    @classmethod
    def of(
        cls,
        learner: str | None = None,
        settings: Mapping[str, object] | None = None,
        form: str | None = None,
        seed: int = 0,
        **keywords: object,
    ) -> Self:
        """From the keywords of `rulekit.learn`."""
        named = {"learner": learner, "settings": settings, "form": form, "seed": seed}
        return cls.asked_for(LearnOptions.of(named | keywords))

    @classmethod
    def asked_for(cls, asked: LearnOptions) -> Self:
        """Check what the user asked for, before any data is read."""
        old, under = _program_of(asked.start), _program_of(asked.under)
        grades = None if asked.grades is None else read_grades(asked.grades)
        strategy = Strategy(tuple(filter(None, (under, old))), grades)
        old, under = (p and p.without_later_steps() for p in (old, under))
        if old and asked.costs:  # they choose the labels again, even if they are the file's own
            old = replace(old, output=replace(old.output, costs=()))
        name, policy = asked.learner or _learner_of(old), under or (old and policies.policy_of(old))
        goal = _goal_of(asked, old, policy)
        _check_learner(name, asked, goal)
        self_training, own = split_settings(asked.settings or {})
        keys = declared(kind := learner_named(name).settings)
        if "max_rules" in own and "max_rules" not in keys:
            raise SettingError(
                f'the learner {name} has no setting "max_rules"; leave out --learner to get '
                "the best list of that length, or shorten its result with `rulekit distill`"
            )
        if old and old.provenance.learner == name:
            earlier = old.provenance.settings or {}
            own = {key: value for key, value in earlier.items() if key in keys} | own
        if self_training and policy:
            raise SettingError("self-training cannot run under a policy; leave one of them out")
        chosen: object = resolve(kind, own, name)
        form, seed = asked.form, asked.seed
        return cls(name, chosen, form, seed, self_training, goal, policy, asked, strategy)

    @property
    def has_old_cutoff(self) -> bool:
        """Whether the goal's cut-off is the old model's, so that new costs replace it."""
        return bool(self.goal.start) and self.asked.threshold is None and self.asked.flag is None

    @property
    def learner(self) -> Learner:
        return learner_named(self.name)

    @property
    def is_regression(self) -> bool:
        return self.learner.is_regression(self.settings)

    def read(
        self,
        data: Data | Frame,
        target: ColumnData,
        options: ReadOptions | None = None,
        beside: Sequence[str] = (),
    ) -> Training:
        """A table's rows, ready for `fit`. The columns `beside` are read too, as for groups."""
        from rulekit.table.reading import read_training

        asked, options = self.asked, options or DEFAULT_OPTIONS
        if options.bins != BINS and self.learner.in_engine != "counts":
            raise SettingError(
                f"--bins is for learners that count inside an engine, such as c45; {self.name} "
                "learns from rows in memory, so leave it out"
            )
        nominal = [] if asked.nominal is None else as_list(asked.nominal)
        options, codes = self._as_the_old_model_read(options)
        training = read_training(
            data,
            target,
            ignore=asked.ignore,
            nominal=[*nominal, *codes],
            only=asked.only,
            special=asked.special,
            ordered=asked.ordered,
            weight=asked.weight,
            count=asked.count,
            costs=asked.costs,
            positive=self._positive,
            regression=self.is_regression,
            unlabelled=self.self_training is not None,
            seed=self.seed,
            options=options,
            beside=beside,
            old=self.goal.start,
            admitted=self._admitted,
        )
        return self.prepared(training)

    def _as_the_old_model_read(self, options: ReadOptions) -> tuple[ReadOptions, list[str]]:
        """The options with its inputs' types and marks, and the numbers that it took as codes."""
        if (old := self.goal.start) is None:
            return options, []
        names = {*old.needed, *self.goal.monotone}
        used = {options.columns.get(i.name, i.name): i for i in old.inputs if i.name in names}
        types = {name: str(i.kind) for name, i in used.items() if i.kind is not Kind.NUMBER}
        codes = [name for name, item in used.items() if item.kind is Kind.NUMBER and item.known]
        # A mark that every number has came from --missing.
        marks = [set(item.missing) for item in old.inputs if item.kind is Kind.NUMBER]
        shared = set.intersection(*marks) - set(old.output.classes or ()) if marks[1:] else set()
        missing = [*options.missing, *sorted(map(float, shared))]
        return replace(options, types={**types, **options.types}, missing=missing), codes

    @property
    def _positive(self) -> Label | None:
        """The event: the class that the user names, or else that of the old model or the policy."""
        for source in filter(None, (self.goal.start, self.policy)):
            is_meant = source is self.goal.start or _directions(source)
            event = source.known_event if is_meant else source.output.event
            if self.asked.positive is None and source.output.classes and event is not None:
                return source.output.classes[event]
        return self.asked.positive

    @property
    def provenance(self) -> Provenance:
        settings = changed_settings(self.settings)
        return Provenance(self.name, settings, self.form, self.goal.max_moved, self.seed)

    @property
    def _admitted(self) -> set[str] | None:
        """An old file declares every column that its learner was given, and the rest stay out."""
        old, policy = self.goal.start, self.policy.named if self.policy else ()
        return {*old.named, *self.goal.monotone, *policy} if old else None

    def prepared(self, training: Training) -> Training:
        """The rows as the policy and the old model read them, for the fit and for its figures."""
        old = self.goal.start
        if old and old.provenance.weighted and training.weights is None:
            log.warning("the old model was learned with row weights, and these rows have none")
        table = table_as_declared(self.policy, old, training.table)
        output = training.output
        if old and old.output.classes == output.classes:
            output = replace(output, costs=output.costs or old.output.costs)
        return replace(training, table=table, output=output) if old or self.policy else training

    def fit(self, training: Training) -> Program:
        """The learner's rules, in their form, under the policy and with the cut-off."""
        _check_goal(self.goal, training)
        self._check_event(training)
        goal, old, costs = self.goal, self.goal.start, training.output.costs
        if old:
            retraining.check_first_rule(old)
        if old and self.has_old_cutoff and costs not in ((), old.output.costs):
            goal = replace(goal, threshold=None, flag=None)
        if old and self.has_old_cutoff and not (old.cutoff or costs):
            goal = replace(goal, flag=retraining.implied_flag(old, training))
        if training.goal != goal:
            training = replace(training, goal=goal)
        if goal.event_rate is None:
            program = self._fit_under_policy(training)
        else:
            program = self._fit_calibrated(training, goal.event_rate)
        if old and goal.max_moved is not None and (goal.event_rate or training.is_sample):
            # Calibrating, or counting all the rows, moves some more after the learner's own check.
            moved = retraining.moved_share(old, program, read_as(old, training, "old model"))
            if moved > goal.max_moved:
                raise retraining.too_many_moved(moved, training)
        for source in filter(None, (self.policy, old)):
            facts = {**source.facts, **program.facts}
            program = replace(program, facts=facts, about_comments=source.about_comments)
        return policies.with_policy_in_order(_with_claims(program, self.goal))

    def _fit_under_policy(self, training: Training) -> Program:
        if self.policy is None:
            return self._fit_with_cutoff(training)
        program = policies.fit_under(self.policy, self._fit_with_cutoff, training)
        if not training.is_sample:
            return program
        if self.learner.in_engine == "counts":
            self._warn_of_sample("cannot learn from counts beneath a policy", training)
        return _cut(self._on_all_rows(program, training), training)

    def _warn_of_sample(self, reason: str, training: Training) -> None:
        assert training.remote is not None
        log.warning(
            f"{self.name} {reason}, so it saw only the sample: "
            f"{training.table.n_rows:,} of {training.remote.n_rows:,} rows "
            "(--sample takes more, and --engine memory takes all)"
        )

    def _fit_calibrated(self, training: Training, rate: float) -> Program:
        """Fit at the table's own odds, and then move them. A cut-off is on the risks as moved."""
        goal = replace(training.goal, event_rate=None)

        def fitted(goal: Goal) -> Program:
            # Putting a policy in order changes its rules' risks, and so their mean.
            program = _with_claims(self._fit_under_policy(replace(training, goal=goal)), self.goal)
            return calibrated(policies.with_policy_in_order(program), training, rate)

        def cheapest(program: Program) -> Program:
            return with_cheapest_labels(replace(program, cutoff=None), training)

        if goal.start is None:
            return _cut(cheapest(fitted(goal)), training)
        start, rows = goal.start, read_as(goal.start, training, "old model")
        own = float(training.class_totals[training.event] / training.class_totals.sum())
        is_uncounted = start.direct_block and not start.direct_block.counts.any()
        old = calibrated(recount(start, rows) if is_uncounted else start, rows, own)
        old = replace(old, calibration=None)
        shift, threshold = shift_to(rate, old, rows), goal.threshold
        if by_costs := _is_cut_by_costs(start, training):
            threshold = break_even(training.output, training.event or 0)
        if threshold is not None and 0 < threshold < 1:
            threshold = shifted(threshold, -shift)
        program = fitted(replace(goal, start=old, threshold=threshold, odds=math.exp(shift)))
        return cheapest(program) if by_costs else _cut(program, training)

    def _check_event(self, training: Training) -> None:
        """A direction or a cut-off that a file states would mean its opposite for another event."""
        has_cutoff = self.has_old_cutoff and (self.goal.threshold, self.goal.flag) != (None, None)
        for source in filter(None, (self.goal.start, self.policy)):
            if source.known_event is None or training.event is None:
                continue
            was = (source.output.classes or ())[source.known_event]
            is_other = was != (training.output.classes or ())[training.event]
            is_stated = _directions(source) or source.calibration
            if is_other and (is_stated or (has_cutoff and source.cutoff)):
                raise SettingError(
                    f"the file's monotone, cutoff and calibrated lines are about the risk of "
                    f"{quoted(was)}; leave out --positive, or take those lines out of the file"
                )

    def fit_unshaped(self, training: Training) -> Program:
        learner, settings, seed = self.learner, self.settings, self.seed
        is_as_given = training.goal.start or learner.fits_labels(training, settings)
        weighting = "as given" if is_as_given else learner.weighting
        return fit_weighted(lambda rows: learner.fit(rows, settings, seed), training, weighting)

    def shape(self, program: Program, training: Training) -> Program:
        """Give a learner's own program the form that was asked for."""
        if self.learner.is_tree and self.settings.generalise:
            from rulekit.learners.rules.generalise import generalise

            level = getattr(self.settings, "confidence", C45Settings.confidence)
            return fit_weighted(lambda rows: generalise(program, rows, level), training, "as given")
        if self.form == "paths":
            from rulekit.passes.paths import to_paths

            return to_paths(program)
        if self.form == "simple":
            from rulekit.passes.simplify import simplify

            # The short form merges leaves of one label, so the labels must be final by now.
            return recount(simplify(_cut(program, training), keep_counts=False), training)
        return program

    def _fit_with_cutoff(self, training: Training) -> Program:
        """Where an engine holds the rows, the learner uses as many as it can."""
        remote, learner = training.remote, self.learner
        rows = replace(training, remote=None) if remote else training
        if remote and learner.in_engine == "counts":
            program = self.shape(self.fit_unshaped(training), rows)
            is_rewritten = learner.is_tree and (self.form == "simple" or self.settings.generalise)
            return _cut(_recounted(program, training) if is_rewritten else program, training)
        if (goal := training.goal).flag is not None and goal.start is None:
            rows = replace(rows, goal=replace(goal, flag=flag_in_sample(goal.flag, training)))
        if self.self_training:
            rows = self_labelled(self.fit_unshaped, rows, self.self_training)
        program = self.shape(self.fit_unshaped(rows), rows)
        if remote and learner.in_engine == "recounts":
            program = self._on_all_rows(program, training)
        elif training.is_sample:
            self._warn_of_sample("cannot learn from counts", training)
        return _cut(program, training)

    def _on_all_rows(self, program: Program, training: Training) -> Program:
        """Recount in the engine. New counts can put a list's grades out of order."""
        voters, is_fresh = policies.voters(program), training.is_sample and not self.goal.start

        def counted(program: Program) -> Program:
            program = _recounted(program, training, voters)
            is_stale = is_fresh and program.direct_block and program.output.classes
            return with_cheapest_labels(program, training) if is_stale else program

        may_fall = getattr(self.settings, "order", "free") != "free" and program.blocks[-1].prior
        if not (training.is_sample and (self.goal.monotone or may_fall)) or program.score:
            return counted(program)
        from rulekit.learners.rules.constraints import falls, with_order_kept

        is_falling = bool(may_fall) and falls(program)
        return with_order_kept(program, self.goal.monotone, counted, is_falling)


def _goal_of(asked: LearnOptions, old: Program | None, policy: Program | None) -> Goal:
    threshold, flag, max_moved = asked.threshold, asked.flag, asked.max_moved
    if max_moved is not None and old is None:
        raise SettingError("--max-moved counts changes from an old model; name it with --from")
    # The claims of a policy or of the old model outlive the fit.
    claimed = {c.subject: c.rising for source in (old, policy) for c in _directions(source)}
    # Where a rule cuts a score, a cut that was moved by hand outranks the `cutoff` line.
    is_unasked = threshold is None and flag is None
    if old and old.cutoff and is_unasked and (not old.score or follows_cutoff(old)):
        flag = old.cutoff.flag
        threshold = old.cutoff.threshold if flag is None else None
    return replace(
        cutoff_goal(threshold, flag, asked.event_rate, old),
        monotone=claimed | read_directions(asked.monotone or {}),
        start=old,
        max_moved=None if max_moved is None else read_share(max_moved, "--max-moved"),
    )


def _is_cut_by_costs(old: Program, training: Training) -> bool:
    """Whether costs are to place a card's cut. One that was moved by hand stays."""
    if not old.score or training.goal.threshold is not None or training.goal.flag is not None:
        return False
    return training.output.costs != old.output.costs or follows_cutoff(with_implied_cutoff(old))


def _check_learner(name: str, asked: LearnOptions, goal: Goal) -> None:
    learner, form = learner_named(name), asked.form
    if form is not None and form not in FORMS:
        raise SettingError(f'no form is named "{form}"; the forms are {", ".join(FORMS)}')
    if form is not None and not learner.is_tree:
        raise SettingError(
            f"the learner {name} does not make one tree, so it has no form {form}; "
            "leave the form out, or choose a tree learner such as c45"
        )
    if not 0 <= asked.seed < 2**32:
        raise SettingError(f"the seed cannot be {asked.seed}; it takes 0 to {2**32 - 1}")
    if (goal.monotone or goal.start) and not learner.takes_goals:
        able = (other for other in LEARNERS if learner_named(other).takes_goals)
        task = "start from an old model" if goal.start else "keep a direction"
        raise SettingError(f"the learner {name} cannot {task}; use {listed(able, word='or')}")
    if goal.event_rate is not None and not (learner.takes_goals or learner.is_tree):
        raise SettingError(
            f"--event-rate moves the risks of a list, a tree or a scorecard, and {name} makes "
            "none of those; choose another learner, or give --weight"
        )


def cutoff_goal(
    threshold: Share | None, flag: Share | None, event_rate: Share | None, old: Program | None
) -> Goal:
    """An old model's calibration holds unless another is asked for."""
    rate = old.calibration.rate if old and old.calibration else None
    if event_rate is not None and not 0 < (rate := read_share(event_rate, "--event-rate")) < 1:
        raise SettingError(f"--event-rate cannot be {event_rate}; give a share such as 3.3%")
    if threshold is not None and flag is not None:
        raise SettingError("give --threshold or --flag, not both")
    return Goal(
        threshold=None if threshold is None else read_share(threshold, "--threshold"),
        flag=None if flag is None else read_share(flag, "--flag"),
        event_rate=rate,
    )


def read_directions(monotone: Mapping[str, str]) -> dict[str, bool]:
    """For each input, whether the risk rises with it."""
    if not isinstance(monotone, Mapping):
        raise SettingError('give the directions as a mapping, as in {"debt": "up"}')
    for name, direction in monotone.items():
        if direction not in ("up", "down"):
            raise SettingError(
                f"the direction of {quoted(name)} cannot be {quoted(direction)}; "
                "it is up or down, as in --monotone debt=up"
            )
    return {str(name): direction == "up" for name, direction in monotone.items()}


def _program_of(source: RuleSource | None) -> Program | None:
    if source is None or isinstance(source, Program):
        return source
    if isinstance(source, HasProgram):
        return source.program
    from rulekit.language.parser import read_program

    return read_program(source)


def _learner_of(old: Program | None) -> str:
    """The learner that can go on from a model."""
    if old is None:
        return DEFAULT_LEARNER
    from rulekit.learners.scorecard.card import Card

    return "scorecard" if Card.of(old) else DEFAULT_LEARNER


def _directions(program: Program | None) -> list[Monotone]:
    return [claim for claim in (program.claims if program else ()) if isinstance(claim, Monotone)]


def _check_goal(goal: Goal, training: Training) -> None:
    wants_event = goal.threshold is not None or goal.flag is not None or goal.monotone
    if (wants_event or goal.event_rate) and training.output.n_classes != 2:
        raise SettingError(
            "--threshold, --flag, --event-rate and --monotone are about the risk of one event, so "
            f"they need a target of two classes, which {quoted(training.output.name)} is not"
        )
    for name in goal.monotone:
        column = training.table.by_name.get(name)
        if column is None:
            near = suggestion(name, training.table.by_name)
            raise SettingError(f"a direction is given for {quoted(name)}, which is no input{near}")
        if not column.is_ordered and column.kind is not Kind.BOOLEAN:
            is_binary = len(column.levels or ()) == 2
            or_else = f" (for yes and no, add --type {name}=boolean)" if is_binary else ""
            raise SettingError(
                f"{quoted(name)} holds categories, which have no order; "
                f"list them from low to high, as in --ordered {name}=A,B,C{or_else}"
            )


def _with_claims(program: Program, goal: Goal) -> Program:
    """Write down the directions, and keep the old model's claims and reasons that still apply."""
    if not goal.monotone and goal.start is None:
        return program
    old = goal.start or program
    names = {*program.named, *(name for b in program.blocks for name in b.rule_names.values())}
    theirs, ours = old.output.classes or (), program.output.classes or ()
    carried = [
        replace(claim, label=ours.index(theirs[claim.label]))
        for claim in old.claims
        if isinstance(claim, Requirement) and theirs[claim.label] in ours
    ]
    # An earlier line that says the same keeps its comments.
    directions = {c.subject: c for c in (*_directions(old), *_directions(program))}
    for name, rising in goal.monotone.items():
        directions[name] = replace(directions.get(name) or Monotone(name, rising), rising=rising)
    required = (claim for claim in program.claims if isinstance(claim, Requirement))
    claims: list[Monotone | Requirement] = [*directions.values(), *required, *carried]
    reasons = {line.name: line for line in (*old.reasons, *program.reasons) if line.name in names}
    kept = tuple(claim for claim in dict.fromkeys(claims) if names.issuperset(claim.subjects))
    return replace(program, claims=kept, reasons=tuple(reasons.values()))


def _cut(program: Program, training: Training) -> Program:
    """Learners label by costs themselves, so only a threshold or a budget is left to apply."""
    goal = training.goal
    is_asked = goal.threshold is not None or goal.flag is not None
    return with_cutoff(program, training) if is_asked else program


def _recounted(program: Program, training: Training, but: Collection[str | None] = ()) -> Program:
    """With counts from all of an engine's rows, where memory holds only a sample."""
    if not training.is_sample:
        return program
    from rulekit.learners.pushdown.recounting import recount_whole

    return recount_whole(program, training, but)
