"""The export targets, which `export` writes and `verify` runs.

To add one, write a module that defines `TARGET`, and list it in `TARGETS`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from rulekit.errors import SettingError, suggestion
from rulekit.export.options import ExportOptions
from rulekit.files import shipped_folder
from rulekit.options import options_in
from rulekit.progress import log
from rulekit.table.data import Cell

if TYPE_CHECKING:
    import jinja2

    from rulekit.language.program import Program

TARGETS = {
    "python": "rulekit.export.python",
    "sql": "rulekit.export.sql",
    "dbt": "rulekit.export.sql.dbt",
    "javascript": "rulekit.export.javascript",
    "java": "rulekit.export.java",
    "c": "rulekit.export.c",
    "pmml": "rulekit.export.pmml",
    "xlsx": "rulekit.export.workbook",
    "dmn": "rulekit.export.dmn",
}

# The options for the parts of an answer that a scorer which is not SQL gives in any case.
_WHOLE_ANSWER = ("proba", "explain", "fingerprint")

Given = dict[str, Cell]  # a row, as a scorer takes it
Content = TypeVar("Content", str, bytes)


class Reply(NamedTuple):
    """A scorer's answer for a row. What it does not give is None."""

    prediction: Any = None
    probabilities: Sequence[Any] | None = None
    rule: str | None = None
    error: str | None = None
    more: Mapping[str, Any] = {}  # emitted numbers and reasons, under the names of their columns
    is_rounded: bool = False  # its numbers have only the 15 digits of a spreadsheet


class ExportedScorer(Protocol):
    """An export that is ready to be executed."""

    name: str
    version: str
    fingerprint: str | None
    text: str
    gives: tuple[str, ...]
    keeps_types: bool  # some engines give a boolean as 0 or 1

    def holds(self, row: Given) -> bool:
        """Whether the target can represent the row's values."""

    def replies(self, rows: Sequence[Given]) -> list[list[Reply]]:
        """For each row, what each way of calling the scorer gives."""

    def fresh_text(self) -> str:
        """What an export made now, in the same way, would be."""


_Running = AbstractContextManager[ExportedScorer]


@dataclass(frozen=True)
class Target(Generic[Content]):
    title: str  # for messages, as in "a Python module"
    options: tuple[str, ...]  # the fields of `ExportOptions` that act on it
    printer: Callable[["Program", ExportOptions], Content]
    suffixes: tuple[str, ...] = ()  # of its files
    # From the program, an export's text and the name of its file. None if a database runs it.
    run: Callable[["Program", Content, str | None], _Running] | None = None
    # By the suffix of an export, that of the file which `write(..., declarations=True)` gives.
    declarations: Mapping[str, str] = field(default_factory=dict)
    # If a file's name must match the scorer's: the `name` option, from the path and the one given.
    name_for: Callable[[Path, str], str] | None = None
    unloadable: tuple[str, ...] = ()  # suffixes under which a runtime would misread it
    is_binary: bool = False

    def write(self, program: "Program", **keywords: Any) -> Content:
        """The text of an export. The keywords are fields of `ExportOptions`."""
        given = {k: v for k, v in keywords.items() if not (self.run and k in _WHOLE_ANSWER)}
        if foreign := sorted(given.keys() - set(self.options)):
            known = options_in(ExportOptions)
            flags = (known[key].flag if key in known else f"--{key}" for key in foreign)
            raise SettingError(f"{self.title} takes no {' or '.join(flags)}")
        return self.printer(program, ExportOptions(**given))


def unused_name(stem: str, taken: Counter[str]) -> str:
    """The stem, or else `stem_2` and so on. It is then taken."""
    name = stem
    while name in taken:
        taken[stem] += 1
        name = f"{stem}_{taken[stem]}"
    taken[name] = 1
    return name


def rank_names(top: int) -> list[str]:
    return [f"reason_{rank}" for rank in range(1, top + 1)]


def answer_parts(program: "Program", more: Iterable[str]) -> tuple[str, ...]:
    """What a scorer that is not SQL gives."""
    return "prediction", *(["probabilities"] if program.output.classes else []), "rule", *more


def target_named(name: str) -> Target:
    if name not in TARGETS:
        near = suggestion(name, TARGETS) or f". Choose from: {', '.join(TARGETS)}"
        raise SettingError(f'unknown target "{name}"{near}')
    target: Target = import_module(TARGETS[name]).TARGET
    return target


def export(program: "Program", name: str, /, **options: object) -> str | bytes:
    """An export that a user asked for: text, or the bytes of a workbook."""
    text = target_named(name).write(program, **options)
    warn_of_rows(program)
    return text


def export_files(
    program: "Program", name: str, path: Path, /, **options: object
) -> dict[Path, str | bytes]:
    """An export that is to be saved at `path`, and the declarations that go beside it."""
    target = target_named(name)
    suffix: str | None = path.suffix.lower()
    if suffix in target.unloadable or (target.is_binary and suffix not in target.suffixes):
        raise SettingError(
            f"{path}: {target.title} would not load under this name; end it in "
            f"{target.suffixes[-1]}"
        )
    if target.name_for and not options.get("declarations"):
        options["name"] = target.name_for(path, str(options.get("name") or ""))
    files = {path: export(program, name, **options)}
    if (suffix := target.declarations.get(path.suffix)) and not options.get("declarations"):
        beside = path.with_suffix(suffix)
        if beside.is_file() and b"Written by rulekit" not in beside.read_bytes():
            raise SettingError(
                f"{beside} would be replaced by this export's declarations, and rulekit did not "
                "write it; choose another name for the export"
            )
        files[beside] = target.write(program, **options | {"declarations": True})
    return files


def warn_of_rows(program: "Program") -> None:
    """Call this when a rule file or an export is written."""
    from rulekit.language.examples import Examples

    n_rows = sum(len(step.values) for step in program.steps if isinstance(step, Examples))
    if n_rows:
        log.warning(
            f"this model holds training rows ({n_rows:,} examples), and so does each export; "
            "guard them as you guard the table"
        )


def templates_for(target: str) -> "jinja2.Environment":
    """The templates in `templates/<target>/`."""
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped_folder("templates") / target),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
