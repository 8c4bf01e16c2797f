"""Read XML with its line numbers. A DTD is refused, so no entity is ever resolved or fetched."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from rulekit.errors import UnsupportedError

MAX_DEPTH = 1_000


@dataclass(eq=False)
class Element:
    """Tags and attributes are without their namespaces."""

    tag: str
    attributes: dict[str, str]
    place: str
    children: list["Element"] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)  # of its text

    @property
    def text(self) -> str:
        return "".join(self.parts).strip()

    def get(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def all(self, *tags: str) -> Iterator["Element"]:
        return (child for child in self.children if child.tag in tags)

    def first(self, *tags: str) -> "Element | None":
        return next(self.all(*tags), None)

    def one(self, *tags: str) -> "Element":
        if (found := self.first(*tags)) is None:
            raise self.refusal(f"{self.tag} has no {tags[0]}; save the file again from its tool")
        return found

    def refusal(self, why: str) -> UnsupportedError:
        return UnsupportedError(f"{self.place}: {why}")


def text_of(node: Element | None) -> str:
    """DMN keeps each expression in a child of its own."""
    text = node and node.first("text")
    return text.text if text else ""


def read_xml(path: Path) -> Element:
    parser, stack = expat.ParserCreate(namespace_separator=" "), [Element("", {}, "")]

    def start(tag: str, attributes: dict[str, str]) -> None:
        own = {name.rpartition(" ")[2]: value for name, value in attributes.items()}
        element = Element(tag.rpartition(" ")[2], own, f"line {parser.CurrentLineNumber}")
        if len(stack) > MAX_DEPTH:
            raise element.refusal(f"elements nest more than {MAX_DEPTH:,} deep, the limit")
        stack[-1].children.append(element)
        stack.append(element)

    def refuse_dtd(*_: object) -> None:
        line = parser.CurrentLineNumber
        raise UnsupportedError(f"line {line}: a DOCTYPE is never read; delete it and its entities")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: stack.pop()
    parser.CharacterDataHandler = lambda text: stack[-1].parts.append(text)
    parser.StartDoctypeDeclHandler = refuse_dtd
    try:
        with path.open("rb") as stream:
            parser.ParseFile(stream)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise UnsupportedError(f"it is not XML ({error}); save it again from its tool") from None
    return stack[0].children[0]
