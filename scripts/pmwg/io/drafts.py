"""Files that are written whole or not at all, by way of a hidden draft beside them."""

import errno
import glob
import os
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

DAY = 24 * 3600  # seconds
RANDOM_PART = "[0-9a-f]" * 32


def write_whole(path: Path, content: bytes | memoryview, *, private: bool = False) -> None:
    """A file that is replaced keeps its permissions, and a link its target.

    Only its owner can read a new file that is `private`.
    """
    path = path.resolve()
    refuse_protected(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # not the draft's name
    finally:
        draft.unlink(missing_ok=True)


def refuse_protected(path: Path) -> None:
    """A draft could be moved over a read-only file, against its owner's wish."""
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))


def remove_drafts(folder: Path, of: str | None = None) -> None:
    """Remove what killed processes left of one file's drafts or, in a folder of ours, of any."""
    name = f".{glob.escape(of)}" if of else "*"
    remove_old(folder, f"{name}.{RANDOM_PART}.*", DAY / 24)


def remove_old(folder: Path, pattern: str, seconds: float) -> None:
    """Remove the files and folders that match and have not been written to for so long."""
    for path in folder.glob(pattern):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > seconds:
                remove = shutil.rmtree if path.is_dir() else os.unlink
                remove(path)
