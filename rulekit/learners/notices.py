"""Keep the notices of an inner fit, such as a fold's or a member's, from reaching the user."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rulekit.progress import log

_holding = threading.local()


@contextmanager
def held_notices() -> Iterator[list[str]]:
    """Drop this thread's notices, and collect its warnings."""
    outer, _holding.warnings = getattr(_holding, "warnings", None), []
    try:
        yield _holding.warnings
    finally:
        _holding.warnings = outer


def _passes(record: logging.LogRecord) -> bool:
    held = getattr(_holding, "warnings", None)
    if held is not None and record.levelno >= logging.WARNING:
        held.append(record.getMessage())
    return held is None


log.addFilter(_passes)
