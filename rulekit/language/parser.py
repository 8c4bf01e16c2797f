"""Read a rule file. Nothing in one is ever executed."""

from contextlib import suppress
from pathlib import Path

from rulekit.errors import Problem, RuleFileError, RulekitError
from rulekit.files import PathLike
from rulekit.language.annotations import read_requirement
from rulekit.language.bodies import BodyReader
from rulekit.language.bulk import WORTHWHILE_SIZE, BulkReader, Surprise
from rulekit.language.claims import Requirement, ValueRequirement
from rulekit.language.limits import MAX_FILE_BYTES
from rulekit.language.program import Program
from rulekit.language.syntax import Fault, syntax_tree
from rulekit.language.validator import validate


def parse(text: str, source: str = "<text>") -> Program:
    """`source` names the text in messages."""
    if len(text) > WORTHWHILE_SIZE:
        bulk = BulkReader(text)
        with suppress(Surprise, RuleFileError):
            program = _parse(bulk.outline, source, bulk)
            if not bulk.unread:
                return program
    return _parse(text, source, BodyReader())


def parse_requirement(
    text: str, program: Program, source: str = "--require"
) -> Requirement | ValueRequirement:
    """A claim such as `if DEROG >= 3 then "bad"`, about this program."""
    reader = BodyReader()
    reader.take_in(program)
    try:
        return read_requirement(syntax_tree(text, "requirement"), reader)
    except Fault as fault:
        raise RuleFileError(source, [fault.problem]) from None


def read_program(path: PathLike) -> Program:
    return parse(read_source(path), str(path))


def read_source(path: PathLike) -> str:
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise RulekitError(f"{path}: a rule file can be at most {MAX_FILE_BYTES:,} bytes")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RulekitError(f"{path}: cannot read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = Problem(line, 1, "this is not UTF-8 text; save the rule file as UTF-8")
        raise RuleFileError(str(path), [problem]) from None


def _parse(text: str, source: str, reader: BodyReader) -> Program:
    try:
        if program := validate(text, reader):
            return program
    except Fault as fault:
        reader.problems.append(fault.problem)
    raise RuleFileError(source, sorted(reader.problems))
