"""A frame is a table, or a batch of one, as its source holds it. Columns convert on request."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from rulekit.errors import DataError, suggestion
from rulekit.language.program import Input, Program
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind, Label, Value, typed_value
from rulekit.progress import log
from rulekit.table import columns
from rulekit.table.columns import NEEDS, Column, as_floats, cleaned_column
from rulekit.table.options import BY_CODES, DEFAULT_OPTIONS, ReadOptions
from rulekit.wording import counted, folded, listed, quoted

if TYPE_CHECKING:
    import polars as pl

    from rulekit.table.remote.relation import Opener

Names = Iterable[str | int]


@dataclass(eq=False, repr=False)
class Heading:
    """The names of a table's columns, and the rules for finding a column by its name."""

    given_names: Sequence[str]
    source: str = "the table"
    options: ReadOptions = DEFAULT_OPTIONS
    nameless: bool = False  # the names are ours, so columns match inputs by position

    def __post_init__(self) -> None:
        names = self.given_names
        self.names = names if len(set(names)) == len(names) else _distinct(names)

    def find(self, name: str) -> int | None:
        """The position of the column of this name, or else of one that is spelt nearly so."""
        found = self._positions.get(name) or self._folded_positions.get(folded(name), [])
        if len(found) > 1:
            raise DataError(
                f"{self.source}: columns {found[0] + 1} and {found[1] + 1} both go by the name "
                f"{quoted(name)}; rename one"
            )
        return found[0] if found else None

    def position(self, name: str) -> int:
        if (index := self.find(name)) is None:
            raise self._absent(name, self.names)
        return index

    def positions(self, names: Names) -> set[int]:
        """The columns that a user named or, by whole numbers, counted from 0."""
        every = range(len(self.names))
        return {
            int(n) if isinstance(n, int | np.integer) and n in every else self.position(str(n))
            for n in names
        }

    def input_positions(
        self, inputs: Sequence[Input], used: Collection[str] | None = None
    ) -> dict[str, int]:
        """The column of each input in use. No input takes a column that could be another's."""
        asked = {item.name: self.options.columns.get(item.name, item.name) for item in inputs}
        needed = asked if used is None else set(used)
        if self._goes_by_position(list(asked)):
            return {name: index for index, name in enumerate(asked) if name in needed}
        places = {name: self.find(column) for name, column in asked.items() if name in needed}
        taken, claims = set(asked.values()), Counter(places.values())
        found = {}
        for name, at in places.items():
            is_exact = at is not None and self.names[at] == asked[name]
            if at is None or not (is_exact or (self.names[at] not in taken and claims[at] == 1)):
                others = set(map(folded, taken))
                free = [column for column in self.names if folded(column) not in others]
                remedy = f" (--column {quoted(name)[1:-1]}=COL reads it from another)"
                raise self._absent(asked[name], free, remedy)
            found[name] = at
        return found

    def _absent(self, name: str, candidates: Sequence[str], remedy: str = "") -> DataError:
        all_names = listed(map(quoted, self.names), 13)
        hint = suggestion(name, candidates) or f"; its columns are {all_names}"
        return DataError(f"{self.source} has no column {quoted(name)}{hint}{remedy}")

    def _goes_by_position(self, names: list[str]) -> bool:
        if not self.nameless or self.options.columns:
            return False
        if len(self.names) == len(names):
            return True
        if names != default_names(len(names)) and set(names) <= set(self.names):
            return False  # learned from such an array, with some columns left out
        raise DataError(
            f"{self.source} has {len(self.names)} columns, but the rules declare {len(names)} "
            "inputs; give one column for each, in order, or a table with named columns"
        )

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        return _grouped(self.names) | _grouped(self.given_names)

    @cached_property
    def _folded_positions(self) -> dict[str, list[int]]:
        return _grouped(map(folded, self.names)) | _grouped(map(folded, self.given_names))


class Frame(Heading):
    """Named columns that have types of their own.

    `fetch` gives the column at a position: its values may be of any numeric dtype, and its levels
    in any order.
    """

    is_written = False  # whether people may have typed its text, so that look-alikes are slips
    is_whole = True  # or else it is one batch of its source
    first_row = 1
    remote: "Remote | None" = None  # all the rows, if an engine holds them
    all_labels: Column | None = None  # if the frame is a sample, which may lack some

    def __init__(
        self,
        names: Sequence[str],
        n_rows: int,
        fetch: Callable[[int], Column] | None = None,
        source: str = "the table",
        options: ReadOptions = DEFAULT_OPTIONS,
        nameless: bool = False,
    ) -> None:
        super().__init__(names, source, options, nameless)
        self.n_rows, self._fetch = n_rows, fetch
        self.warned: set[str] = set()  # the inputs whose look-alikes were pointed out

    def fetch(self, index: int) -> Column:
        assert self._fetch is not None
        return self._fetch(index)

    def place(self, row: int) -> str:
        return f"{self.source}, row {self.first_row + row}"

    def expect(self, kinds: Mapping[int, Kind | None]) -> None:
        """Say which columns are about to be read together, and as what, if that is known."""

    def column(self, index: int, nominal: bool = False) -> Column:
        """A column with the type that suits it. `nominal` says that it holds categories."""
        column = self.fetch(index)
        column = cleaned_column(column, column.trim, self.marks_of(column))
        if column.kind is Kind.DATE:
            # Scoring can compare any day, but a rule file must be able to spell what it learns.
            days = as_floats(column)
            if (outside := (days < FIRST_DAY) | (days > LAST_DAY)).any():
                place, name = self.place(int(outside.argmax())), quoted(self.names[index])
                raise DataError(f"{place}, column {name}: the year is not 1 to 9999")
        return column

    def answers(self, index: int, kind: Kind | None, classes: Collection[Label] = ()) -> Column:
        """A column of labels or weights. `kind` and `classes` are what is expected, if known."""
        return self._with_known_classes(self.column(index), classes)

    def column_as(self, index: int, declared: Input, exact: bool = False) -> Column:
        """A column as a program's input takes it or, if `exact`, typed but not cleaned."""
        found = self.of_kind(index, declared.kind)
        column = Column(declared.name, found.kind, found.values, found.levels)
        column = columns.ordered_as(declared, column)
        if exact:
            return column
        column = cleaned_column(column, declared.trim, self.options.marked(declared).missing)
        return self._with_known_values(column, declared) if column.kind is Kind.TEXT else column

    def of_kind(self, index: int, kind: Kind) -> Column:
        """A column's cells as stored values of this kind."""
        found = self.fetch(index)
        if found.kind is kind is Kind.TEXT:
            return found
        if Kind.TEXT not in (kind, found.kind):
            values = as_floats(found)
            if _can_stand_for(found.kind, kind, values):
                is_ready = values is found.values and kind is found.kind
                return found if is_ready else Column(found.name, kind, values)
        if found.kind is Kind.TEXT and kind is Kind.DATE:
            days = [columns.stored_value(Input(found.name, kind), t) for t in found.levels or ()]
            return Column(found.name, kind, columns.by_level(found, days))
        if not found.gaps().all():
            hint = BY_CODES if (found.kind, kind) == (Kind.TEXT, Kind.NUMBER) else ""
            raise DataError(
                f"{self.source}: the column {quoted(found.name)} is of type {found.kind}, but the "
                f"rules take {NEEDS[kind]} for it; convert the column{hint}"
            )
        if kind is Kind.TEXT:
            return Column(found.name, kind, np.full(self.n_rows, -1, np.int32), ())
        return Column(found.name, kind, np.full(self.n_rows, np.nan))

    def marks_of(self, column: Column) -> list[Value]:
        """The marks for missing that a rule file must record for a column that is learned from."""
        marks = set(column.missing)
        for mark in self.options.marks(column.kind, column.name):
            if isinstance(mark, float):
                marks |= {mark, float(np.float32(mark)) if column.values.dtype == "f4" else mark}
                continue
            is_word = typed_value(mark, Kind.NUMBER) is typed_value(mark, Kind.DATE) is None
            if is_word or mark in (column.levels or ()):
                marks.add(mark)
        return sorted(marks)

    def original(self, index: int, typed: bool = False) -> "pl.Series":
        """A column to be copied into results.

        It is untouched, except that with `typed` a file's text that is all numbers becomes numbers.
        """
        raise NotImplementedError("only files and databases are copied from")

    def written(self, name: str, row: int) -> str:
        """A cell's text, if the source is one of text."""
        return ""

    def _with_known_classes(self, column: Column, classes: Collection[Label]) -> Column:
        if column.kind is not Kind.TEXT or set(map(type, classes)) != {str}:
            return column
        return self._with_known_values(column, Input(column.name, Kind.TEXT, known=tuple(classes)))

    def _with_known_values(self, column: Column, declared: Input) -> Column:
        """In a saved file, read look-alikes as known values and spaces as missing. Else warn."""
        known, levels = declared.known or (), [str(level) for level in column.levels or ()]
        alike = columns.look_alikes(levels, known)
        counts = dict(zip(levels, columns.level_counts(column).tolist())) if alike else {}
        counts = {text: counts[text] for text in alike if counts[text]}
        mends = self.is_written and not self.options.as_is
        if counts and declared.name not in self.warned:
            self.warned.add(declared.name)
            text = next(iter(counts))
            cells = f" ({counted(sum(counts.values()), 'such cell')})" if self.is_whole else ""
            done = "was read as" if mends else "does not match"
            log.warning(
                f"{self.source}: {quoted(text)} in {quoted(declared.name)} {done} the known value "
                f"{quoted(alike[text])}{cells}. It has another case, padding or another Unicode "
                "form; frames and SQL compare text exactly, so mend it at its source"
            )
        if not mends:
            return column
        new = [alike.get(text, text) if text.strip() or text in known else None for text in levels]
        return column if new == levels else replace(columns.relevelled(column, new), mended=counts)


@dataclass(frozen=True)
class Wanted:
    """What a reader asks of a source, so that it can find its header and give no more."""

    inputs: Sequence[Input] = ()  # all of a program's, if there is one
    used: Collection[str] = ()
    columns: Sequence[str] = ()  # more that must be there
    optional: Sequence[str] = ()  # more that may be there
    only: bool = False  # whether any other column may be left unread
    ignore: Sequence[str | int] = ()
    target: str = ""
    weight: str | None = None
    count: str | None = None
    # The rest is for a sample, which is taken only if it has a size.
    sample: int | None = None
    seed: int = 0
    target_kind: Kind | None = None
    classes: Sequence[Label] = ()  # if a program has declared them
    has_classes: bool = True
    nominal: Sequence[str | int] = ()
    provisional: bool = False  # whether the caller will start again after an error; see ReadPlan

    @classmethod
    def by(cls, program: Program, *, columns: Sequence[str] = (), only: bool = True) -> Self:
        return cls(program.inputs, [item.name for item in program.used_inputs], columns, only=only)

    @property
    def required(self) -> list[str]:
        """The columns that must be there, the inputs aside."""
        return [*self.columns, *filter(None, (self.target, self.weight, self.count))]

    def positions(self, heading: Heading) -> list[int]:
        if self.only:
            chosen = set(heading.input_positions(self.inputs, self.used).values())
            chosen |= {at for at in map(heading.find, self.optional) if at is not None}
        else:
            chosen = set(range(len(heading.names))) - heading.positions(self.ignore)
        return sorted(chosen | heading.positions(self.required))

    def declared(self, heading: Heading) -> dict[int, Input]:
        """The input that each of the program's columns stands for."""
        places = heading.input_positions(self.inputs, self.used) if self.used else {}
        return {places[item.name]: item for item in self.inputs if item.name in places}

    def kinds(self, heading: Heading) -> dict[int, Kind]:
        return {index: item.kind for index, item in self.declared(heading).items()}


EVERYTHING = Wanted()


@dataclass(frozen=True)
class Remote:
    """The rows of a training set as an engine holds them. Memory has a sample, or a copy."""

    open: "Opener"
    n_rows: int  # those with an answer,
    n_left_out: int  # and those without
    target: str  # these three, and the values of `columns`, are the engine's names
    weight: str | None
    count: str | None
    mean_weights: tuple[float, ...] = ()  # for each class, the weight of one row of evidence
    bins: int = 0
    columns: Mapping[str, str] = field(default_factory=dict)  # by input

    @property
    def has_weights(self) -> bool:
        return self.weight is not None or self.count is not None


def as_batches(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The frames as parts of one table, which gives each warning once."""
    warned: set[str] = set()
    for frame in frames:
        frame.is_whole, frame.warned = False, warned
        yield frame


def default_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def _can_stand_for(found: Kind, wanted: Kind, values: np.ndarray) -> bool:
    if found is Kind.NUMBER and wanted is Kind.BOOLEAN:
        return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
    return found is wanted or (found is Kind.BOOLEAN and wanted is Kind.NUMBER)


def _distinct(names: Sequence[str]) -> list[str]:
    """Number the columns that share a name. None keeps it, since a rule could mean either."""
    distinct, taken = list(names), set(names)
    for name, places in _grouped(names).items():
        for number, place in enumerate(places if len(places) > 1 else (), 1):
            distinct[place] = f"{name} ({number})"
            while distinct[place] in taken:
                distinct[place] += "_"
    return distinct


def _grouped(names: Iterable[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for index, name in enumerate(names):
        positions[name].append(index)
    return dict(positions)
