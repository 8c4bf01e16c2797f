"""What the readers of LightGBM, XGBoost and CatBoost models share."""

import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rulekit.errors import RulekitError, UnsupportedError
from rulekit.importers.draft import Draft, DraftPart, ModelOutput, by_link, by_sums, with_softmax
from rulekit.importers.features import Features, Numeric
from rulekit.importers.originals import Answers, Original, installed
from rulekit.language.expressions import Call, Expression
from rulekit.language.values import Label, Value
from rulekit.passes.combining import scaled
from rulekit.table.data import Data
from rulekit.wording import quoted

# An object in a library's saved model. Its layout is not validated: read it within `reading`.
Document = dict[str, Any]

_DAMAGE = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


class Booster(Original):
    """A boosted model, read from its saved form."""

    links: ClassVar[Mapping[str, str | None]]  # each objective's function from sums to answers
    threshold = 0.5  # the probability above which the second class wins
    is_from_file = False  # one that its library has not yet read

    def __init__(self, objective: str) -> None:
        if objective not in self.links:
            raise UnsupportedError(
                f"cannot import the {self.library} objective {quoted(objective)}; "
                f"rulekit reproduces {', '.join(self.links)}"
            )
        self.objective, self.link = objective, self.links[objective]

    @abstractmethod
    def write(self, part: DraftPart, matrix: Features) -> ModelOutput:
        """`convert`, for a matrix of the right width."""

    @abstractmethod
    def predict(self, rows: Data) -> np.ndarray:
        """The library's numbers, labels or probabilities."""

    def convert(self, part: DraftPart, matrix: Features) -> ModelOutput:
        if len(matrix.features) != self.n_features:
            raise UnsupportedError(
                f"the booster takes {self.n_features} columns, but is given {len(matrix.features)}"
            )
        with reading(self.library):
            return self.write(part, matrix)

    def linked(
        self, part: DraftPart, sums: Sequence[Expression], sharpness: float = 1.0
    ) -> ModelOutput:
        """Apply the objective's link function to the sums of the trees."""
        usable = ("sigmoid", "softmax", "step") if part.slots else (None, "exp", "sigmoid")
        if self.link not in usable:
            task = "classifier" if part.slots else "regressor"
            raise UnsupportedError(f"cannot import a {task} with the objective {self.objective}")
        if not part.slots:
            return by_link(self.link, scaled(sharpness, sums[0]))
        output = by_sums(part, sums)
        if self.link == "sigmoid" and len(sums) > 1:  # each class against the rest
            chances = Call("sigmoid", (scaled(sharpness, output.scores),))
            return output._replace(probabilities=chances)
        return output if self.link == "step" else with_softmax(output, sharpness)

    def answers(self, rows: Data) -> Answers:
        found = np.asarray(self.predict(rows), np.float64)
        if found.ndim == 1 and len(self.classes or ()) == 2 and not np.isin(found, (0, 1)).all():
            found = np.column_stack([1 - found, found])
        if found.ndim == 1:
            return Answers(found.astype(int) if self.classes else found)
        labels = found.argmax(axis=1) if self.threshold == 0.5 else found[:, 1] > self.threshold
        return Answers(labels.astype(int), found)

    def ask(self, batches: Sequence[Data]) -> list[Answers | str]:
        """These libraries do not validate a file and may crash on it, so a subprocess reads it."""
        if not self.is_from_file:
            return super().ask(batches)
        if importlib.util.find_spec(self.library.lower()) is None:
            installed(self.library.lower())
        script = f"import sys, {__name__} as own; own.answer_request(sys.argv[1])"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "request"
            path.write_bytes(pickle.dumps((self, batches)))
            command = [sys.executable, "-P", "-c", script, str(path)]
            if subprocess.run(command, env=environment, capture_output=True).returncode:
                raise UnsupportedError(
                    f"{self.library} crashes on this model, so the file is probably damaged; "
                    f"save it again from {self.library}"
                )
            found: list[Answers | str] | RulekitError = pickle.loads(path.read_bytes())
        if isinstance(found, RulekitError):
            raise found
        return found


def answer_request(path: str) -> None:
    """The subprocess's side: replace the request in the file with its result."""
    try:
        result = pickle.dumps(Original.ask(*pickle.loads(Path(path).read_bytes())))
    except RulekitError as error:
        result = pickle.dumps(error)
    Path(path).write_bytes(result)


@contextmanager
def reading(library: str) -> Iterator[None]:
    """Report an absent or mistyped field as a damaged model."""
    try:
        yield
    except RulekitError:
        raise
    except _DAMAGE as error:
        cause = f"it has no field {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise UnsupportedError(
            f"the {library} model is damaged or cut short: {cause}; save it again from {library}"
        ) from error


def with_categories(
    draft: Draft, matrix: Features, stored: Mapping[int, Sequence[Label]]
) -> Features:
    """Encode categories by position, and unseen ones as missing, as LightGBM and XGBoost do.

    The user's own lists, in the draft, come before those that the model stores.
    """
    features = list(matrix.features)
    for index, feature in enumerate(features):
        categories = draft.code_lists.get(feature.source, stored.get(index))
        if categories is not None and isinstance(feature, Numeric):
            draft.code_lists[feature.source] = list(categories)
            keys = draft.categories(feature.source, categories)
            code_of: dict[Value | None, float] = {key: code for code, key in enumerate(keys)}
            features[index] = feature.mapped(keys, (code_of | {None: np.nan}).__getitem__, np.nan)
    return matrix._replace(features=tuple(features))
