"""Write a program as an ES module with its TypeScript types, and run one on node."""

import re
from collections.abc import Sequence
from pathlib import Path

from rulekit.export.braces import OWN_NAMES, BracePrinter
from rulekit.export.options import ExportOptions
from rulekit.export.request import Request
from rulekit.export.statements import Type, Variable
from rulekit.export.tabled import decide_in
from rulekit.export.targets import Target
from rulekit.export.toolchains import Built, Toolchain, rendered, tool, version_of, write_all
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
    labels = [decide.printer.remark(label) + ("n" if is_big else "") for label in classes]
    template = "module.d.ts.j2" if options.declarations else "module.js.j2"
    shares = [f"details[{c + 1}]" for c in range(len(classes))]
    return decide.render(template, labels=labels, shares=shares)


class _JavaScript(BracePrinter):
    RESERVED = (
        "arguments await break case catch class const continue debugger default delete do else "
        "enum eval export extends false finally for function if implements import in instanceof "
        "interface let new null package private protected public return static super switch this "
        "throw true try typeof undefined var void while with yield compare refuse converted "
        f"mainReasons emitted {OWN_NAMES}"
    )
    LIBRARY = {  # noqa: RUF012
        "abs": "Math.abs",
        "sqrt": "Math.sqrt",
        **dict.fromkeys(["min", "least"], "Math.min"),
        **dict.fromkeys(["max", "greatest"], "Math.max"),
    }
    ROW = {"row": "row"}  # noqa: RUF012
    NAN, INFINITY = "NaN", "Infinity"
    EQUAL, UNEQUAL = "===", "!=="
    INDENT = "  "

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

    def declaration(self, name: str, type: Type, is_reassigned: bool) -> str:
        return f"{'let' if is_reassigned else 'const'} {name}"

    def parameter(self, variable: Variable) -> str:
        return variable.name

    def read(self, item: Input) -> str:
        name = self.text(item.name)
        is_word = re.fullmatch(r"[A-Za-z_]\w*", item.name, re.ASCII)
        return self.call(
            _READERS[item.kind], name, f"row.{item.name}" if is_word else f"row[{name}]"
        )

    def is_nan(self, name: str) -> str:
        return f"Number.isNaN({name})"

    def same_text(self, name: str, text: str, wanted: bool) -> str:
        return f"{name} {self.EQUAL if wanted else self.UNEQUAL} {text}"

    def among(self, variable: Variable, constant: str) -> str:
        return f"{constant}.has({variable.name})"

    def calling_part(self, index: int) -> str:
        return f"part{index}(row, out)"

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


def _build(folder: Path, texts: Sequence[str]) -> Built:
    node = tool("node", "Node.js, version 16 or later")
    write_all(folder, {f"scorer{index}.mjs": text for index, text in enumerate(texts)})
    write_all(folder, {"driver.mjs": rendered("javascript", "driver.mjs.j2", count=len(texts))})
    return Built([node, "driver.mjs"], version_of(node, "--version"))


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
