"""What every page shares: the cache, the summary table and the results folder."""

import io
import os
import pickle
import uuid
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

import arviz_stats as azs
import numpy as np
import polars as pl
import xarray as xr

from scripts.pmwg.fingerprint import fingerprint

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "data" / "cache"
RESULTS = ROOT / "data" / "results"
CACHE_FORMAT = 1


def cached[T](name: str, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """`function(*args, **kwargs)`, computed once for each content of its code and arguments.

    The result may hold plain containers, arrays, polars frames and DataTrees. Pass a file that
    the result depends on, such as a Stan program, as a `Path`: it then counts by its bytes.
    """
    key = fingerprint(function, args, dict(sorted(kwargs.items())))
    path = CACHE / f"{name}-{key}.pkl"
    try:
        return _load(path.read_bytes())
    except Exception:  # missing, damaged, of another format or not plain data: compute it again
        pass
    entry = pickle.dumps({"format": CACHE_FORMAT, "value": _pack(function(*args, **kwargs))})
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    draft.write_bytes(entry)
    os.replace(draft, path)
    return _load(entry)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"a cache entry may not name {module}.{name}")


def _load(entry: bytes) -> Any:
    content = _PlainUnpickler(io.BytesIO(entry)).load()
    if content["format"] != CACHE_FORMAT:
        raise ValueError("another cache format")
    return _unpack(content["value"])


def _pack(value: Any) -> Any:
    """Turn a result into (kind, content) pairs of built-in types."""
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
    kind, content = packed
    match kind:
        case "list" | "tuple" | "dict":
            return {"list": list, "tuple": tuple, "dict": dict}[kind](map(_unpack, content))
        case "array":
            return np.load(io.BytesIO(content), allow_pickle=False)
        case "frame":
            return pl.read_ipc(io.BytesIO(content))
        case "tree":
            groups = _unpack(content).items()
            return xr.DataTree.from_dict({path: xr.Dataset.from_dict(d) for path, d in groups})
    return content


def summarise(draws: xr.DataTree | xr.Dataset, names: Sequence[str] | None = None) -> pl.DataFrame:
    """One row a quantity: variable (as `name[label]`), mean, sd, q5, q95, rhat, ess_bulk."""
    posterior = draws["posterior"].to_dataset() if isinstance(draws, xr.DataTree) else draws
    tables = []
    for name in names or map(str, posterior.data_vars):
        x = posterior[name].transpose(..., "chain", "draw")
        labels = [",".join(map(str, at)) for at in product(*(x[d].values for d in x.dims[:-2]))]
        values = x.values.reshape(-1, *x.shape[-2:])
        q5, q95 = np.quantile(values, [0.05, 0.95], axis=(1, 2))
        columns = {
            "variable": [f"{name}[{label}]" if label else name for label in labels],
            "mean": values.mean(axis=(1, 2)),
            "sd": values.std(axis=(1, 2), ddof=1),
            "q5": q5,
            "q95": q95,
            "rhat": azs.rhat(values, chain_axis=1, draw_axis=2),
            "ess_bulk": azs.ess(values, chain_axis=1, draw_axis=2),
        }
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables)


def save_result(table: pl.DataFrame, name: str) -> None:
    """Write a table, unrounded, to `data/results/<name>.csv`."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    table.write_csv(RESULTS / f"{name}.csv")
