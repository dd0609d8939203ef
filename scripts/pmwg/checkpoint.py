"""Fits on disk: netCDF files, and the checkpoint from which an interrupted fit goes on."""

import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import xarray as xr
from platformdirs import user_cache_path

from .record import FORMAT

SECONDS = 20.0  # between checkpoints


def save(fit: xr.DataTree, path: str | Path) -> None:
    """Write a fit to netCDF, whole or not at all."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.nc")
    try:
        fit.to_netcdf(draft, engine="h5netcdf")
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | Path, *, unconverged: bool = False) -> xr.DataTree:
    """Read a fit that `save` wrote. One that has not converged has to be asked for."""
    try:
        fit = xr.load_datatree(path, engine="h5netcdf")
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ValueError(f"{path} is not a saved fit: it cannot be read as netCDF.") from error
    if fit.attrs.get("format") != FORMAT:
        raise ValueError(f"{path} is not a fit that this version of pmwg saved.")
    if not (fit.attrs["converged"] or unconverged):
        raise ValueError(f"{path} has not converged. To open it even so, pass unconverged=True.")
    return fit


class Checkpoint:
    """The file that `where` names; if True, one in the user's cache; if False, none."""

    def __init__(self, where: bool | str | Path, key: str) -> None:
        self.temporary = where is True
        self.path = Path(where) if isinstance(where, str | Path) else None
        if self.temporary:
            self.path = user_cache_path("pmwg") / f"{key}.nc"
        self.due = time.monotonic() + SECONDS

    def read(self) -> xr.DataTree | None:
        return load(self.path, unconverged=True) if self.path and self.path.exists() else None

    def write(self, fit: Callable[[], xr.DataTree], now: bool = False) -> None:
        if self.path and (now or time.monotonic() > self.due):
            save(fit(), self.path)
            self.due = time.monotonic() + SECONDS

    def finish(self, fit: xr.DataTree) -> None:
        if self.path and self.temporary:
            self.path.unlink(missing_ok=True)
        elif self.path:
            save(fit, self.path)
