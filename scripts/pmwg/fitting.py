"""`fit`: run the stages until the chains have converged, keeping a checkpoint on the way."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from numba.core.config import NUMBA_NUM_THREADS  # type: ignore[attr-defined]
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from .checkpoint import Checkpoint, load
from .diagnostics import ConvergenceError, diagnose, measure, screen
from .fastmath import VERSION
from .fingerprint import fingerprint
from .likelihood import AnyModel, Likelihood
from .prior import Prior
from .progress import progress
from .record import Draws, Record, times_key
from .sources import Source
from .stages import Stages
from .trials import read_trials


def fit(
    model: AnyModel,
    trials: Source,
    *,
    prior: Prior | None = None,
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

    Each chain burns for `burn` sweeps, adapts for at most `adapt`, then samples at least `draws`
    draws, and on until every group mean, group SD and subject effect meets `rhat` and `ess`.
    After `limit` sweeps of sampling it raises ConvergenceError instead.

    An interrupted fit goes on from its checkpoint when called again. That is a file in the user's
    cache folder, removed on success, unless `checkpoint` names another or is False.
    `resume` extends an earlier fit, or saved one, of the same model, trials and prior.
    """
    _check(chains=chains, burn=burn, adapt=adapt, draws=draws, limit=limit, threads=threads or 1)
    _check(least=2, particles=particles)
    if not (rhat > 1 and 0 < ess < math.inf):
        raise ValueError("rhat must be above 1, and ess above 0.")
    if not isinstance(seed, np.random.Generator):
        _check(least=0, seed=seed)
    seed = int(np.random.default_rng(seed).integers(2**63))
    if not isinstance(prior, Prior | None):
        raise ValueError(f"prior must be a pmwg.Prior, not {prior!r}.")
    trials = read_trials(trials)
    likelihood = model.bind(trials)
    group_prior = (prior or Prior()).bind(likelihood)

    settings: dict[str, Any] = {"particles": particles, "burn": burn, "adapt": adapt}
    if isinstance(resume, str | Path):
        resume = load(resume, unconverged=True)
    if resume is not None:
        settings = {name: int(resume.attrs.get(name, 0)) for name in settings}
        seed, chains = resume.attrs.get("seed", 0), resume.leaves[0].sizes.get("chain", 0)
    run = fingerprint(likelihood.parameters, likelihood.subjects, list(group_prior))
    run = fingerprint(run, settings, int(seed), chains)
    attrs = settings | {"run": run, "times": times_key(trials), "converged": 0}
    probe = likelihood(likelihood.guesses[0] + np.linspace(-2, 0, 5)[:, None, None])
    file = Checkpoint(checkpoint, fingerprint(VERSION, run, probe, draws, ess, rhat, limit))
    earlier = [_record(one, run, likelihood) for one in (resume, file.read()) if one is not None]
    record = max(earlier, key=lambda one: one.blocks, default=None)

    workers = min(threads or NUMBA_NUM_THREADS, chains) if likelihood.compiled else 1
    with (
        threadpool_limits(1),  # BLAS threads would change the order of sums, and so the draws
        ThreadPoolExecutor(workers) as pool,
        progress("PMwG sweeps", show=show_progress) as bar,
    ):
        stages = Stages(likelihood, group_prior, pool=pool, **settings)
        try:
            record = record or stages.start(seed, chains)
            while not (done := _converged(record.sample, draws, ess, rhat, pool, bar)):
                file.write(partial(record.to_tree, likelihood, attrs))
                bar.update(record.latest.sweep[0] - bar.n)
                if record.sample is None:
                    record = stages.adapt_once(record)
                elif record.latest.sweep[0] - record.warmup.sweep[-1] < limit:
                    record = stages.sample_once(record, max(draws, 4 * ess / chains, 250))
                else:
                    break
        except BaseException:
            stages.stop.set()
            if record:
                file.write(partial(record.to_tree, likelihood, attrs), now=True)
            raise

    file.finish(result := record.to_tree(likelihood, attrs | {"converged": int(done)}))
    if not done:
        goal = f"R-hat {rhat}, ESS {ess} and {draws} draws each in {limit:,} sweeps"
        raise ConvergenceError(_complaint(result, goal), result)
    return result


def _check(least: int = 1, **counts: int) -> None:
    for name, value in counts.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _converged(
    sample: Draws | None, draws: int, ess: float, rhat: float, pool: ThreadPoolExecutor, bar: tqdm
) -> bool:
    """Look at the slowest few quantities, and at all of them only if those pass."""
    if sample is None or len(sample) < draws:
        return False
    values = sample.watched()
    rhats, sizes = measure(screen(values))
    bar.set_postfix_str(f"R-hat {rhats.max():.3f}, ESS {sizes.min():.0f}")
    if rhats.max() > rhat or sizes.min() < ess:
        return False
    parts = pool.map(measure, np.array_split(values, min(len(values), 4)))
    return all(rhats.max() <= rhat and sizes.min() >= ess for rhats, sizes in parts)


def _record(fit: xr.DataTree, run: str, likelihood: Likelihood) -> Record:
    """An earlier fit's record, provided that it began this very run."""
    if fit.attrs.get("run") == run and "warmup_posterior" in fit:
        record = Record.from_tree(fit)
        last = record.latest.pooled()
        if np.allclose(likelihood(last.alpha), last.loglik, rtol=0, atol=1e-6):
            return record
    raise ValueError(
        "That fit or checkpoint cannot be continued: its model, trials, prior, seed or settings "
        "differ, or it is not as `fit` returned it. Start afresh, or name another checkpoint."
    )


def _complaint(fit: xr.DataTree, goal: str) -> str:
    table = diagnose(fit)
    worst = pl.concat([table.head(3), table.top_k(3, by="rhat")]).unique(maintain_order=True)
    names = "; ".join(f"{name} (R-hat {r:.3f}, ESS {e:.0f})" for name, r, e in worst.rows())
    return (
        f"The chains have not reached {goal}. Worst: {names}. The draws are in this error's `fit`: "
        "pass it as `resume` with a higher `limit`, or fix or constrain those parameters."
    )
