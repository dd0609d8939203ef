"""What every format yields, the limits on its size, and how its header is told from other rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ..columns import DataError, loose

MAX_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
HEADER_WITHIN = 100  # rows from the top


class Grid(NamedTuple):
    headers: list[str]
    cells: pl.DataFrame  # in the headers' order; a text file's and a workbook's are text
    first_row: int = 1  # as a spreadsheet numbers it


def likeness(cells: Iterable[str | None], wanted: Sequence[str]) -> tuple[int, int]:
    """How much a row looks like the header: the wanted names in it, and then its cells."""
    names = {loose(cell) for cell in cells if cell}
    return sum(loose(header) in names for header in wanted), len(names)


def limit_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{name} is over {MAX_BYTES:,} bytes, the limit. Save less of it.")


def limit_rows(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"{name} has more than {MAX_ROWS:,} rows, the limit. Fit a subset.")


@contextmanager
def readable_as(kind: str, path: Path) -> Iterator[None]:
    """Around a library's reader, which may raise anything at a damaged file."""
    try:
        yield
    except DataError, PermissionError, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        raise DataError(
            f"{path.name} cannot be read as {kind}. Check its extension and that it was saved "
            "whole, or save it again as 'CSV UTF-8'."
        ) from error
