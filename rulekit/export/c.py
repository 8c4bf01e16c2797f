"""Write a program as C99 that allocates nothing, and run it with the machine's compiler."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence

from rulekit.errors import UnsupportedError
from rulekit.export.braces import OWN_NAMES, BracePrinter
from rulekit.export.node_table import BATCH, HASHES, NodeTable, Sieve, sieve
from rulekit.export.options import ExportOptions
from rulekit.export.printer import Names
from rulekit.export.request import Request, check_name, recorded
from rulekit.export.statements import Statement, Term, Variable, Verbatim
from rulekit.export.tabled import decide_in
from rulekit.export.targets import Target
from rulekit.export.toolchains import Build, Toolchain, label_word, rendered, tool, version_of
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind
from rulekit.wording import quoted

_PREFIX = "scorer"
# With those of C++, which may read the header, and the macros that compilers and libraries define.
_KEYWORDS = (
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl complex concept const const_cast consteval "
    "constexpr constinit continue decltype default delete do double dynamic_cast else enum errno "
    "explicit export extern false far float for friend goto i386 if imaginary inline int interface "
    "linux long math_errhandling mips mutable namespace near new noexcept noreturn not not_eq "
    "nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "restrict return short signed sizeof small sparc static static_assert static_cast stderr stdin "
    "stdout struct sun switch template this thread_local throw true try typedef typeid typename "
    "typeof typeof_unqual union unix unsigned using virtual void volatile wchar_t while xor xor_eq"
)
_ESCAPES = {byte: f"\\{byte:03o}" for byte in (*range(32), *range(127, 256))}
_ESCAPES |= str.maketrans({'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"})


def to_c(program: Program, options: ExportOptions) -> str:
    """The source, which stands alone, or with `declarations` its header.

    Every public name starts with `name`.
    """
    name = options.name or _PREFIX
    check_name(name, r"(?!rules(_|$))[A-Za-z]\w*", "churn")
    decide = decide_in(_C, Request("C", program, options))
    words = sorted(decide.printer.codes)
    return decide.render(
        "scorer.h.j2" if options.declarations else "scorer.c.j2",
        name=name,
        labels=list(map(label_word, program.output.classes or ())),
        BATCH=BATCH,
        HASHES=HASHES,
        words=words,
        codes=[int(decide.printer.codes[word]) for word in words],
    )


class _C(BracePrinter):
    RESERVED = (
        f"{_KEYWORDS} fabs isnan isfinite size_t int32_t span is among_texts rounded exp_of log_of "
        f"if_finite smaller larger either {OWN_NAMES}"
    )
    TYPES = {"number": "double", "integer": "int", "text": "span"}  # noqa: RUF012
    LIBRARY = {  # noqa: RUF012
        "abs": "fabs",
        "exp": "exp_of",
        "log": "log_of",
        "finite": "if_finite",
        "min": "smaller",
        "max": "larger",
    }
    NAN, INFINITY, NULL = "NAN", "INFINITY", "NULL"
    CAMEL_CASE = False
    IS_NAN, IS_NULL, IS_NOT_NULL = "isnan({})", "{}.start == NULL", "{}.start != NULL"
    SAME_TEXT, AMONG = "is({name}, {text})", "{function}({name}, {set}, COUNT({set}))"
    PART = "part_{}(row, v, at, out)"
    SELECTS = READS_IN_PLACE = True
    ROOM = 20  # more would take over ten seconds to compile

    def __init__(self, request: Request, is_tabled: bool) -> None:
        super().__init__(request, is_tabled)
        names = Names(_KEYWORDS)
        self.fields = {item.name: names.new(item.name) for item in request.circuit.inputs}
        self.ROW = {"row": f"const {request.options.name or _PREFIX}_row *row"}
        self.sieves: list[Sieve] = []

    def text(self, text: str) -> str:
        if "\0" in text:
            raise UnsupportedError(f"C's strings cannot hold {quoted(text)}, which has a NUL in it")
        spelled = text.encode().decode("latin-1").translate(_ESCAPES)
        return '"' + re.sub(r"(?<=\?)\?", r"\\?", spelled) + '"'  # ?? starts a trigraph

    def read(self, item: Input) -> str:
        field = f"row->{self.fields[item.name]}"
        return self.call("text", field) if item.kind is Kind.TEXT else field

    def replacing(self, variable: Variable, condition: str, new: str) -> str:
        new = self.call("text", new) if self.type_of(variable) == "text" else new
        return super().replacing(variable, condition, new)

    def discarding(self, names: Iterable[str]) -> list[Statement]:
        return [Verbatim(f"(void){name}") for name in names]

    def walking(self, table: NodeTable) -> str:
        """A sieve takes more room than a walk, and is quicker where the compiler has vectors."""
        if (found := sieve(table)) is None:
            return super().walking(table)
        table.drop_nodes()
        self.sieves.append(found)
        return f"sift_{len(self.sieves)}(v, at + {table.first_block})"

    def rounded(self, product: Term) -> Term:
        """A compiler may turn a quotient into a product, so both are rounded."""
        return Term(self.call("rounded", product.text), may_be_infinite=product.may_be_infinite)


def _build(texts: Sequence[str]) -> Build:
    command, *options = shlex.split(os.environ.get("CC") or "cc")
    compiler = tool(command, "a C compiler such as gcc or clang, or name yours in CC")
    options += shlex.split(os.environ.get("CFLAGS", "-O2"))
    sources = {"driver.c": rendered("c", "driver.c.j2", count=len(texts))}
    for index, text in enumerate(texts):
        name = recorded(text)[1].name or _PREFIX
        check_name(name, r"\w+", "churn")
        sources[f"caller{index}.c"] = rendered("c", "caller.c.j2", name=name, index=index)
    files = sources | {f"scorer{index}.c": text for index, text in enumerate(texts)}
    compiling = [compiler, *options, *sources, "-o", "driver.exe", "-lm"]
    return Build(files, compiling, ["driver.exe"], version_of(compiler, "-dumpversion"))


TOOLCHAIN = Toolchain("C", to_c, _build, has_typed_labels=False, cannot_hold="\0\ud800-\udfff")
_OPTIONS = ("emit", "reasons", "name", "declarations")
TARGET = Target("C source", _OPTIONS, to_c, (".c",), TOOLCHAIN.run, declarations={".c": ".h"})
