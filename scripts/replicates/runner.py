"""Simulate, fit and compare many times over, into one tidy frame."""

import traceback
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts.cache.files import Unaccountable, content, named_in
from scripts.cache.key import Account, account_for, fingerprint
from scripts.cache.state import impose
from scripts.cache.store import claim_entry, read_entry, write_entry
from scripts.cache.watch import Reads, adopt, watch
from scripts.pmwg._numerics.mixing import has_mixed, shortfalls
from scripts.pmwg.diagnostics import elements
from scripts.pmwg.io.digest import digest
from scripts.pmwg.io.progress import progress
from scripts.posterior import with_truth
from scripts.replicates.workers import each

RANKED = 99  # the truth is ranked among this many draws, so a rank runs from 0 to 99
MIN_ESS, MAX_RHAT = 50, 1.1  # beyond these a fit is unconverged, whatever its sampler says
STATUSES = ["converged", "unconverged", "failed"]
OUTCOME = ["status", "message"]
ESTIMATES = ["truth", "mean", "sd", "q5", "q95", "rhat", "ess_bulk", "ess_tail"]
COLUMNS = pl.Schema(
    {"status": pl.String, "variable": pl.String}
    | dict.fromkeys(ESTIMATES, pl.Float64)
    | {"rank": pl.Int64, "message": pl.String}
)

type Simulate = Callable[..., tuple[xr.Dataset, Any]]
type Fit = Callable[[Any, int], xr.DataTree]
type Quantities = Callable[[xr.Dataset, Any], xr.Dataset]


def run(
    name: str,
    simulate: Simulate,
    fit: Fit,
    quantities: Quantities | None = None,
    *,
    replicates: int,
    seed: int,
    vary: Mapping[str, Sequence[Any]] | None = None,
    labels: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """A row for each quantity of each replicate, or one row for a replicate that failed.

    `simulate(rng, **design)` returns the true parameters and the data, and `fit(data, seed)` a
    DataTree. `quantities(parameters, data)` turns the truth and the posterior alike into what is
    compared; by default that is every true parameter. Each combination of the values in `vary` is
    a design with `replicates` of its own. `labels` adds those of `posterior.with_truth`.

    The work goes to `workers` local processes (by default one a core), or to the Dask cluster at
    the address `scheduler`. Each replicate is cached unless it failed.
    """
    _refuse_taken(vary or {}, COLUMNS)
    work = _replicate, simulate, fit, quantities, seed
    index, frames = _all_replicates(name, work, replicates, vary or {}, workers, scheduler)
    if labels:
        rows = pl.concat(frames, how="diagonal_relaxed")
        rows = rows.rename({column: f"{column}_label" for column in vary or {}}, strict=False)
    else:
        rows = pl.concat(frame.select(COLUMNS.names()) for frame in frames)
    return index.hstack(rows).rechunk()


def repeat(
    name: str,
    simulate: Callable[..., Any],
    analyse: Callable[[Any, int], pl.DataFrame],
    *,
    replicates: int,
    seed: int,
    vary: Mapping[str, Sequence[Any]] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """As `run`, for any analysis: `simulate` returns just the data, and `analyse(data, seed)` rows.

    Each row gains a `status`, "done" or "failed", and the `message` of a failure. A column of the
    analysis whose name is taken, by those or by the design, gets the suffix `_result`.
    """
    _refuse_taken(vary or {}, OUTCOME)
    work = _analysis, simulate, analyse, seed
    index, frames = _all_replicates(name, work, replicates, vary or {}, workers, scheduler)
    return index.hstack(pl.concat(frames, how="diagonal_relaxed")).rechunk()


def _refuse_taken(vary: Iterable[str], columns: Iterable[str]) -> None:
    if taken := set(vary) & {"replicate", *columns}:
        raise ValueError(f"'{taken.pop()}' is a column of the results. Vary it by another name.")


def _all_replicates(
    name: str,
    work: tuple[Any, ...],
    replicates: int,
    vary: Mapping[str, Sequence[Any]],
    workers: int | None,
    scheduler: str | None,
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The design and the number of each row, and each replicate's rows.

    `work` is a function and its arguments, but for the last two: a design and a number.
    """
    vary = {key: np.asarray(values).tolist() for key, values in vary.items()}
    designs = [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]
    if replicates < 1 or not designs or any(len(set(v)) < len(v) for v in vary.values()):
        raise ValueError("A study needs at least one replicate, and distinct values to vary.")

    try:
        study = account_for(*work)
        keys = [_design_key(study, design) for design in designs]
    except Unaccountable as reason:
        raise ValueError(f"{name} uses what cannot be cached or sent: {reason}.") from reason
    one = partial(_in_worker, study, *work)
    tasks = {
        claim_entry(name, digest(key, number)): (design, number)
        for design, key in zip(designs, keys, strict=True)
        for number in range(replicates)
    }
    results, file_content = {}, cache(content)
    for entry in tasks:
        with suppress(LookupError):
            results[entry] = read_entry(entry, file_content)
    missing = {entry: task for entry, task in tasks.items() if entry not in results}
    with (
        progress(name, len(missing), show=bool(missing)) as bar,
        closing(each(one, missing, workers, scheduler)) as finished,
    ):
        for entry, (rows, reads) in finished:
            results[entry] = rows if _has_failed(rows) else write_entry(entry, rows, reads)
            adopt(reads)
            bar.update()

    frames = [results[entry] for entry in tasks]
    if all(map(_has_failed, frames)):
        first = frames[0]["message"][0]
        raise RuntimeError(f"Every replicate of {name} failed. The first: {first}")
    index = pl.DataFrame([design | {"replicate": number} for design, number in tasks.values()])
    return index[np.arange(len(frames)).repeat([len(f) for f in frames])], frames


def _has_failed(replicate: pl.DataFrame) -> bool:
    return bool(replicate["status"][0] == "failed")


def _design_key(study: Account, design: dict[str, Any]) -> str:
    settings = dict(sorted(design.items()))
    return fingerprint(study.key, settings, list(named_in(settings).values()))


def streams(seed: int, number: int, **design: Any) -> tuple[np.random.Generator, int]:
    """A replicate's generator for simulating and its seed for fitting: enough to replay it."""
    place = zlib.crc32(repr(sorted(design.items())).encode())
    simulation, sampling = np.random.SeedSequence(seed, spawn_key=(place, number)).spawn(2)
    return np.random.default_rng(simulation), int(sampling.generate_state(1)[0] // 2)


def _in_worker(study: Account, replicate: Any, *arguments: Any) -> tuple[pl.DataFrame, Reads]:
    """A replicate under the values that the caller's modules hold, and the files that it read."""
    impose(study)
    with watch() as reads:
        return replicate(*arguments), reads


def _analysis(
    simulate: Any, analyse: Any, seed: int, design: dict[str, Any], number: int
) -> pl.DataFrame:
    rng, fit_seed = streams(seed, number, **design)
    try:
        rows = analyse(simulate(rng, **design), fit_seed)
        if not isinstance(rows, pl.DataFrame) or rows.is_empty():
            raise ValueError("analyse must return a polars frame with at least one row")
    except Exception as error:
        return pl.DataFrame(_failure(error))
    taken = {name: f"{name}_result" for name in ("replicate", *OUTCOME, *design)}
    rows = rows.rename(taken, strict=False)
    return rows.with_columns(status=pl.lit("done"), message=pl.lit(None, pl.String))


def _failure(error: Exception) -> dict[str, str]:
    where = traceback.extract_tb(error.__traceback__)[-1].name
    return {"status": "failed", "message": f"{type(error).__name__} in {where}: {error}"}


def _replicate(
    simulate: Simulate,
    fit: Fit,
    quantities: Quantities | None,
    seed: int,
    design: dict[str, Any],
    number: int,
) -> pl.DataFrame:
    """One replicate's rows. Its data and draws end here."""
    rng, fit_seed = streams(seed, number, **design)
    message = None
    try:
        truth, data = simulate(rng, **design)
        try:
            fitted = fit(data, fit_seed)
        except Exception as error:
            fitted, message = getattr(error, "fit", None), str(error)  # type: ignore[assignment]
            if fitted is None:  # both samplers attach their draws to a failure to converge
                raise
        truth, draws = truth.expand_dims(["chain", "draw"]), fitted["posterior"].to_dataset()
        if quantities:
            truth, draws = quantities(truth, data), quantities(draws, data)
        rows = with_truth(draws, truth.squeeze(["chain", "draw"], drop=True))
        rows = rows.with_columns(rank=rank(rows["truth"], draws[list(truth.data_vars)], rng))
    except Exception as error:
        return pl.from_dicts([_failure(error)], COLUMNS)

    is_fixed = (pl.col("q5") == pl.col("truth")) & (pl.col("q95") == pl.col("truth"))
    poor = rows.filter(~is_fixed, ~has_mixed(MAX_RHAT, MIN_ESS))
    if message is None and len(poor):
        message = f"Poorly mixed: {shortfalls(poor, MAX_RHAT, MIN_ESS)}."
    status = "converged" if message is None else "unconverged"
    rows = rows.with_columns(status=pl.lit(status), message=pl.lit(message))
    return rows.select(*COLUMNS, pl.exclude(*COLUMNS)).cast(COLUMNS)


def rank(truth: pl.Series, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
    """For each element of the draws, how many lie below its true value.

    `RANKED` evenly spaced draws are counted, so that they are nearly independent. Ties are broken
    at random.
    """
    count = draws.sizes["chain"] * draws.sizes["draw"]
    if count < RANKED:
        raise ValueError(f"A rank needs {RANKED} draws, and the fit has {count}.")
    true = truth.to_numpy()[:, None]
    values = np.concat([elements(variable)[1] for variable in draws.values()]).reshape(-1, count)
    if not (np.isfinite(true).all() and np.isfinite(values).all()):
        raise ValueError("The truth or the posterior holds a value that is not finite.")
    spaced = values[:, np.arange(RANKED) * count // RANKED]
    below, tied = (spaced < true).sum(axis=1), (spaced == true).sum(axis=1)
    return below + rng.integers(tied + 1)
