"""Tell what a model file is from its first bytes, and read it."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

from rulekit.errors import RulekitError, UnsupportedError
from rulekit.files import PathLike
from rulekit.importers.boosters import lightgbm_files
from rulekit.importers.boosters.lightgbm import LightGBM
from rulekit.importers.boosters.saved import Saved, reading
from rulekit.importers.boosters.xgboost import XGBoost
from rulekit.importers.originals import Original, of_fitted, of_saved
from rulekit.language.limits import MAX_FILE_BYTES
from rulekit.progress import log

_ZLIB_STARTS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
# Protocol 2 or later, then joblib's other compressors: gzip, bz2, xz, lzma and lz4.
_PICKLE_STARTS = (b"\x80", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18")
_XGBOOST_BINARY_STARTS = (b"{L", b"binf")
_XGBOOST_DUMP_STARTS = (b"booster[", b"[")


def read_model(path: PathLike, allow_pickle: bool, missing: float | None) -> Original:
    try:
        with Path(path).open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise RulekitError(f"{path}: cannot read: {error.strerror or error}") from error
    try:
        if content.startswith(_PICKLE_STARTS + _ZLIB_STARTS):
            return of_fitted(_unpickled(path, allow_pickle), missing)
        return of_saved(_saved(content, missing))
    except UnsupportedError as error:
        raise UnsupportedError(f"{path}: {error}") from error


def _saved(content: bytes, missing: float | None) -> Saved:
    if len(content) > MAX_FILE_BYTES:
        raise UnsupportedError(f"the file has more than {MAX_FILE_BYTES:,} bytes, the limit")
    if content.startswith((b"tree\n", b"tree\r\n")):
        with reading("LightGBM"):
            return LightGBM(lightgbm_files.read_text(content.decode()))
    if content.startswith(_XGBOOST_BINARY_STARTS + _XGBOOST_DUMP_STARTS):
        raise UnsupportedError(
            "this looks like XGBoost's binary format, or like its dump, which lacks the objective "
            'and the base score; save the model as JSON: model.save_model("model.json")'
        )
    document = _document(content)
    if "learner" in document:
        with reading("XGBoost"):
            return XGBoost(document, math.nan if missing is None else missing)
    if "tree_info" in document:
        with reading("LightGBM"):
            return LightGBM(lightgbm_files.read_dump(document))
    raise UnsupportedError(
        "this is not a model that rulekit reads: it takes LightGBM's text or JSON, XGBoost's JSON, "
        "or a pickle"
    )


def _document(content: bytes) -> dict[str, Any]:
    if not content.lstrip().startswith(b"{"):
        return {}
    try:
        return dict(json.loads(content))
    except (ValueError, RecursionError) as error:
        raise UnsupportedError(f"the JSON cannot be read: {error}; save the model again") from None


def _unpickled(path: PathLike, allowed: bool) -> Any:
    if not allowed:
        raise UnsupportedError(
            "this looks like a pickle, and loading one runs any code that it holds; if you trust "
            "where it came from, add --allow-pickle, or allow_pickle=True in Python"
        )
    import joblib

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fitted = joblib.load(path)
        except Exception as error:  # a pickle can raise anything
            raise UnsupportedError(
                f"the pickle cannot be loaded: {type(error).__name__}: {error}; "
                "load it with the libraries and versions that saved it"
            ) from error
    for version in {getattr(w.message, "original_sklearn_version", None) for w in caught} - {None}:
        log.warning(
            f"{path} was saved by scikit-learn {version}, which is not the one installed; "
            "compare the result with the original under that version"
        )
    return fitted
