"""A run's draws so far, as arrays and as an ArviZ DataTree that a later run can continue."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import xarray as xr

from .diagnostics import watched
from .likelihood import LINKS, Likelihood
from .state import State

FORMAT = 1
COUNTERS = ("seed", "blocks", "thin", "window")


@dataclass(frozen=True)
class Draws:
    """States by chain and draw, with each draw's sweep number and acceptance rate."""

    states: State
    sweep: np.ndarray
    accepted: np.ndarray

    def __len__(self) -> int:
        return len(self.sweep)

    def __getitem__(self, draws: slice) -> "Draws":
        return Draws(self.states.at(np.s_[:, draws]), self.sweep[draws], self.accepted[:, draws])

    def __add__(self, more: "Draws") -> "Draws":
        states = State(*map(np.hstack, zip(self.states, more.states, strict=True)))
        return Draws(states, np.r_[self.sweep, more.sweep], np.c_[self.accepted, more.accepted])

    def pooled(self) -> State:
        """All chains' states in one stack."""
        return State(*(part.reshape(-1, *part.shape[2:]) for part in self.states))

    def sigma(self) -> np.ndarray:
        root = np.linalg.inv(self.states.white)
        return root @ root.mT

    def watched(self) -> np.ndarray:
        return watched(self.states.mu, self.sigma(), self.states.alpha)


@dataclass(frozen=True)
class Record:
    """All that decides a run's next block of draws."""

    seed: int
    blocks: int  # how many have been run
    thin: int  # sweeps to a draw in the next one
    window: int  # draws in a block of adaptation; the last such block sets the tuning
    warmup: Draws  # the start, the burn stage, then the windows
    sample: Draws | None = None  # None until the warm-up is over

    @property
    def latest(self) -> Draws:
        return (self.sample or self.warmup)[-1:]

    def to_tree(self, likelihood: Likelihood, settings: dict[str, Any]) -> xr.DataTree:
        groups = _groups("warmup_", self.warmup, likelihood)
        if self.sample is not None:
            groups |= _groups("", self.sample, likelihood)
        attrs = settings | {name: getattr(self, name) for name in COUNTERS}
        attrs |= {"format": FORMAT, "links": " ".join(LINKS[i] for i in likelihood.links)}
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs)} | groups)

    @classmethod
    def from_tree(cls, fit: xr.DataTree) -> Self:
        seed, blocks, thin, window = (int(fit.attrs[name]) for name in COUNTERS)
        sample = _draws("", fit) if "posterior" in fit else None
        return cls(seed, blocks, thin, window, _draws("warmup_", fit), sample)


def times_key(trials: pl.DataFrame) -> str:
    """What a fit keeps of its trials: enough to know them again, in any order."""
    return hashlib.sha256(trials["rt"].sort().to_numpy().tobytes()).hexdigest()[:16]


def _groups(prefix: str, draws: Draws, likelihood: Likelihood) -> dict[str, xr.Dataset]:
    mu, white, spread, alpha, loglik = draws.states
    each = ("chain", "draw")
    vector, matrix = (*each, "parameter"), (*each, "parameter", "parameter2")
    coords = {"chain": range(len(mu)), "draw": range(len(draws)), "subject": likelihood.subjects}
    coords |= {"parameter": likelihood.parameters, "parameter2": likelihood.parameters}
    posterior = {
        "theta_mu": (vector, mu),
        "theta_sig": (matrix, draws.sigma()),
        "alpha": ((*each, "subject", "parameter"), alpha),
    }
    stats = {
        "sweep": ("draw", draws.sweep),
        "acceptance_rate": (each, draws.accepted),
        "white": (matrix, white),
        "spread": (vector, spread),
        "loglik": ((*each, "subject"), loglik),
    }
    return {
        f"{prefix}posterior": xr.Dataset(posterior, coords),
        f"{prefix}sample_stats": xr.Dataset(stats, coords),
    }


def _draws(prefix: str, fit: xr.DataTree) -> Draws:
    both = {**fit[f"{prefix}posterior"].data_vars, **fit[f"{prefix}sample_stats"].data_vars}
    names = ("theta_mu", "white", "spread", "alpha", "loglik", "sweep", "acceptance_rate")
    *states, sweep, accepted = (both[name].values for name in names)
    return Draws(State(*states), sweep, accepted)
