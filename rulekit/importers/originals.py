"""The model to import, whichever library or file it comes from."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import NamedTuple

import numpy as np

from rulekit.errors import RulekitError, UnsupportedError
from rulekit.files import PathLike
from rulekit.importers.draft import DraftPart, ModelOutput
from rulekit.importers.features import Features
from rulekit.language.limits import MAX_FILE_BYTES
from rulekit.language.values import Label
from rulekit.table.data import Data
from rulekit.wording import quoted


class Answers(NamedTuple):
    predictions: np.ndarray  # indices of classes, or numbers
    probabilities: np.ndarray | None = None
    scores: np.ndarray | None = None  # for each class, to tell a tie without probabilities


class CannotCompareError(UnsupportedError):
    """The original cannot be run here, though it can be imported."""


class Original(ABC):
    """Each source of models has a subclass, and `loading.py` chooses among them."""

    title: str
    names: list[str] | None  # None if it was fitted on an array
    n_features: int
    classes: Sequence[Label] | None  # None for a regressor
    event: int | None = None  # of two classes, the one that a threshold names
    rarer: int | None = None  # and the rarer in training, if the model tells
    booleans: Sequence[int] = ()  # the columns that it records as booleans
    library = ""  # of the booster that takes the raw columns, if one does
    missing: float | None = None  # the number that XGBoost reads as missing

    @abstractmethod
    def convert(self, part: DraftPart, matrix: Features) -> ModelOutput:
        """Write the model's steps, given a feature for each raw column."""

    @abstractmethod
    def answers(self, rows: Data) -> Answers:
        """What the model's own library predicts."""

    def ask(self, batches: Sequence[Data]) -> list[Answers | str]:
        """The answers for each batch of rows, or the reason that the library refuses the batch."""
        found: list[Answers | str] = []
        for rows in batches:
            try:
                found.append(self.answers(rows))
            except RulekitError:
                raise
            except Exception as error:  # each library has its own
                found.append(str(error).strip().partition("\n")[0].removesuffix("."))
        return found


@contextmanager
def about_file(path: PathLike) -> Iterator[None]:
    """Name the file in each refusal."""
    try:
        yield
    except OSError as error:
        raise RulekitError(f"{path}: cannot read: {error.strerror or error}") from error
    except UnsupportedError as error:
        raise UnsupportedError(f"{path}: {error}") from error


def check_size(n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise UnsupportedError(f"the file has more than {MAX_FILE_BYTES:,} bytes, the limit")


def installed(library: str, purpose: str = "comparing with the original") -> ModuleType:
    try:
        return importlib.import_module(library)
    except ImportError:
        raise CannotCompareError(f"{purpose} needs {library}; install it") from None


def require_fields(library: str, found: Iterable[str], known: str) -> None:
    """Refuse unknown fields, which may change the answers."""
    if unknown := sorted(set(found).difference(known.split())):
        raise UnsupportedError(
            f"the {library} model has the field {quoted(unknown[0])}, which rulekit does not know; "
            f"upgrade rulekit, or save the model with an earlier {library}"
        )


def rarer_class(share: float | None) -> int | None:
    """From the second class's share of the rows. Near one half, that may be a bootstrap's noise."""
    return None if share is None or abs(share - 0.5) < 0.02 else int(share < 0.5)
