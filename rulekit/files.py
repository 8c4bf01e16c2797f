"""Write a file whole or not at all, and find the files that ship with the package."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rulekit.errors import RulekitError

PathLike = str | os.PathLike[str]


def shipped_folder(name: str) -> Path:
    """`grammar` or `templates`: inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def is_stream(path: PathLike) -> bool:
    """Whether this is a pipe or a device, which cannot be replaced, only written to."""
    return Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())


def check_writable(path: PathLike) -> None:
    """Refuse a file that could not or should not be replaced, before any work goes into it."""
    target = Path(os.path.realpath(path))
    if is_stream(path):
        return
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        problem = "it is a folder; name a file"
    elif not target.parent.is_dir():
        problem = f"there is no folder {Path(path).parent}"
    elif target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        problem = "the file is read-only"
    elif not os.access(target.parent, os.W_OK):
        problem = "its folder is read-only"
    else:
        return
    raise RulekitError(f"{path}: cannot write: {problem}")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes replace `path` only if the block finishes."""
    try:
        check_writable(path)
        if is_stream(path):
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(path).resolve()
        draft = target.with_name(f".rulekit-{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RulekitError(f"{path}: cannot write: {error.strerror or error}") from error


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
