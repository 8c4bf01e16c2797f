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

_SLICES_PER_THREAD = 4  # evens out the work when one core is slow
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


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`list(map(work, items))` on all threads. A call from inside `work` runs serially."""
    items = list(items)
    threads = thread_count() if len(items) > 1 else 1
    if threads == 1:
        return [work(item) for item in items]
    context = copy_context()
    return list(_pool(threads, os.getpid()).map(lambda item: context.copy().run(work, item), items))


def in_slices(work: Callable[[slice], object], n_items: int, fewest: int) -> None:
    """Share out a range of items, in slices of at least `fewest`, a few for each thread."""
    n_slices = n_items // fewest
    if n_slices < 2 or (threads := thread_count()) == 1:
        work(slice(0, n_items))
        return
    n_slices = min(n_slices, _SLICES_PER_THREAD * threads)
    ends = [n_items * part // n_slices for part in range(n_slices + 1)]
    slices = iter(list(map(slice, ends, ends[1:])))

    def take_slices() -> None:
        for own in slices:
            work(own)

    # The caller works too, so a job never waits for a thread to wake.
    pool = _pool(threads, os.getpid())
    others = [pool.submit(take_slices) for _ in range(min(threads, n_slices) - 1)]
    try:
        take_slices()
    finally:
        deque(slices, 0)  # after an error or an interrupt, the others start no more
        for other in others:
            if not other.cancel():
                other.result()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(threads, "rulekit", setattr, (_state, "is_worker", True))
