"""Build exports with their language's own tools, and score rows in the process that results.

Each target has a driver, which answers one line with one line. Words are parted by spaces. A word
is `-` for missing, or a letter and a value: `n` a double, `i` an integer, `b` 0 or 1, `d` days
since 1970, `t` UTF-8 text in hex. A question is a scorer's index, then each input's name and
value. An answer is `=`, the label alone, and then the whole answer: label, rule, probabilities,
emitted numbers and reasons. An error is `!` and its text. Any other line is the scorer's own noise.
"""

import datetime
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rulekit.errors import RulekitError
from rulekit.export.options import ExportOptions
from rulekit.export.request import recorded
from rulekit.export.targets import Given, Reply, answer_parts, rank_names, templates_for
from rulekit.language.program import Program
from rulekit.language.values import Label, Value, day_number
from rulekit.table.data import Cell

_COMPLAINT = 600  # so many characters of a tool's messages are shown
_READERS: dict[str, Callable[[str], Value | None]] = {
    "-": lambda _: None,
    "n": float,
    "i": int,
    "b": lambda digit: digit == "1",
    "t": lambda digits: bytes.fromhex(digits).decode(errors="replace"),
}


class Build(NamedTuple):
    """How to get a driver from an empty folder."""

    files: Mapping[str, str]
    compile: Sequence[str]  # a command, unless it is empty
    start: Sequence[str]  # its program may be in the folder
    version: str


Ask = Callable[[str], list[Value | None]]  # from a question to the values of its answer


@dataclass(frozen=True)
class Toolchain:
    name: str
    write: Callable[[Program, ExportOptions], str]  # the export
    build: Callable[[Sequence[str]], Build]  # from the exports' texts
    has_typed_labels: bool = True  # if not, a label comes back as its text
    cannot_hold: str = "\ud800-\udfff"  # characters, as in a regular expression

    @contextmanager
    def run(self, program: Program, text: str, file: str | None) -> Iterator["ForeignScorer"]:
        with self.run_all([(program, text)], file) as (scorer,):
            yield scorer

    @contextmanager
    def run_all(
        self, exports: Sequence[tuple[Program, str]], file: str | None = None
    ) -> Iterator[list["ForeignScorer"]]:
        """Several exports share one build and one process, since starting those takes longest."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rulekit-")))
            try:
                build = self.build([text for _, text in exports])
                ask = stack.enter_context(_driver(build, folder))
            except ToolError as error:
                told = str(error).replace(f"{folder}{os.sep}", "")
                raise RulekitError(f"{file or 'the scorer'}: cannot be run: {told}") from None
            yield [ForeignScorer(self, ask, build.version, n, *e) for n, e in enumerate(exports)]


class ToolError(Exception):
    """What a compiler or a runtime said as it failed."""


def tool(command: str, needs: str) -> str:
    """The path of a program."""
    if path := shutil.which(command):
        return str(Path(path).absolute())
    raise RulekitError(f"cannot run this scorer: `{command}` is not on the PATH; install {needs}")


def rendered(target: str, template: str, **facts: object) -> str:
    return templates_for(target).get_template(template).render(facts)


def output_of(*command: str | Path, folder: Path | None = None) -> str:
    result = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode:
        raise ToolError((result.stderr or result.stdout).strip()[:_COMPLAINT])
    return result.stdout + result.stderr


def version_of(*command: str) -> str:
    found = re.search(r"\d+(\.\d+)+|\d+", output_of(*command))
    return found[0] if found else ""


@contextmanager
def _driver(build: Build, folder: Path) -> Iterator[Ask]:
    for name, text in build.files.items():
        (folder / name).write_bytes(text.encode())
    if build.compile:
        output_of(*build.compile, folder=folder)

    def ask(question: str) -> list[Value | None]:
        assert process.stdin and process.stdout
        with suppress(OSError):  # a process that has ended is told by its output
            process.stdin.write(question.encode())
            process.stdin.flush()
        for line in process.stdout:
            if line.startswith((b"= ", b"! ")):
                sign, *words = line.decode(errors="replace").split()
                values = [_READERS[word[0]](word[1:]) for word in words]
                if sign == "!":
                    raise ToolError(values[0])
                return values
        status = process.wait()
        errors.seek(0)
        told = errors.read(_COMPLAINT).decode(errors="replace").strip()
        raise ToolError(told or f"it stopped with status {status}")

    command, pipe = [str(folder / build.start[0]), *build.start[1:]], subprocess.PIPE
    with (folder / "errors.txt").open("a+b") as errors:
        process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=errors)
        try:
            ask("")  # a driver's first line says that its scorers have loaded
            yield ask
        finally:
            process.kill()
            process.communicate()


class ForeignScorer:
    """An export in a driver's process."""

    keeps_types = True

    def __init__(
        self, chain: Toolchain, ask: Ask, version: str, index: int, program: Program, text: str
    ) -> None:
        self.chain, self.ask, self.index = chain, ask, index
        self.name, self.version, self.program, self.text = chain.name, version, program, text
        self.fingerprint, self.options = recorded(text)
        self.more = [*self.options.emit, *rank_names(self.options.reasons)]
        self.gives = answer_parts(program, self.more)
        classes = () if chain.has_typed_labels else program.output.classes or ()
        self._labels: dict[Value | None, Label] = {label_word(label): label for label in classes}
        self._foreign = re.compile(f"[{chain.cannot_hold}]")

    def holds(self, row: Given) -> bool:
        return not any(isinstance(v, str) and self._foreign.search(v) for v in row.values())

    def replies(self, rows: Sequence[Given]) -> list[list[Reply]]:
        return list(map(self._replies, rows))

    def fresh_text(self) -> str:
        return self.chain.write(self.program, self.options)

    def _replies(self, row: Given) -> list[Reply]:
        cells = (_word(part) for cell in row.items() for part in cell)
        try:
            values = self.ask(" ".join([str(self.index), *cells]) + "\n")
        except (ToolError, ValueError, KeyError) as error:
            return [Reply(error=str(error))]
        n_classes = self.program.output.n_classes
        if not len(self.options.emit) <= len(values) - 3 - n_classes <= len(self.more):
            return [Reply(error="the answer has other parts than the rules and its header say")]
        alone, label, rule, *rest = values
        alone, label = (self._labels.get(text, text) for text in (alone, label))
        more = dict.fromkeys(self.more) | dict(zip(self.more, rest[n_classes:]))
        return [Reply(label, rest[:n_classes] or None, str(rule), more=more), Reply(alone)]


def label_word(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _word(value: Cell) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return "t" + value.encode().hex()
    if isinstance(value, bool):
        return f"b{value:d}"
    if isinstance(value, datetime.date):
        return f"d{day_number(value):.0f}"
    return "n" + repr(float(value)).replace("inf", "Infinity").replace("nan", "NaN")
