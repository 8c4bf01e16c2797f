"""Tell the user what is happening, without knowing who listens.

Notices go to the `rulekit` logger. The command line prints them all; Python shows the warnings
unless logging is set up otherwise.
"""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache

log = logging.getLogger("rulekit")

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: Display | None = None
_showing = threading.Lock()
_holding = threading.local()
_said: ContextVar[set[str] | None] = ContextVar("said", default=None)
_MOST_REMEMBERED = 1000


def show_progress_on(display: Display | None) -> None:
    global _display
    _display = display


@cache
def explain_wait(reason: str) -> None:
    """Tell someone who is watching a terminal, once."""
    if _display is not None:
        print(reason, file=sys.stderr)


@contextmanager
def progress(task: str, total: float | None = None) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done. Only the outermost task shows."""
    if _display is None or not _showing.acquire(blocking=False):
        yield lambda amount: None
        return
    try:
        with _display(task, total) as advance:
            yield advance
    finally:
        _showing.release()


@contextmanager
def held_notices() -> Iterator[list[str]]:
    """For an inner fit, such as a fold's: drop this thread's notices, and collect its warnings."""
    outer, _holding.warnings = getattr(_holding, "warnings", None), []
    try:
        yield _holding.warnings
    finally:
        _holding.warnings = outer


@contextmanager
def once_each(said: set[str]) -> Iterator[None]:
    """Drop the notices that are in `said`, and add the others to it."""
    token = _said.set(said)
    try:
        yield
    finally:
        _said.reset(token)


def _passes(record: logging.LogRecord) -> bool:
    held = getattr(_holding, "warnings", None)
    if held is not None and record.levelno >= logging.WARNING:
        held.append(record.getMessage())
    if held is not None or (said := _said.get()) is None:
        return held is None
    is_new = record.getMessage() not in said
    if len(said) < _MOST_REMEMBERED:
        said.add(record.getMessage())
    return is_new


log.addFilter(_passes)
