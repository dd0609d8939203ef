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


def likeness(cells: Iterable[str | None], wanted: Sequence[str], row: int = 1) -> tuple[int, ...]:
    """How much a row looks like the header: the wanted names in it, and then its cells.

    Of rows with several wanted names the first wins, or the rows between would pass for a title.
    """
    whole_row = "\0".join(map(str, filter(None, cells)))  # far quicker than a cell at a time
    names = set(loose(whole_row).split("\0")) - {""}
    found = sum(loose(header) in names for header in wanted)
    return found, -row if found > 1 else 0, len(names)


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
