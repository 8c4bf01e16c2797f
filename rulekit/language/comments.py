"""Give each comment to the item that it is about."""

from bisect import bisect_right
from collections import defaultdict

from lark import Token

from rulekit.language.rules import NO_COMMENTS, Comments
from rulekit.language.syntax import Syntax, grammar

_ITEMS = {"start", "input", "output", "let", "block", "rule", "examples", "example", "predict"}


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
        waiting: list[str] = []
        last_line: int | None = 0
        for token in grammar().lex(text, dont_ignore=True):
            if token.type == "SPACE":
                continue
            item = starts[max(bisect_right(starts, token.start_pos or 0) - 1, 0)]
            if token.type != "COMMENT":
                # Comments inside an item, or before a closing brace, stay with the last item.
                if waiting:
                    self._above[item] += waiting
                waiting, last_line = [], token.line
            elif token.line != last_line:
                waiting.append(token[1:].rstrip())
            elif item in self._beside:
                self._above[item].append(token[1:].rstrip())
            else:
                self._beside[item] = token[1:].rstrip()
        self.footer = tuple(waiting)


def _start(item: Syntax) -> int:
    while not isinstance(item, Token):
        item = next(child for child in item.children if child is not None)
    return item.start_pos or 0
