"""Data frames, and the formats that hold one. A library is imported when its format is met."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..columns import DataError
from . import grid
from .grid import Grid, likeness, readable_as
from .text import decoded


def read_parquet(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    with readable_as("Parquet", path):
        return of_frame(pl.scan_parquet(path, glob=False))


def read_spss(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    """A value that has a label comes as that label."""
    import pyreadstat

    with readable_as("SPSS data", path):
        frame, _ = pyreadstat.read_sav(path, apply_value_formats=True, encoding=encoding)
    return of_frame(frame)


def read_r(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    """The data frame that has the wanted columns, if the file holds several things."""
    import pandas as pd
    import rdata

    def data_frame(columns: dict[str, Any], attributes: Any) -> pd.DataFrame:
        """R's `scale` leaves a column as a matrix."""
        plain = {
            k: x[:, 0] if getattr(x, "shape", ())[1:] == (1,) else x for k, x in columns.items()
        }
        return rdata.conversion.dataframe_constructor(plain, attributes)

    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": data_frame}
    # It warns of each class that it reads as the plain type beneath, such as a tibble.
    with readable_as("R data", path), warnings.catch_warnings(action="ignore"):
        held = rdata.read_rds(path, default_encoding=encoding or "utf-8", constructor_dict=classes)
    things = held if isinstance(held, dict) else {path.stem: held}
    tables = {name: thing for name, thing in things.items() if isinstance(thing, pd.DataFrame)}
    if not tables:
        raise DataError(f"{path.name} holds no data frame. Save one with saveRDS.")
    scores = {name: likeness(table.columns, wanted)[0] for name, table in tables.items()}
    best, *rivals = (name for name, score in scores.items() if score == max(scores.values()))
    if rivals:
        raise DataError(
            f"{path.name}: '{best}' and '{rivals[0]}' could both be the table to fit. "
            "Save that one alone, with saveRDS."
        )
    return of_frame(tables[best])


def read_json(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    """A list of rows, as jsPsych writes, or a mapping of columns. Cells are as in its CSV."""
    import pandas as pd

    content = decoded(path, encoding)
    with readable_as("a table in JSON", path):
        frame = pd.DataFrame(json.loads(content, parse_int=str, parse_float=str), dtype=object)
    return of_frame(frame.map(lambda x: x if isinstance(x, str) else json.dumps(x), "ignore"))


def of_frame(frame: Any) -> Grid:
    """The headers and cells of a polars or pandas frame. Neither pandas nor pyarrow is imported."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.head(grid.MAX_ROWS + 1).collect()
    if isinstance(frame, pl.DataFrame):
        return Grid(frame.columns, frame)
    if not hasattr(frame, "reset_index"):
        raise DataError(f"Give a file's path or a data frame, not a {type(frame).__name__}.")
    in_index = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(in_index) if in_index else frame
    cells = [
        pl.Series(str(place), _pandas_values(column))
        for place, (_, column) in enumerate(frame.items())
    ]
    headers = ["" if str(name).startswith("Unnamed: ") else str(name) for name in frame]
    return Grid(headers, pl.DataFrame(cells))


def _pandas_values(column: Any) -> Any:
    """A column as an array of a type that polars has, or else as text."""
    values = column.to_numpy()
    kind = values.dtype.kind
    if kind in "mM":
        in_seconds = values.dtype.name.endswith("[s]")  # polars' coarsest unit is the millisecond
        return values.astype(f"{kind}8[ms]") if in_seconds else values
    # Integers with a gap among them come as floats, in which long numbers run together.
    was_cast = kind == "f" and column.dtype.kind != "f" and column.hasnans
    if kind in "biuf" and not was_cast:
        return values
    cells = zip(column.array, column.isna(), strict=True)
    return [None if is_missing else str(value) for value, is_missing in cells]
