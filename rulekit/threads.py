"""Run kernels side by side. They release the GIL, so plain threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from rulekit.errors import SettingError

Item = TypeVar("Item")
Result = TypeVar("Result")

_SLICES_PER_THREAD = 8  # evens out the work when one core is slow
_LONG_SLICE = 4  # times the cost of waking a thread
_state = threading.local()


def thread_count() -> int:
    """How many threads the caller may use: one, if it is already one of several."""
    if getattr(_state, "is_worker", False):
        return 1
    asked = os.environ.get("RULEKIT_THREADS")
    if not asked:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cores or 1
    if not asked.isdecimal() or int(asked) < 1:
        raise SettingError(f'RULEKIT_THREADS is "{asked}"; set it to a whole number, 1 or more')
    return int(asked)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], helping: bool = False
) -> list[Result]:
    """`list(map(work, items))` on all threads. A call from inside `work` runs serially.

    With `helping` the caller is one of the threads, so a short job never waits for one to wake.
    """
    items = list(items)
    threads = thread_count() if len(items) > 1 else 1
    if threads == 1:
        return [work(item) for item in items]
    context, pending, pool = copy_context(), enumerate(items), _pool(threads, os.getpid())
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def take_items() -> None:
        for index, item in pending:
            try:
                results[index] = context.copy().run(work, item)
            except BaseException as error:
                errors[index] = error
                deque(pending, 0)

    others = [pool.submit(take_items) for _ in range(min(threads, len(items)) - helping)]
    try:
        if helping:
            take_items()
        for other in others:
            if not (helping and other.cancel()):
                other.result()
    finally:
        deque(pending, 0)  # after an interrupt, no more are started
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def in_slices(work: Callable[[slice], object], n_items: int, fewest: int) -> None:
    """Share out a range of items. It takes as long to wake a thread as to do `fewest` of them."""
    shared = n_items - fewest  # the caller has a head start
    if shared < fewest:
        work(slice(0, n_items))
        return
    threads = min(thread_count(), shared // fewest + 1)
    n_slices = threads * min(shared // (_LONG_SLICE * fewest * threads) + 1, _SLICES_PER_THREAD)
    ends = [fewest + shared * part // n_slices for part in range(1, n_slices + 1)]
    in_parallel(work, map(slice, [0, *ends], ends), helping=True)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(threads, "rulekit", setattr, (_state, "is_worker", True))
