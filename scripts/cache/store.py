"""Entries on disk: pickles of plain data, so that loading one runs no code."""

import io
import os
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl
import xarray as xr

from scripts import paths
from scripts.cache.files import are_unchanged, content
from scripts.cache.watch import Reads
from scripts.pmwg.io.drafts import remove_drafts, write_whole

FORMAT = 2


def claim_entry(name: str, key: str) -> Path:
    """Where an entry belongs. A page of the site also notes its use, for the archive."""
    entry = f"{name}-{key}.pkl"
    if listing := paths.used_entries():
        with suppress(OSError):  # then the entry cannot be stored either, which is warned of
            listing.parent.mkdir(parents=True, exist_ok=True)
            with listing.open("a") as used:
                used.write(f"{entry}\n")
    return paths.cache_folder() / entry


def read_entry(path: Path, now: Callable[[str], str | None] = content) -> Any:
    """A stored value. LookupError if it is missing, damaged, outdated or not plain data.

    `now` gives the present content of each file that the value rests on.
    """
    try:
        entry = _PlainUnpickler(io.BytesIO(path.read_bytes())).load()
        if entry["format"] == FORMAT and are_unchanged(entry["files"], entry["folder"], now):
            return _unpack(entry["value"])
    except Exception as error:
        raise LookupError(path.name) from error
    raise LookupError(path.name)


def write_entry[T](path: Path, value: T, reads: Reads | None = None) -> T:
    """Store a value if that is possible and safe, and return it as a later read would."""
    reads, packed = reads or Reads(), _pack(value)
    entry = {"format": FORMAT, "value": packed, "files": reads.contents}
    entry["folder"] = reads.folder if any(map(os.path.isabs, reads.contents)) else ""
    if reads.obstacle:
        warn_not_cached(reads.obstacle)
    else:
        try:
            _tidy(path.parent)
            write_whole(path, pickle.dumps(entry))
        except OSError as error:
            warn_not_cached(f"{path.parent}: {error.strerror}")
    return _unpack(packed)


def warn_not_cached(reason: object) -> None:
    warnings.warn(f"This result is computed afresh each time: {reason}.", stacklevel=3)


_tidy = cache(remove_drafts)  # once in a process is enough


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"a cache entry may not name {module}.{name}")


def _pack(value: Any) -> Any:
    """Turn a result into (kind, parts) pairs of built-in types."""
    match value:
        case np.generic():
            return _pack(value.item())
        case None | bool() | int() | float() | str() | bytes():
            return "plain", value
        case list() | tuple():
            return "list" if isinstance(value, list) else "tuple", [_pack(item) for item in value]
        case dict():
            return "dict", [_pack(item) for item in value.items()]
        case np.ndarray():
            array = np.array(value.tolist()) if value.dtype.kind in "OT" else value
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            return "array", buffer.getvalue()
        case pl.DataFrame():
            return "frame", value.write_ipc(None).getvalue()
        case xr.DataTree():
            groups = {path: data.to_dict(data="array") for path, data in value.to_dict().items()}
            return "tree", _pack(groups)
    raise TypeError(f"The cache holds containers, arrays, frames and DataTrees, not {type(value)}")


def _unpack(packed: Any) -> Any:
    kind, parts = packed
    match kind:
        case "list" | "tuple" | "dict":
            return {"list": list, "tuple": tuple, "dict": dict}[kind](map(_unpack, parts))
        case "array":
            return np.load(io.BytesIO(parts), allow_pickle=False)
        case "frame":
            return pl.read_ipc(io.BytesIO(parts))
        case "tree":
            groups = _unpack(parts).items()
            return xr.DataTree.from_dict({path: xr.Dataset.from_dict(d) for path, d in groups})
    return parts
