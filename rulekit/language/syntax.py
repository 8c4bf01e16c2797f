"""Text to a syntax tree and its comments, with a plain message where the grammar does not fit."""

import hashlib
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import lark
from lark import Token, Tree, UnexpectedCharacters, UnexpectedToken

from rulekit.errors import Problem, RulekitError, suggestion
from rulekit.files import replacing, shipped_folder
from rulekit.language.formats import FORMAT_VERSION
from rulekit.language.rules import NO_COMMENTS, Comments
from rulekit.language.spelling import QUOTED, RESERVED, SOFT_KEYWORDS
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
_NAME_TOKENS = frozenset({"NAME", "QUOTED_NAME", "SPARE", *map(str.upper, SOFT_KEYWORDS)})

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


def symbol_of(node: Syntax) -> str:
    """The grammar's name for a tree's rule, or for a token's terminal."""
    return str(node.data if isinstance(node, Tree) else node.type)


def is_name(node: Syntax) -> bool:
    return symbol_of(node) in _NAME_TOKENS


def syntax_tree(text: str, start: str = "start") -> Syntax:
    parser = grammar().parse_interactive(text, start)
    tokens, recent = parser.iter_parse(), deque[Token](maxlen=2)
    try:
        if start == "start":
            recent.append(_read_version(tokens))
        recent.extend(tokens)
        return parser.feed_eof(recent[-1] if recent else None)
    except UnexpectedCharacters as error:
        remedy = _STRAY_CHARACTERS.get(error.char, "if it is part of a name, use `backticks`")
        raise Fault(error, f"unexpected character {error.char!r}; {remedy}") from None
    except UnexpectedToken as error:
        raise Fault(error.token, _explain(text, recent, error.token, parser.accepts())) from None


def reserved_word_advice(word: str) -> str:
    return f"{word} is a reserved word; as a name, write it in backticks: `{word}`"


def _read_version(tokens: Iterator[Token]) -> Token:
    keyword = next(tokens, Token("", ""))
    if keyword.type != "RULEKIT" or (version := next(tokens, keyword)).type != "NUMBER":
        raise Fault(keyword, f"a rule file starts with the line: rulekit {FORMAT_VERSION}")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        problem = f"this rulekit reads formats up to {FORMAT_VERSION}, not {version}"
        raise Fault(version, f"{problem}; upgrade rulekit, or correct the number")
    return version


def _explain(text: str, recent: deque[Token], token: Token, expected: set[str]) -> str:
    if "QUOTED_NAME" in expected:
        expected -= set(map(str.upper, SOFT_KEYWORDS))
    wanted = listed(sorted({_described(terminal) for terminal in expected}), None, "or")
    if token.type == "$END":
        return f"the file ends too early; expected {wanted}"
    hint = len(recent) > 1 and _hint(text, recent[0], token, expected)
    return hint or f"unexpected {token[:60]}; expected {wanted}"


def _hint(text: str, previous: Syntax, token: Syntax, expected: set[str]) -> str | None:
    for wrong, right in _MISTYPED_COMPARISONS.items():
        if text.startswith(wrong, token.start_pos) or text.startswith(wrong, previous.start_pos):
            return f"{wrong} is not a comparison; write {right}"
    if token == "=" and "COMPARE" in expected:
        return "write == to compare"
    if previous == "or":
        rewrite = 'an "or" between tests is written as two rules with the same outcome'
        return f'{rewrite}; only "or missing" can follow a test'
    if previous == "is" or (token == "missing" and "STRING" in expected):
        return 'test for a gap with "is missing" or "is present"'
    if previous == "else" and token == "if":
        return 'write "if" alone: the first rule that matches wins'
    if previous == "in":
        return 'list the values in braces, as in {"a", "b"}'
    if token in RESERVED and "NAME" in expected and previous in ("input", "output", "let", "if"):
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
# A gap between two tokens that holds comments. Quoted text is matched only to get past it.
_COMMENTED_GAP = re.compile(rf"{QUOTED}|(?<!\s)((?:\s*+#[^\r\n]*)+\s*)")
_ITEMS = {"start", "input", "output", "let", "block", "rule", "examples", "example", "predict"}
ANNOTATIONS = {"scorecard", "cutoff", "calibrated", "monotone", "require", "reason", "about"}


def comments_in(text: str, tree: Syntax) -> tuple[dict[int, Comments], tuple[str, ...]]:
    """The comments of each item, by where it starts in the text, and those at the end.

    A comment on a line of its own is about the item of the next token; any other, about that of
    the last one.
    """
    kinds = {*_ITEMS, *ANNOTATIONS, "abstain"}
    items = (node for node in tree.iter_subtrees() if node.data in kinds) if "#" in text else ()
    starts = sorted(first_token(item).start_pos for item in items)
    found: dict[int, Comments] = {}

    def attach(position: int, above: tuple[str, ...], beside: str | None = None) -> None:
        start = starts[bisect_right(starts, position) - 1]
        old = found.get(start, NO_COMMENTS)
        if old.beside is not None and beside is not None:
            above = (beside,)
        found[start] = Comments(old.above + above, beside if old.beside is None else old.beside)

    for gap in _COMMENTED_GAP.finditer(text) if starts else ():
        lines = _LINE_END.split(gap[1] or "")
        if gap.start() and (beside := lines.pop(0).strip()):
            attach(gap.start() - 1, (), beside[1:])
        above = tuple(line.strip()[1:] for line in lines if "#" in line)
        if gap.end() == len(text):
            return found, above
        if above:
            attach(gap.end(), above)
    return found, ()
