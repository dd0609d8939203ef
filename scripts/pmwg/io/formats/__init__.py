"""The cells of one file, in whichever format its extension names."""

from collections.abc import Sequence
from pathlib import Path

from ..columns import DataError
from . import frames, text, workbook
from .grid import Grid

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")  # what a folder is searched for; any other is too
READERS = {
    ".json": frames.read_json,
    ".parquet": frames.read_parquet,
    **dict.fromkeys([".rds", ".rda", ".rdata"], frames.read_r),
    **dict.fromkeys([".sav", ".zsav"], frames.read_spss),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], workbook.read),
    **dict.fromkeys(TEXT, text.read),
}


def extension(path: Path) -> str:
    """That of what a gzipped file holds."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    """Its header is the row that has the most of the `wanted` names."""
    try:
        return READERS.get(extension(path), text.read)(path, wanted, encoding)
    except OSError as error:
        raise DataError(f"{path.absolute()}: {error.strerror}. Check the path.") from None
