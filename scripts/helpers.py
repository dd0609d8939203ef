"""What every page shares: the cache, the summary table and the results folder."""

import io
import os
import pickle
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl
import polars.selectors as cs
import xarray as xr

from scripts.pmwg.fingerprint import fingerprint
from scripts.pmwg.mixing import rhat_and_ess

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "data" / "cache"
RESULTS = ROOT / "data" / "results"
CACHE_FORMAT = 1


def cached[T](name: str, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """`function(*args, **kwargs)`, computed once for each content of its code and arguments.

    The result may hold plain containers, arrays, polars frames and DataTrees. An argument that
    names a file, such as a Stan program, counts by that file's bytes.
    """
    files = [Path(x) for x in (*args, *kwargs.values()) if isinstance(x, str) and os.path.isfile(x)]
    path = claim_entry(name, fingerprint(function, args, dict(sorted(kwargs.items())), files))
    with suppress(LookupError):
        return read_entry(path)
    return write_entry(path, function(*args, **kwargs))


def claim_entry(name: str, key: str) -> Path:
    """Where an entry belongs. A page of the site also notes its use, for the archive."""
    entry = f"{name}-{key}.pkl"
    if report := os.environ.get("SFR_REPORT"):
        return Path(report, "cache", entry)
    if page := os.environ.get("QUARTO_DOCUMENT_FILE"):
        (CACHE / "used").mkdir(parents=True, exist_ok=True)
        with (CACHE / "used" / f"{Path(page).stem}.txt").open("a") as used:
            used.write(f"{entry}\n")
    return CACHE / entry


def read_entry(path: Path) -> Any:
    """A stored value. LookupError if it is missing, damaged, outdated or not plain data."""
    try:
        return _load(path.read_bytes())
    except Exception as error:
        raise LookupError(path.name) from error


def write_entry[T](path: Path, value: T) -> T:
    """Store a value, whole or not at all, and return it as a later read will."""
    entry = pickle.dumps({"format": CACHE_FORMAT, "value": _pack(value)})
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


def elements(draws: xr.Dataset, name: str) -> tuple[list[str], np.ndarray]:
    """A variable's elements as `name[label]`, and their draws by element, chain and draw."""
    x = draws[name].variable.transpose(..., "chain", "draw")
    labels = [",".join(map(str, at)) for at in product(*(draws[d].values for d in x.dims[:-2]))]
    names = [f"{name}[{label}]" if label else name for label in labels]
    return names, x.values.reshape(-1, *x.shape[-2:])


def summarise(draws: xr.DataTree | xr.Dataset, names: Sequence[str] | None = None) -> pl.DataFrame:
    """One row a quantity: variable (as `name[label]`), mean, sd, q5, q95, rhat, ess_bulk."""
    posterior = draws["posterior"].to_dataset() if isinstance(draws, xr.DataTree) else draws
    tables = []
    for name in names or map(str, posterior.data_vars):
        labels, values = elements(posterior, name)
        q5, q95 = np.quantile(values, [0.05, 0.95], axis=(1, 2))
        rhat, ess = rhat_and_ess(values)
        columns = {
            "variable": labels,
            "mean": values.mean(axis=(1, 2)),
            "sd": values.std(axis=(1, 2), ddof=1),
            "q5": q5,
            "q95": q95,
            "rhat": rhat,
            "ess_bulk": ess,
        }
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables)


def save_result(table: pl.DataFrame, name: str) -> None:
    """Write a table, unrounded, to `data/results/<name>.csv`, or to a report's `results/`.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    report = os.environ.get("SFR_REPORT")
    folder = Path(report, "results") if report else RESULTS
    folder.mkdir(parents=True, exist_ok=True)
    text = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    table = table.with_columns(text.map_batches(_as_text, return_dtype=pl.String))
    table.columns = _as_text(pl.Series(table.columns)).to_list()
    table.write_csv(folder / f"{name}.csv")


def _as_text(labels: pl.Series) -> pl.Series:
    is_number = labels.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    return labels.zip_with(is_number, labels.str.replace(r"^\s*[=+@-]", "'$0"))
