"""Write a program as an ES module with its TypeScript types, and run one on node."""

import re
from collections.abc import Sequence

from rulekit.export.braces import OWN_NAMES, BracePrinter
from rulekit.export.options import ExportOptions
from rulekit.export.request import Request
from rulekit.export.tabled import decide_in
from rulekit.export.targets import Target
from rulekit.export.toolchains import Build, Toolchain, rendered, tool, version_of
from rulekit.language.examples import Examples, Method
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind

_READERS = {Kind.NUMBER: "number", Kind.TEXT: "text", Kind.BOOLEAN: "flag", Kind.DATE: "day"}
_LARGEST_EXACT = 2**53 - 1


def to_javascript(program: Program, options: ExportOptions) -> str:
    """The text of the module or, with `declarations`, of its `.d.ts` file."""
    decide = decide_in(_JavaScript, Request("JavaScript", program, options))
    classes = program.output.classes or ()
    is_big = any(isinstance(label, int) and abs(label) > _LARGEST_EXACT for label in classes)
    labels = [decide.printer.literal(label) + ("n" if is_big else "") for label in classes]
    template = "module.d.ts.j2" if options.declarations else "module.js.j2"
    stored = [f"details[{n}]" for n in range(1 + len(classes))]
    fired, *shares = decide.details if decide.is_plain else stored
    return decide.render(template, labels=labels, fired=fired, shares=shares)


class _JavaScript(BracePrinter):
    RESERVED = (
        "arguments await break case catch class const continue debugger default delete do else "
        "enum eval export extends false finally for function if implements import in instanceof "
        "interface let new null package private protected public return static super switch this "
        "throw true try typeof undefined var void while with yield compare refuse converted "
        f"mainReasons emitted {OWN_NAMES}"
    )
    ROW = {"row": "row"}  # noqa: RUF012
    NAN, INFINITY = "NaN", "Infinity"
    EQUAL, UNEQUAL = "===", "!=="
    INDENT = "  "
    IS_NAN, IS_NULL, IS_NOT_NULL = "Number.isNaN({})", "{} === null", "{} !== null"
    DECLARATION, REASSIGNABLE, PARAMETER = "const {name}", "let {name}", "{name}"
    AMONG, PART = "{set}.has({name})", "part{}(row, out)"
    ROOM = 5  # V8 optimizes no function of over 60 kB of bytecode

    def __init__(self, request: Request, is_tabled: bool) -> None:
        super().__init__(request, is_tabled)
        self.examples: list[dict[str, object]] = []

    def text(self, text: str) -> str:
        """Letters of any script stay as they are."""
        spell = super().text
        parts = (c if c.isalpha() else spell(c)[1:-1] for c in text)
        return spell(text) if text.isascii() else f'"{"".join(parts)}"'.replace("<", "\\u003c")

    def number(self, value: float) -> str:
        return super().number(value).removesuffix(".0")

    def read(self, item: Input) -> str:
        name = self.text(item.name)
        is_word = re.fullmatch(r"[A-Za-z_]\w*", item.name, re.ASCII)
        cell = f"row.{item.name}" if is_word else f"row[{name}]"
        return self.call(_READERS[item.kind], name, cell)

    def define_examples(self, table: Examples, name: str) -> str:
        self.helpers.update(["exp"] if table.method is Method.RADIAL else [])
        kinds = [self.request.program.subject(subject).kind for subject in table.subjects]
        outcomes = table.outcomes(self.request.program.output.n_classes).tolist()
        rows = [
            f"[{', '.join(map(self.value, kinds, row))}, [{', '.join(map(self.number, outcome))}]]"
            for row, outcome in zip(table.rows(), outcomes)
        ]
        scales = [self.number(scale or 0) for scale in table.scales]
        function = self.names.new(f"compare {table.name}")
        self.examples.append({"name": function, "table": table, "scales": scales, "rows": rows})
        return function


def _build(texts: Sequence[str]) -> Build:
    node = tool("node", "Node.js, version 16 or later")
    files = {f"scorer{index}.mjs": text for index, text in enumerate(texts)}
    files["driver.mjs"] = rendered("javascript", "driver.mjs.j2", count=len(texts))
    return Build(files, (), [node, "driver.mjs"], version_of(node, "--version"))


TOOLCHAIN = Toolchain("Node.js", to_javascript, _build)
TARGET = Target(
    "a JavaScript module",
    ("emit", "reasons", "declarations"),
    to_javascript,
    suffixes=(".js", ".mjs"),
    run=TOOLCHAIN.run,
    declarations={".js": ".d.ts", ".mjs": ".d.mts"},
    unloadable=(".cjs", ".cts"),  # CommonJS
)
