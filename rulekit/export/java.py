"""Write a program as one Java class, and run one on a JDK."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from rulekit.errors import SettingError, UnsupportedError
from rulekit.export.braces import MATH, OWN_NAMES, BracePrinter
from rulekit.export.options import ExportOptions
from rulekit.export.request import Request, check_name
from rulekit.export.statements import Type
from rulekit.export.tabled import decide_in
from rulekit.export.targets import Target
from rulekit.export.toolchains import Build, Toolchain, rendered, tool, version_of
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Value

JDK = "a JDK, version 11 or later"
_QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")  # for a JVM that runs briefly

_KEYWORDS = (
    "abstract assert boolean break byte case catch char class const continue default do double "
    "else enum extends false final finally float for goto if implements import instanceof int "
    "interface long native new null package permits private protected public record return "
    "sealed short static strictfp super switch synchronized this throw throws transient true try "
    "var void volatile while yield"
)
# The class cannot have the name of one that it holds or uses.
_TAKEN = (
    r"Answer|Part\d+|ArrayList|Arrays|Boolean|Collections|DateTimeParseException|Double|HashMap|"
    r"IllegalArgumentException|Integer|LinkedHashMap|List|LocalDate|LocalDateTime|Long|Map|Math|"
    r"Number|Object|String|_|java"
)
_LABEL_TYPES = {str: "String", int: "Long", bool: "Boolean"}
_LONGEST_LITERAL = 65_535  # bytes, and a character may take six


def to_java(program: Program, options: ExportOptions) -> str:
    """The text of the class. `name` may start with a package, as in `com.bank.Churn`."""
    name = options.name or "Scorer"
    word = rf"(?!({_KEYWORDS.replace(' ', '|')})\b)[A-Za-z_]\w*"
    check_name(name, rf"({word}\.)*(?!({_TAKEN})$){word}", "com.bank.Churn")
    package, _, own_name = name.rpartition(".")
    classes = program.output.classes or ()
    if any(isinstance(label, int) and not -(2**63) <= label < 2**63 for label in classes):
        raise UnsupportedError("a class is too large for Java's long; make the classes text")
    label = _LABEL_TYPES[type(classes[0])] if classes else "Double"
    decide = decide_in(_Java, Request("Java", program, options))
    return decide.render("Scorer.java.j2", package=package, name=own_name, label=label)


class _Java(BracePrinter):
    RESERVED = f"{_KEYWORDS} {OWN_NAMES} wait notify notifyAll"
    LIBRARY = MATH | {"equals": "same"}
    ROW = {"numbers": "double[] numbers", "texts": "String[] texts"}  # noqa: RUF012
    NAN, INFINITY = "Double.NaN", "Double.POSITIVE_INFINITY"
    IS_NAN, SAME_TEXT, AMONG = "Double.isNaN({})", "{text}.equals({name})", "among({name}, {set})"
    PART = "Part{}.run(numbers, texts, v, at, out)"

    def __init__(self, request: Request, is_tabled: bool) -> None:
        super().__init__(request, is_tabled)
        numbers, texts = count(), count()
        self._places = {
            item.name: (index, next(texts if item.kind is Kind.TEXT else numbers))
            for index, item in enumerate(request.circuit.inputs)
        }

    def text(self, text: str) -> str:
        size = _LONGEST_LITERAL // (1 if text.isascii() and "\0" not in text else 6) - 1
        spell = super().text
        if len(text) <= size:
            return spell(text)
        pieces = (spell(text[start : start + size]) for start in range(0, len(text), size))
        return 'String.join("",\n    ' + ",\n    ".join(pieces) + ")"

    def new_array(self, items: Iterable[Value], type: Type = "text") -> str:
        """A large model's arrays are packed into text, which costs its class no code."""
        items = list(items)
        if not (self.is_tabled and len(items) > 20):
            return f"new {self.TYPES[type]}[] {{{self.array(items, type, 64)}}}"
        texts = list(map(str, items))
        if type == "text":
            lengths = (len(text.encode("utf-16-le", "surrogatepass")) // 2 for text in texts)
            packed = "".join(f"{length}:{text}" for length, text in zip(lengths, texts))
        else:
            packed = " ".join(texts).replace("inf", "Infinity")
        return self.call(f"unpack{type.title()}s", self.text(packed))

    def read(self, item: Input) -> str:
        index, place = self._places[item.name]
        if item.kind is Kind.TEXT:
            return f"texts[{place}]"
        check = {Kind.BOOLEAN: "flag", Kind.DATE: "day"}.get(item.kind)
        return self.call(check, str(index), f"numbers[{place}]") if check else f"numbers[{place}]"


def _name_for(path: Path, name: str) -> str:
    if path.suffix != ".java":
        return name
    if name and name.rpartition(".")[2] != path.stem:
        wanted = path.with_stem(name.rpartition(".")[2])
        raise SettingError(f"Java needs the class {name} to be in {wanted}, not in {path}")
    if not path.stem.isidentifier():
        raise SettingError(f"{path} cannot name a Java class; call it something like Churn.java")
    return name or ("" if path.stem == "Scorer" else path.stem)


def java_build(
    classes: Mapping[str, str], arguments: Sequence[str], *options: str, path: str = "."
) -> Build:
    """`classes` has the text of each by its name. `options` are the JVM's."""
    files = {f"{name}.java": text for name, text in classes.items()}
    compiling = [tool("javac", JDK), *(f"-J{option}" for option in _QUICK_START), "-proc:none"]
    compiling += ["-cp", path, "-encoding", "UTF-8", "--release", "11", "-d", ".", *files]
    start = [tool("java", JDK), *_QUICK_START, *options, "-cp", path, "RulekitDriver", *arguments]
    return Build(files, compiling, start, version_of(start[0], "-version"))


def _build(texts: Sequence[str]) -> Build:
    names, sources = [], {"RulekitDriver": rendered("java", "Driver.java.j2")}
    for text in texts:
        # The code is what counts: a team may have moved the class, or renamed it.
        own = re.search(r"^public (?:final )?class (\w+)", text, re.MULTILINE)
        package = re.search(r"^package ([\w.]+);", text, re.MULTILINE)
        stem = own[1] if own else "Scorer"
        names.append(f"{package[1]}.{stem}" if package else stem)
        sources[stem] = text
    return java_build(sources, names)


TOOLCHAIN = Toolchain("Java", to_java, _build)
_OPTIONS = ("emit", "reasons", "name")
TARGET = Target("a Java class", _OPTIONS, to_java, (".java",), TOOLCHAIN.run, name_for=_name_for)
