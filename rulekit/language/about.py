"""A file's `about` section: how the model was made, its training rows, and the user's own facts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import TypeAlias

Datum: TypeAlias = "bool | int | float | str | Sequence[Datum] | Mapping[str, Datum] | None"
Facts: TypeAlias = Mapping[str, Datum]


@dataclass(frozen=True)
class Provenance:
    """How a model was made, and which table its counts come from. It changes no answer."""

    learner: str | None = None
    settings: Facts | None = None  # those that differ from the learner's defaults
    form: str | None = None
    max_moved: float | None = None
    seed: int | None = None
    iterations: int | None = None  # that the solver took
    weighted: bool = False
    weight_column: str | None = None  # it weighs any later table that has it too
    class_weights: Sequence[float] | None = None  # what a row of evidence adds to each count
    distilled: bool = False
    rows: int | None = None
    data: str | None = None  # a checksum of the table
    fingerprint: str | None = None  # of the rules as they were when the rows were counted
    refitted: bool = False
    edited: bool = False  # by hand, before a refit
    held_out: Facts | None = None  # the method, and figures by name

    def factors(self, n_classes: int) -> Sequence[float]:
        """The class weights, or ones if they are absent or were edited into something else."""
        numbers = (x for x in self.class_weights or () if isinstance(x, int | float))
        found = [x for x in numbers if 1 <= x < 1e13]
        return found if len(found) == n_classes else [1.0] * n_classes

    @property
    def held_out_figures(self) -> dict[str, float]:
        """People edit the file, so whatever is not a number is passed over."""
        facts = (self.held_out or {}).items()
        return {name: float(fact) for name, fact in facts if isinstance(fact, int | float)}


@dataclass(frozen=True)
class Histogram:
    """Training rows between edges or by value, as the file writes them. A date is its text."""

    type: str | None = None  # None for a number
    edges: Sequence[float | str] | None = None
    values: Sequence[float | str] | None = None
    rows: Sequence[float] = ()
    missing: float = 0
    below: float = 0  # the first edge
    above: float = 0
    unseen: float = 0
    rare: float = 0
    once: int = 0  # how many values had one row
    bands: Sequence[float] | None = None  # the rows in each of the model's own bands and sets
    of_bands: str | None = None  # a checksum of those, which an edit to them changes
    flagged: float | None = None  # of the answers: the rows labelled as the event


@dataclass(frozen=True)
class TrainingProfile:
    inputs: Mapping[str, Histogram] = field(default_factory=dict)
    score: Histogram | None = None
    texts: Mapping[str, Histogram] = field(default_factory=dict)  # by the words of each named text


# The types that a fact needs to be read as the field of its name.
_NUMBER = (int, float)
_PROVENANCE = {
    **dict.fromkeys(("learner", "form", "data", "fingerprint", "weight_column"), (str,)),
    **dict.fromkeys(("weighted", "distilled", "refitted", "edited"), (bool,)),
    **dict.fromkeys(("settings", "held_out"), (dict,)),
    **dict.fromkeys(("seed", "iterations", "rows"), (int,)),
    "max_moved": _NUMBER,
    "class_weights": (list,),
}
_HISTOGRAM = {
    **dict.fromkeys(("type", "of_bands"), (str,)),
    **dict.fromkeys(("edges", "values", "rows", "bands"), (list,)),
}


def read_about(about: Facts) -> tuple[Provenance, TrainingProfile, Facts]:
    """The provenance, the profile and the rest. A fact of another type than ours is the user's."""
    ours: dict = {k: fact for k, fact in about.items() if type(fact) in _PROVENANCE.get(k, ())}
    rest = {key: fact for key, fact in about.items() if key not in ours}
    found: dict[str, dict[str, Histogram]] = {"profile": {}, "text_profile": {}}
    score = None
    with suppress(TypeError):
        for key in found:
            if isinstance(histograms := rest.get(key), dict):
                found[key] = {name: _histogram(facts) for name, facts in histograms.items()}
                del rest[key]
        score = _histogram(rest.get("score_profile"))
        del rest["score_profile"]
    return Provenance(**ours), TrainingProfile(found["profile"], score, found["text_profile"]), rest


def about_section(provenance: Provenance, profile: TrainingProfile, own: Facts) -> Facts:
    """All that the section holds, with the user's facts first."""
    about = {**own, **written(provenance)}
    for key, histograms in ("profile", profile.inputs), ("text_profile", profile.texts):
        if histograms:
            about[key] = {name: written(item) for name, item in histograms.items()}
    if profile.score:
        about["score_profile"] = written(profile.score)
    return about


def written(record: Provenance | Histogram) -> dict[str, Datum]:
    """The fields that do not have their defaults."""
    values = ((item, getattr(record, item.name)) for item in fields(record))
    return {item.name: value for item, value in values if value != item.default}


def _histogram(facts: Datum) -> Histogram:
    if not isinstance(facts, dict) or not all(
        isinstance(fact, _HISTOGRAM.get(key, _NUMBER)) for key, fact in facts.items()
    ):
        raise TypeError
    return Histogram(**facts)
