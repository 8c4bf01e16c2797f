"""Text to a syntax tree and its comments, with a plain message where the grammar does not fit."""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import lark
from lark import Token, Tree, UnexpectedCharacters, UnexpectedToken

from rulekit.errors import Problem, RulekitError, suggestion
from rulekit.files import replacing, shipped_folder
from rulekit.language.formats import FORMAT_VERSION
from rulekit.language.rules import NO_COMMENTS, Comments
from rulekit.language.spelling import RESERVED, SOFT_KEYWORDS
from rulekit.wording import listed

_STARTS = ["start", "condition", "outcome", "example", "requirement"]


@cache
def grammar() -> lark.Lark:
    """The parser. Building it takes longer than most commands, so it is kept beside the bytecode.

    lark's own cache is in the shared temporary folder, and is not written atomically.
    """
    digest = hashlib.sha256(f"{lark.__version__} {_STARTS} {_source()}".encode()).hexdigest()
    kept = Path(cache_from_source(__file__)).with_suffix(f".{digest[:16]}.lark")
    # A damaged pickle can raise anything, and is then built again.
    with suppress(Exception), kept.open("rb") as stream:
        return lark.Lark.load(stream)
    parser = build_parser()
    with suppress(OSError, RulekitError):
        kept.parent.mkdir(exist_ok=True)
        with replacing(kept) as stream:
            parser.save(stream)
    return parser


def build_parser(strict: bool = False) -> lark.Lark:
    return lark.Lark(_source(), parser="lalr", lexer="basic", start=_STARTS, strict=strict)


def _source() -> str:
    return (shipped_folder("grammar") / "rules.lark").read_text(encoding="utf-8")


Syntax = Any  # a lark Tree or Token; the grammar gives the shape of each
NAME_TOKENS = frozenset({"NAME", "QUOTED_NAME", "SPARE", *map(str.upper, SOFT_KEYWORDS)})

_FIRST_LINE = f"a rule file starts with the line: rulekit {FORMAT_VERSION}"
_STRAY_CHARACTERS = {
    '"': 'this text has no closing " on its line',
    "`": "this name has no closing ` on its line",
    "&": 'join tests with "and"',
    "|": 'write an "or" between tests as two rules',
    "!": 'write != for "differs from"',
    "%": "write a share as a plain number, such as 0.05",
    ";": "remove the semicolon",
    **dict.fromkeys("'‘’“”„", 'write text in straight double quotes, as in "bad"'),
    **dict.fromkeys("≤≥≠", "write the comparison as <=, >= or !="),
    **dict.fromkeys("−–—", "write a minus sign as -"),
}
_MISTYPED_COMPARISONS = {"=<": "<=", "=>": ">=", "<>": "!=", "===": "=="}
_DESCRIPTIONS = {
    "$END": "the end of the file",
    "COMPARE": "a comparison such as <=",
    **dict.fromkeys(("NAME", "QUOTED_NAME", "SPARE"), "a name"),
    **dict.fromkeys(("STRING", "NUMBER", "DATE", "TRUE", "FALSE", "INF", "MINUS"), "a value"),
}


class Fault(Exception):
    """Something wrong at one place in the text."""

    def __init__(self, place: Syntax, message: str) -> None:
        token = first_token(place)
        self.problem = Problem(token.line or 1, token.column or 1, message)


def first_token(node: Syntax) -> Syntax:
    while isinstance(node, Tree):
        node = next(child for child in node.children if child is not None)
    return node


def tokens(text: str) -> Iterator[Syntax]:
    # The public Lark.lex builds a new lexer for each call, so it is the second choice.
    lexer = getattr(grammar().parse_interactive(text, "start"), "lexer_thread", None)
    return iter(lexer.lex(None)) if lexer else _plain_parser().lex(text)


_plain_parser = cache(build_parser)


def syntax_tree(text: str, start: str = "start") -> Syntax:
    try:
        if start == "start":
            _check_version(text)
        return grammar().parse(text, start)
    except UnexpectedCharacters as error:
        remedy = _STRAY_CHARACTERS.get(error.char, "if it is part of a name, use `backticks`")
        raise Fault(error, f"unexpected character {error.char!r}; {remedy}") from None
    except UnexpectedToken as error:
        raise Fault(error.token, _explain(text, error)) from None


def reserved_word_advice(word: str) -> str:
    return f"{word} is a reserved word; as a name, write it in backticks: `{word}`"


def _check_version(text: str) -> None:
    first = list(islice(tokens(text), 2))
    if [token.type for token in first] != ["RULEKIT", "NUMBER"]:
        raise Fault(first[0] if first else Token("", ""), _FIRST_LINE)
    if first[1] not in map(str, range(1, FORMAT_VERSION + 1)):
        raise Fault(
            first[1],
            f"this rulekit reads formats up to {FORMAT_VERSION}, not {first[1]}; "
            "upgrade rulekit, or correct the number",
        )


def _explain(text: str, error: UnexpectedToken) -> str:
    token = error.token
    expected = error.interactive_parser.accepts()
    if "QUOTED_NAME" in expected:
        expected -= set(map(str.upper, SOFT_KEYWORDS))
    wanted = listed(sorted({_described(terminal) for terminal in expected}), None, "or")
    if token.type == "$END":
        return f"the file ends too early; expected {wanted}"
    before = deque(takewhile(lambda t: t.start_pos < token.start_pos, tokens(text)), 1)
    hint = _hint(text, before[0], token, expected) if before else None
    return hint or f"unexpected {token[:60]}; expected {wanted}"


def _hint(text: str, previous: Syntax, token: Syntax, expected: set[str]) -> str | None:
    for wrong, right in _MISTYPED_COMPARISONS.items():
        if text.startswith(wrong, token.start_pos) or text.startswith(wrong, previous.start_pos):
            return f"{wrong} is not a comparison; write {right}"
    if token == "=" and "COMPARE" in expected:
        return "write == to compare"
    if previous == "or":
        return (
            'an "or" between tests is written as two rules with the same outcome; '
            'only "or missing" can follow a test'
        )
    if previous == "is" or (token == "missing" and "STRING" in expected):
        return 'test for a gap with "is missing" or "is present"'
    if previous == "else" and token == "if":
        return 'write "if" alone: the first rule that matches wins'
    if previous == "in":
        return 'list the values in braces, as in {"a", "b"}'
    if (
        token in RESERVED
        and "NAME" in expected
        and previous.type in ("INPUT", "OUTPUT", "LET", "IF")
    ):
        return reserved_word_advice(token)
    if token.type in ("PLUS", "STAR", "SLASH") and "COMPARE" in expected:
        return "a test is about one value; name the arithmetic first, as in: let burden = a / b"
    keywords = [word for word in map(str.lower, expected) if word in RESERVED | SOFT_KEYWORDS]
    if token.type == "NAME" and (near := suggestion(token, keywords)):
        return f"unexpected {token}{near}"
    if previous.type == "NAME":
        if expected == {"COLON"} and (near := suggestion(previous, ("if", "else"))):
            return f"unexpected {previous} before {token}{near}"
        if token.type in ("NAME", "MINUS") and token.line == previous.line:
            return f"unexpected {token}; write a name with spaces or signs in `backticks`"
    return None


def _described(terminal: str) -> str:
    return _DESCRIPTIONS.get(terminal) or f'"{grammar().get_terminal(terminal).pattern.value}"'


_LINE_END = re.compile(r"[\r\n]")
_ITEMS = {"start", "input", "output", "let", "block", "rule", "examples", "example", "predict"}
_ITEMS |= {"abstain", "scorecard", "cutoff", "monotone", "require", "reason", "about"}
_ITEMS |= {"calibrated"}


class CommentIndex:
    """A comment on a line of its own is about the next item; any other, about the last one."""

    def __init__(self, text: str, tree: Syntax) -> None:
        self.footer: tuple[str, ...] = ()
        self._above: dict[int, list[str]] = defaultdict(list)
        self._beside: dict[int, str] = {}
        if "#" in text:
            self._assign(text, tree)

    def of(self, item: Syntax) -> Comments:
        if not (self._above or self._beside):
            return NO_COMMENTS
        start = _start(item)
        return Comments(tuple(self._above.get(start, ())), self._beside.get(start))

    def _assign(self, text: str, tree: Syntax) -> None:
        starts = sorted(_start(item) for item in tree.iter_subtrees() if item.data in _ITEMS)
        item, end = starts[0], 0
        for token in chain(tokens(text), [None]):
            # Only spaces and comments lie between two tokens.
            first, *others = _LINE_END.split(text[end : token.start_pos if token else None])
            if not end:
                others.insert(0, first)
            elif "#" in first and item in self._beside:
                self._above[item].append(first.strip()[1:])
            elif "#" in first:
                self._beside[item] = first.strip()[1:]
            own_lines = [line.strip()[1:] for line in others if "#" in line]
            if token is None:
                self.footer = tuple(own_lines)
                return
            # Comments inside an item, or before a closing brace, stay with the last item.
            item, end = starts[bisect_right(starts, token.start_pos) - 1], token.end_pos
            if own_lines:
                self._above[item] += own_lines


def _start(item: Syntax) -> int:
    return int(first_token(item).start_pos)
