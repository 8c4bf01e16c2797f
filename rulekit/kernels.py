"""The one place that sets numba's options. Importing this loads numba, so import kernels late."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from rulekit.progress import explain_wait

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: NaN and the order of sums are part of our answers.
_compiler: Any = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that counts no references to arrays, and so can neither allocate nor return one."""
    return _cached(function, _nrt=False)


def _cached(function: Function, **options: bool) -> Function:
    compiled = _compiler(**options)(function)
    if isinstance(compiled, Dispatcher):
        # numba raises where no folder at all is writable; the kernel then lives in memory.
        with suppress(RuntimeError):
            compiled._cache = _SharedCache(function)  # type: ignore[attr-defined]
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Mark a function that only kernels call. It is cached as part of them."""
    return cast(Function, _compiler(no_cpython_wrapper=True)(function))


def inlined(function: Function) -> Function:
    """A helper that is always inlined, for the body of a hot loop."""
    return cast(Function, _compiler(no_cpython_wrapper=True, forceinline=True)(function))


class _SharedCache(FunctionCache):
    """numba's disk cache, made safe for several processes and for helpers in other files.

    numba numbers its files without a lock, so two processes can swap their machine code, and it
    notices changes to the kernel's own file only.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own version first imports all that compiling needs, which is slow.
        rtsys.initialize(target_context)
        with suppress(OSError), self._lock():
            if (compiled := self._load_overload(sig, target_context)) is not None:
                return compiled
        explain_wait("Compiling for this machine. It takes some seconds, the first time only.")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError), self._lock():
            super().save_overload(sig, data)

    def _lock(self) -> FileLock:
        return FileLock(Path(self.cache_path, "kernels.lock"))

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (*super()._index_key(sig, codegen), _sources_digest(self._py_func.__module__))


@cache
def _sources_digest(module: str) -> str:
    """A hash of the files that hold the compiled functions which a module can reach."""
    reached = [__import__(module, fromlist=["_"])]
    for source in reached:
        for value in list(vars(source).values()):
            if isinstance(value, Dispatcher):
                home = inspect.getmodule(value.py_func)
                if home is not None and home not in reached:
                    reached.append(home)
    contents = (Path(inspect.getfile(source)).read_bytes() for source in reached)
    return hashlib.sha256(b"".join(contents)).hexdigest()
