"""See which files a computation reads, so that its entry lasts only as long as they do.

Python announces each file that it opens. polars and xarray open theirs unannounced, but first pass
the name to `os.path.expanduser`, so that function's results are watched too.
"""

import glob
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from scripts.cache.files import ADDRESS, NEVER_DATA, Unaccountable, content
from scripts.cache.sources import OURS, is_installed

HOUSEKEEPERS = (  # modules whose reading is the upkeep of software, and never of data
    *("importlib", "linecache", "tempfile", "numba", "threadpoolctl", "platformdirs", "cmdstanpy"),
    "filelock",
    *(f"{OURS}.{name}" for name in ("cache.sources", "replicates.workers")),
    *(f"{OURS}.pmwg.{name}" for name in ("sampler.checkpoint", "io.drafts")),
)
WATCHERS = (f"{OURS}.helpers", f"{OURS}.replicates.runner")
WRITER = re.compile(r"(write|sink)_\w+|to_(csv|excel|parquet|pickle|netcdf)")
MONITOR = 4  # a slot of sys.monitoring that no debugger or profiler claims


@dataclass(eq=False)
class Reads:
    """What a computation has read: each name as it was given, with its `content` at the time."""

    contents: dict[str, str | None] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)  # made anew, and so no input
    obstacle: str | None = None  # why the list cannot be complete
    folder: str = field(default_factory=os.getcwd)


_watching: list[Reads] = []
_busy = threading.local()  # set while a thread is hashing, which itself reads files


@contextmanager
def watch() -> Iterator[Reads]:
    """See what this process reads, apart from software and the files that it made itself."""
    _install_hooks()
    _watching.append(reads := Reads())
    try:
        yield reads
    finally:
        _watching.remove(reads)
    for name, then in list(reads.contents.items()):
        if then and not (os.path.exists(name) or glob.glob(name, recursive=True)):
            del reads.contents[name]  # a temporary file


def adopt(elsewhere: Reads) -> None:
    """Count what a worker read towards whatever this process is watching."""
    for reads in _watching:
        reads.contents = elsewhere.contents | reads.contents
        reads.obstacle = reads.obstacle or elsewhere.obstacle


@cache
def _install_hooks() -> None:
    sys.addaudithook(_on_event)
    with suppress(ValueError):  # a worker that has been sent new code holds the slot already
        sys.monitoring.use_tool_id(MONITOR, __name__)
    returns = sys.monitoring.events.PY_RETURN
    sys.monitoring.register_callback(MONITOR, returns, _on_return)
    for function in (os.path.expanduser, os.path.exists, os.path.isfile, Path.exists, Path.is_file):
        sys.monitoring.set_local_events(MONITOR, function.__code__, returns)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watching:
        return
    if event == "open" and not isinstance(arguments[0], int):
        name, _, flags = arguments
        if flags & (os.O_TRUNC | os.O_EXCL):
            for reads in _watching:
                reads.written.add(os.path.abspath(name))
        elif flags & os.O_ACCMODE != os.O_WRONLY and not os.path.isdir(name):
            _note(name)
    elif event == "sqlite3.connect":
        _note(arguments[0])
    elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
        _note(os.path.join(os.fsdecode(arguments[0] or "."), ""))
    elif event == "urllib.Request":
        _obstruct(f"{arguments[0]} may change at any time")
    elif event in ("subprocess.Popen", "os.system"):
        callers = (f for f in _callers() if _module(f) not in (__name__, "subprocess"))
        if _is_readers(next(callers)):
            _obstruct("it runs another program, whose reading cannot be seen")


def _on_return(code: CodeType, offset: int, result: Any) -> None:
    if not _watching:
        return
    if code.co_name == "expanduser":
        libraries = (f.f_code for f in _callers() if is_installed(f.f_code.co_filename))
        if not any(WRITER.fullmatch(caller.co_name) for caller in libraries):
            _note(os.fsdecode(result).rstrip("/"))  # a folder's files, and not just their names
    elif not result:  # a file that the reader looked for may turn up later
        test = sys._getframe(1)
        name = test.f_locals[code.co_varnames[0]]
        if test.f_back and _is_readers(test.f_back) and not os.path.lexists(name):
            _note(name)


def _obstruct(reason: str) -> None:
    for reads in _watching:
        reads.obstacle = reason


def _note(given: str | bytes | os.PathLike[str]) -> None:
    if getattr(_busy, "hashing", False):
        return
    _busy.hashing = True
    try:
        name = os.fsdecode(given)
        if ADDRESS.match(name):
            _obstruct(f"{name} may change at any time")
        elif _may_be_data(name):
            for reads in list(_watching):
                key = name if reads.folder == os.getcwd() else os.path.join(os.getcwd(), name)
                if key not in reads.contents and os.path.abspath(name) not in reads.written:
                    reads.contents[key] = content(name)
    except Unaccountable as reason:
        _obstruct(str(reason))
    finally:
        _busy.hashing = False


def _may_be_data(name: str) -> bool:
    path = os.path.abspath(name)
    if NEVER_DATA.search(path) or is_installed(path) or name == os.path.expanduser("~"):
        return False
    for frame in _callers():  # back to the reader's code, or to where the watch began
        if f"{_module(frame)}.".startswith(tuple(f"{module}." for module in HOUSEKEEPERS)):
            return False
        if _is_readers(frame) or _module(frame) in WATCHERS:
            break
    return True


def _callers() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_readers(frame: FrameType) -> bool:
    package = _module(frame).partition(".")[0]
    is_library = package in sys.stdlib_module_names or is_installed(frame.f_code.co_filename)
    return not is_library and package != OURS
