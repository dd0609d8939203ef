"""`fit`: run the stages until the chains have converged, keeping a checkpoint on the way."""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from numba.core.config import NUMBA_NUM_THREADS  # type: ignore[attr-defined]
from threadpoolctl import threadpool_limits

from . import provenance
from ._numerics.compilation import source_hash
from .diagnostics import ConvergenceError, StoppingRule
from .io.digest import digest
from .io.labels import places, spellings
from .io.progress import progress
from .io.saving import load
from .io.sources import Source
from .models.likelihood import Likelihood
from .models.options import AnyModel
from .priors import Prior
from .realistic import RealisticPrior
from .sampler.adaptation import Adaptation
from .sampler.chains import Chains
from .sampler.checkpoint import Automatic, Checkpoint, Named
from .sampler.record import Record
from .screening import screen

# Thinning leaves each chain this many draws, and all of them this many for each effective one.
LEAST_KEPT, KEPT_PER_ESS = 250, 4


def fit(
    model: AnyModel,
    trials: Source,
    *,
    prior: Prior | RealisticPrior | None = None,
    seed: int | np.random.Generator = 0,
    chains: int = 4,
    particles: int = 3,
    burn: int = 100,
    adapt: int = 5_000,
    draws: int = 100,
    ess: float = 400,
    rhat: float = 1.01,
    limit: int = 100_000,
    threads: int | None = None,
    checkpoint: bool | str | Path = True,
    resume: xr.DataTree | str | Path | None = None,
    show_progress: bool = True,
) -> xr.DataTree:
    """The posterior of a hierarchical model: `theta_mu`, `theta_sig` and `alpha`.

    Each chain burns for `burn` sweeps, warms up for 100, then samples at least `draws` draws, and
    on until every group mean, group SD and subject effect meets `rhat`, and `ess` in bulk and tail.
    The moves are tuned anew during the first `adapt` sweeps after the burn. After `limit` sweeps of
    sampling it raises ConvergenceError instead, or sooner if that many would be far too few.

    A deadline, a window or a coarse clock that the model does not name, but that the trials show,
    is modelled with a warning that says so, or else raises DataError.

    An interrupted fit goes on from its checkpoint when called again. That is a file in the user's
    cache folder, removed on success, unless `checkpoint` names another or is False.
    `resume` extends an earlier fit, or saved one, of the same model and trials, under its prior.
    """
    _check(chains=chains, burn=burn, adapt=adapt, draws=draws, limit=limit, threads=threads or 1)
    _check(least=2, particles=particles)
    if not (rhat > 1 and 0 < ess < math.inf):
        raise ValueError("rhat must be above 1, and ess above 0.")
    if not isinstance(seed, np.random.Generator):
        _check(least=0, seed=seed)
    seed = int(np.random.default_rng(seed).integers(2**63))
    if not isinstance(prior, Prior | RealisticPrior | None):
        raise ValueError(f"prior must be a pmwg.Prior or a pmwg.RealisticPrior, not {prior!r}.")
    model, trials, notes = screen(model, trials)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    likelihood = model.bind(trials)
    if isinstance(resume, str | Path):
        resume = load(resume, unconverged=True)
    if prior is None:
        prior = provenance.prior_of(resume) if resume and "prior" in resume.attrs else Prior()
    elif isinstance(prior, RealisticPrior):
        prior = prior.on_sampler_scale(likelihood)
    group_prior = prior.bind(likelihood)

    settings: dict[str, Any] = {"particles": particles, "burn": burn, "adapt": adapt}
    if resume is not None:
        settings = {name: int(resume.attrs.get(name, 0)) for name in settings}
        seed = int(resume.attrs.get("seed", 0))
        chains = resume["warmup_posterior"].sizes["chain"] if "warmup_posterior" in resume else 0
    run = _Run(model, trials, likelihood, prior, settings, seed, chains)
    resumed = None if resume is None else run.record_of(resume)
    file = _checkpoint(checkpoint, run, draws, ess, rhat, limit)
    to_save = run.fit_of if file.keeps_trials else run.draws_of
    earlier = filter(None, [resumed, file.read(run.record_of)])
    record = max(earlier, key=lambda one: one.sweeps, default=None)

    fewest_draws = max(draws, KEPT_PER_ESS * ess / chains, LEAST_KEPT)
    adaptation = Adaptation(likelihood, group_prior, fewest_draws=fewest_draws, **settings)
    rule, has_converged = StoppingRule(draws, ess, rhat), False
    workers = min(usable_threads(likelihood, threads), chains)
    with (
        threadpool_limits(1),  # BLAS threads would change the order of sums, and so the draws
        ThreadPoolExecutor(workers) as pool,
        progress("PMwG sweeps", show=show_progress) as bar,
    ):
        running = Chains(adaptation, pool)
        try:
            record = record or adaptation.start(seed, chains)
            while True:
                if record.sample and not record.block:
                    has_converged = rule.is_met(record.sample.watched(), pool)
                    sampled = record.sweeps - int(record.warmup.sweep[-1])
                    if has_converged or sampled >= limit or rule.is_hopeless(sampled, limit):
                        break
                    bar.total = record.sweeps - sampled + min(rule.sweeps_needed(sampled), limit)
                    bar.set_postfix_str(rule.status)
                file.write(partial(to_save, record))
                record = running.step(record)
                bar.total = bar.total and max(bar.total, record.sweeps)
                bar.update(record.sweeps - bar.n)
        except BaseException:
            if record:
                file.write(partial(to_save, record), now=True)
            raise

    result = run.fit_of(record, has_converged)
    provenance.remember(model, result)
    file.finish(result)
    if not has_converged:
        raise ConvergenceError(rule.complaint(result, sampled, limit), result)
    return result


def usable_threads(likelihood: Likelihood, asked: int | None) -> int:
    """The number asked for, or else Numba's. A likelihood in Python can use only one."""
    return (asked or NUMBA_NUM_THREADS) if likelihood.is_compiled else 1


@dataclass(frozen=True)
class _Run:
    """All that decides the draws. Only the same run may go on with a fit."""

    model: AnyModel
    trials: pl.DataFrame
    likelihood: Likelihood
    prior: Prior
    settings: dict[str, int]
    seed: int
    chains: int

    @cached_property
    def about(self) -> dict[str, str]:
        return provenance.attributes(self.model, self.trials) | provenance.of_prior(self.prior)

    def key(self, parameters: list[str], subjects: list[Any]) -> str:
        """Saved fits hold it, so it must not change."""
        posterior = provenance.posterior_key(parameters, subjects, self.likelihood, self.prior)
        return digest(posterior, self.settings, self.seed, self.chains)

    @cached_property
    def own_key(self) -> str:
        return self.key(self.likelihood.parameters, self.likelihood.subjects)

    def draws_of(self, record: Record, has_converged: bool = False) -> xr.DataTree:
        attrs = self.settings | self.about | {"run": self.own_key, "converged": int(has_converged)}
        return record.to_tree(self.likelihood, attrs)

    def fit_of(self, record: Record, has_converged: bool = False) -> xr.DataTree:
        """The draws with their trials."""
        fit, latest = self.draws_of(record, has_converged), record.latest.pooled()
        columns = provenance.used_columns(self.model, self.trials, self.likelihood, latest)
        fit["observed_data"] = provenance.observed_data(self.trials, columns)
        return fit

    def record_of(self, fit: xr.DataTree) -> Record:
        """An earlier fit's record, provided that it began this very run.

        The fit may spell its labels otherwise than the reader now does, and so order its subjects.
        """
        refusal = ValueError(
            "That fit or checkpoint cannot be continued: "
            f"{provenance.what_differs(fit, self.about)}. Start afresh, or name another checkpoint."
        )
        if "warmup_posterior" not in fit:
            raise refusal
        likelihood, labels = self.likelihood, fit["warmup_posterior"].indexes
        parameters, subjects = labels["parameter"].tolist(), labels["subject"].tolist()
        if not (
            fit.attrs.get("run") == self.key(parameters, subjects)
            and spellings(parameters) == spellings(likelihood.parameters)
            and sorted(spellings(subjects)) == sorted(spellings(likelihood.subjects))
        ):
            raise refusal
        order = places(likelihood.subjects, among=subjects)
        record = Record.from_tree(fit, order, likelihood.design.varying)
        last = record.latest.pooled()
        if not provenance.reproduces(likelihood, last.alpha, last.loglik):
            raise refusal
        return record


def _check(least: int = 1, **counts: int) -> None:
    for name, value in counts.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _checkpoint(where: bool | str | Path, run: _Run, *stopping_rule: float) -> Checkpoint:
    if isinstance(where, str | Path):
        return Named(Path(where))
    if not where:
        return Checkpoint()
    # No description can tell two of a reader's models apart, but their values can.
    some_points = run.likelihood.guesses[0] + np.linspace(-2, 0, 5)[:, None, None]
    software = [source_hash(), *map(version, ("numpy", "scipy", "numba"))]
    return Automatic(digest(software, run.likelihood(some_points), run.own_key, stopping_rule))
