"""A run's draws so far, as arrays and as an ArviZ DataTree that a later run can continue."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from ..diagnostics import watched
from ..io.saving import FORMAT
from ..labelled import covariance, link_attributes, means
from ..models.likelihood import Likelihood
from .state import State

COUNTERS = ("seed", "blocks", "thin", "window")
# Only an interrupted run has these groups.
UNDER_WAY = ("mode_posterior", "mode_sample_stats", "block_posterior", "block_sample_stats")


@dataclass(frozen=True)
class Draws:
    """States by chain and draw, with each draw's sweep number and acceptance rate."""

    states: State
    sweep: np.ndarray
    accepted: np.ndarray

    def __len__(self) -> int:
        return len(self.sweep)

    def __getitem__(self, draws: slice | np.ndarray) -> Draws:
        return Draws(self.states.at(np.s_[:, draws]), self.sweep[draws], self.accepted[:, draws])

    def __add__(self, more: Draws) -> Draws:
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
class Block:
    """A block of draws that is under way.

    Its first draw is the one that it set out from. Its last is where the chains now stand, which
    may be between two draws. Acceptance rates are still sums over each draw's sweeps.
    """

    draws: Draws
    generators: list[dict[str, Any]]  # the state of each chain's random numbers

    @property
    def sweeps(self) -> int:
        return int(self.draws.sweep[-1] - self.draws.sweep[0])


@dataclass(frozen=True)
class Record:
    """All that decides a run's next sweep."""

    seed: int
    blocks: int  # how many have been finished
    thin: int  # sweeps to a draw in the next one
    window: int  # draws in the block that follows the burn
    warmup: Draws  # the start, the burn stage, the window, then any draws that were set aside
    sample: Draws | None = None  # None until the warm-up is over
    mode: Draws | None = None  # what the burn stage is tuned to, until it ends
    block: Block | None = None  # None between blocks
    is_extension: bool = False  # of a converged fit, whose draws then stay in the sample

    @property
    def latest(self) -> Draws:
        """The last draw of the last finished block."""
        return (self.sample or self.warmup)[-1:]

    @property
    def sweeps(self) -> int:
        """How many sweeps each chain has made."""
        return int((self.block.draws if self.block else self.latest).sweep[-1])

    def to_tree(self, likelihood: Likelihood, settings: dict[str, Any]) -> xr.DataTree:
        attrs = settings | {name: getattr(self, name) for name in COUNTERS}
        attrs |= {"format": FORMAT} | link_attributes(likelihood.design)
        if self.is_extension and not settings["converged"]:
            attrs["extension"] = 1
        groups = {"/": xr.Dataset(attrs=attrs)}
        for prefix, draws in {"warmup_": self.warmup, "": self.sample, "mode_": self.mode}.items():
            if draws is not None:
                groups |= _groups(prefix, draws, likelihood)
        if self.block:
            groups |= _groups("block_", self.block.draws, likelihood)
            groups["block_sample_stats"].attrs["generators"] = json.dumps(self.block.generators)
        return xr.DataTree.from_dict(groups)

    @classmethod
    def from_tree(cls, fit: xr.DataTree, subjects: list[int], varying: int) -> Self:
        """`subjects` gives the place in the fit of each of the likelihood's subjects."""
        seed, blocks, thin, window = (int(fit.attrs[name]) for name in COUNTERS)
        warmup = draws_in(fit, subjects, varying, "warmup_")
        sample, mode, under_way = (
            draws_in(fit, subjects, varying, prefix) if f"{prefix}posterior" in fit else None
            for prefix in ("", "mode_", "block_")
        )
        block = None
        if under_way:
            block = Block(under_way, json.loads(fit["block_sample_stats"].attrs["generators"]))
        is_extension = bool(fit.attrs["converged"] or fit.attrs.get("extension"))
        return cls(seed, blocks, thin, window, warmup, sample, mode, block, is_extension)


def evenly_spaced(among: int, count: int) -> np.ndarray:
    """The places of `count` draws from the first to the last, or of all if there are fewer."""
    return np.linspace(0, among - 1, min(count, among)).round().astype(int)


def _groups(prefix: str, draws: Draws, likelihood: Likelihood) -> dict[str, xr.Dataset]:
    mu, white, spread, alpha, loglik = draws.states
    each, design = ("chain", "draw"), likelihood.design
    coords = {"chain": range(len(mu)), "draw": range(len(draws)), "subject": likelihood.subjects}
    coords |= {"parameter": likelihood.parameters, "parameter2": likelihood.parameters}
    posterior = {
        "theta_mu": means(design, mu, each),
        "theta_sig": covariance(design, draws.sigma(), each),
        "alpha": ((*each, "subject", "parameter"), alpha),
    }
    shared = len(design.parameters) - design.varying
    stats = {
        "sweep": ("draw", draws.sweep),
        "acceptance_rate": (each, draws.accepted),
        "white": covariance(design, white, each),
        "spread": ((*each, "parameter"), np.pad(spread, [(0, 0), (0, 0), (0, shared)])),
        "loglik": ((*each, "subject"), loglik),
    }
    if count := design.means.adjustments:
        stats["adjustments"] = (*each, "adjustment"), mu[..., :count]
    return {
        f"{prefix}posterior": xr.Dataset(posterior, coords),
        f"{prefix}sample_stats": xr.Dataset(stats, coords),
    }


def draws_in(fit: xr.DataTree, subjects: list[int], varying: int, prefix: str = "") -> Draws:
    """A fit's draws of the sample, or of the stage with this prefix."""
    both = {**fit[f"{prefix}posterior"].data_vars, **fit[f"{prefix}sample_stats"].data_vars}
    names = ("theta_mu", "white", "spread", "alpha", "loglik", "sweep", "acceptance_rate")
    ordered = (both[name].variable.isel(subject=subjects, missing_dims="ignore") for name in names)
    mu, white, spread, alpha, loglik, sweep, accepted = (variable.values for variable in ordered)
    if "adjustments" in both:
        mu = np.dstack([both["adjustments"].values, mu])
    parts = mu, white[..., :varying, :varying], spread[..., :varying], alpha, loglik
    return Draws(State(*map(np.ascontiguousarray, parts)), sweep, np.ascontiguousarray(accepted))
