"""The files that a folder or a pattern stands for, and what each is called."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from ..columns import DataError
from ..labels import in_natural_order
from . import READERS, extension

MAX_FILES = 20_000
NO_DATA = re.compile(r"\.|~\$|read_?me", re.IGNORECASE)  # as a name begins; ~$ is Excel's lock


def files_in(path: Path) -> list[Path]:
    """A file itself, a folder's files of any format that we read, or a pattern's, in order."""
    if path.is_dir():
        found = (file for file in path.iterdir() if extension(file) in READERS)
        absence = f"{path} holds no data file. For those of its folders, give {path}/*/*.csv."
    elif path.exists():
        return [path]
    elif re.search(r"[*?[]", str(path)):
        found = (Path(name) for name in glob.iglob(_pattern(path), recursive=True))
        absence = f"No file matches {path.absolute()}. Check the pattern."
    else:
        raise DataError(f"{path.absolute()}: No such file or folder. Check the path.")
    data = (str(file) for file in found if file.is_file() and not NO_DATA.match(file.name))
    names = list(islice(data, MAX_FILES + 1))
    if not names:
        raise DataError(absence)
    if len(names) > MAX_FILES:
        raise DataError(f"{path} has more than {MAX_FILES:,} files, the limit.")
    files = list(map(Path, in_natural_order(names)))
    first: dict[str, str] = {}
    for name in short_names(files):
        if (other := first.setdefault(person(name), name)) != name:
            narrower = str(path / f"*{Path(other).suffix}")
            remedies = [{"data": narrower}] if path.is_dir() else []
            raise DataError(
                f"{other} and {name} may hold the same data. Give a pattern that takes only one.",
                *remedies,
            )
    return files


def _pattern(path: Path) -> str:
    """Brackets in the name of a folder that exists are no part of the pattern."""
    folder = next(parent for parent in path.parents if parent.is_dir())
    return os.path.join(glob.escape(str(folder)), path.relative_to(folder))


def short_names(files: Sequence[Path]) -> list[str]:
    """Each file's path from the folder that they all share."""
    shared = os.path.commonpath([file.parent for file in files])
    return [file.relative_to(shared).as_posix() for file in files]


def person(short_name: str) -> str:
    """The label of whoever a file belongs to, if no column says."""
    return re.sub(r"\.[^./]+$", "", re.sub(r"(?i)\.gz$", "", short_name))
