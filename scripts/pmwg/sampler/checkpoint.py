"""The file from which an interrupted fit goes on. Trouble with it never ends a running fit."""

import tempfile
import time
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path

import xarray as xr
from platformdirs import user_cache_path

from ..io import saving
from ..io.drafts import DAY, RANDOM_PART, refuse_protected, remove_drafts, remove_old
from .record import UNDER_WAY, Record

SECONDS = 20.0  # between checkpoints
ABANDONED = 14 * DAY  # an automatic checkpoint of this age is removed


class Checkpoint:
    """No file at all, and the schedule that the two kinds of file share."""

    keeps_trials = False  # the call that goes on with a fit brings its own

    def __init__(self) -> None:
        self.due = time.monotonic() + SECONDS
        self.has_warned = False

    def read(self, to_record: Callable[[xr.DataTree], Record]) -> Record | None:
        """The run so far, if there is one. `to_record` refuses the fit of another run."""
        return None

    def write(self, fit: Callable[[], xr.DataTree], now: bool = False) -> None:
        if not (now or time.monotonic() > self.due):
            return
        try:
            self._store(fit)
        except Exception as error:
            if not self.has_warned:
                warnings.warn(f"The fit is safe, but its checkpoint failed: {error}", stacklevel=3)
            self.has_warned = True
        self.due = time.monotonic() + SECONDS

    def finish(self, fit: xr.DataTree) -> None:
        self.write(lambda: fit, now=True)

    def _store(self, fit: Callable[[], xr.DataTree]) -> None:
        pass


class Automatic(Checkpoint):
    """A private file in the user's cache, which lasts only until the fit ends."""

    def __init__(self, key: str) -> None:
        super().__init__()
        folder = user_cache_path("pmwg")
        self.path = folder / f"{key}.nc"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
            remove_drafts(folder)
            remove_old(folder, f"{RANDOM_PART}.nc", ABANDONED)

    def read(self, to_record: Callable[[xr.DataTree], Record]) -> Record | None:
        with suppress(Exception):  # absent or damaged: the fit starts afresh
            return to_record(saving.load(self.path, unconverged=True))
        return None

    def finish(self, fit: xr.DataTree) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _store(self, fit: Callable[[], xr.DataTree]) -> None:
        saving.write(fit(), self.path, private=True)


class Named(Checkpoint):
    """A file of the user's own, which is kept along with whatever they have added to it."""

    keeps_trials = True

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path.expanduser().absolute()
        try:
            refuse_protected(self.path)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path.parent).close()
        except OSError as error:
            remedy = "No checkpoint can be written here. Name another"
            raise OSError(error.errno, f"{error.strerror}. {remedy}", str(path)) from None
        self.found: xr.DataTree | None = None

    def read(self, to_record: Callable[[xr.DataTree], Record]) -> Record | None:
        if not (self.path.exists() and self.path.stat().st_size):
            return None
        self.found = saving.load(self.path, unconverged=True)
        return to_record(self.found)

    def _store(self, fit: Callable[[], xr.DataTree]) -> None:
        if self.found is None:
            saving.write(fit(), self.path)
        elif not (whole := _with_additions(fit(), self.found)).identical(self.found):
            saving.write(whole, self.path)


def _with_additions(fit: xr.DataTree, earlier: xr.DataTree) -> xr.DataTree:
    """A fit with the groups, variables and attributes that were added to an earlier state of it.

    What was added draw by draw within one of our groups no longer lines up once its draws have
    changed. That moves to a group of its own, named for the block that it belongs to.
    """
    ours, olds = fit.to_dict(), earlier.to_dict()
    aside = f"_after_block_{earlier.attrs['blocks']}"
    if observed := olds.pop("/observed_data", None):
        # The file keeps its order of trials, since whatever was added by trial follows that.
        # If they are not in our columns, as in format 1, they are set aside.
        is_alike = observed.attrs.get("columns") == ours["/observed_data"].attrs["columns"]
        ours["/observed_data" if is_alike else f"/observed_data{aside}"] = observed
    redrawn = {path for path in ours.keys() & olds.keys() if _is_redrawn(ours[path], olds[path])}
    groups = dict(ours)
    for path, old in olds.items():
        top = "/" + path.split("/")[1]
        if path in ours:
            added = [name for name in old.variables if name not in ours[path].variables]
            by_draw = [name for name in added if path in redrawn and "draw" in old[name].dims]
            if by_draw:
                groups[path + aside] = old[by_draw]
            groups[path] = _merged(ours[path], old, [name for name in added if name not in by_draw])
        elif top in redrawn:
            groups[path.replace(top, top + aside, 1)] = old
        elif top.removeprefix("/") not in UNDER_WAY:
            groups[path] = old
    return xr.DataTree.from_dict(groups)


def _is_redrawn(new: xr.Dataset, old: xr.Dataset) -> bool:
    return any(name not in old or not old[name].equals(new[name]) for name in new.data_vars)


def _merged(new: xr.Dataset, old: xr.Dataset, names: list[Hashable]) -> xr.Dataset:
    """The new group, with these variables of the old and all its attributes."""
    merged = new.merge(old[names], compat="override").copy()
    merged.attrs = old.attrs | new.attrs
    for name in merged.variables.keys() & old.variables.keys():
        merged[name].attrs = old[name].attrs
    return merged
