"""`compare`: Bayes factors and leave-one-out cross-validation for several fits, in one table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from scipy.special import softmax

from ..io.labels import spellings
from ..models.likelihood import Likelihood
from ..results import bound, log_likelihood
from ..simulation import Seed
from .evidence import EvidenceError, evidence
from .loo import loo

type Fitted = xr.DataTree | tuple[Any, ...]  # a fit, or a model with its trials and its fit


def compare(fits: Mapping[str, Fitted], *, seed: Seed = 0) -> pl.DataFrame:
    """A row for each named fit of the same trials, from the greatest evidence to the least.

    log_evidence, se: as from `evidence`.
    log_bayes_factor, log_bayes_factor_se: against the first row, so never above zero.
    probability: of the model, if all were equally likely beforehand and one of them is true.
    elpd_loo: the log predictive density of each trial given the others, summed.
    elpd_diff, elpd_diff_se: against the greatest `elpd_loo`.
    high_k: the number of trials whose part of that is unreliable, by its Pareto k.

    For a model that a fit cannot hold, give `(model, trials, fit)`.
    """
    if isinstance(fits, xr.DataTree) or not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError('Give two or more fits by name, as in {"LBA": one, "DDM": other}.')
    given = {name: x if isinstance(x, tuple) else (x, None, None) for name, x in fits.items()}
    records = {}
    for name, arguments in given.items():
        *_, likelihood = bound(*arguments)
        records[name] = _as_recorded(likelihood)
    _refuse_different(records)

    rng, rows, loos = np.random.default_rng(seed), [], []
    for name, arguments in given.items():
        try:
            rows.append(
                evidence(*arguments, seed=rng).select(pl.lit(name).alias("model"), pl.all())
            )
        except EvidenceError as error:
            raise EvidenceError(f"{name}: {error}") from None
        values = np.asarray(log_likelihood(*arguments)["log_likelihood/rt"])
        loos.append(loo(values.reshape(-1, values.shape[-1]).T))
    by_trial = np.array(
        [one.elpd[record["row"]] for one, record in zip(loos, records.values(), strict=True)]
    )
    behind = by_trial - by_trial[by_trial.sum(axis=1).argmax()]

    table = pl.concat(rows)
    is_best, se = pl.int_range(pl.len()) == pl.col("log_evidence").arg_max(), pl.col("se")
    return table.with_columns(
        log_bayes_factor=pl.col("log_evidence") - pl.max("log_evidence"),
        log_bayes_factor_se=(se**2 + se.filter(is_best).first() ** 2).sqrt() * ~is_best,
        probability=softmax(table["log_evidence"].to_numpy()),
        elpd_loo=by_trial.sum(axis=1),
        elpd_diff=behind.sum(axis=1),
        elpd_diff_se=behind.std(axis=1) * np.sqrt(behind.shape[1]),
        high_k=np.array([one.is_unreliable.sum() for one in loos]),
    ).sort("log_evidence", descending=True)


def _as_recorded(likelihood: Likelihood) -> pl.DataFrame:
    """Each trial's outcome and limits, in an order that does not depend on its `row`."""
    recording, trials = likelihood.recording, likelihood.design.factors.trials
    labels = {name: pl.Series(spellings(trials[name])) for name in ("subject", "resp")}
    outcomes = pl.DataFrame(labels | {"rt": recording.rt, "is_missed": recording.is_missed})
    limits: dict[str, Any] = {
        "earliest": recording.earliest,
        "latest": recording.latest,
        "step": recording.step,
    }
    answered = pl.when(~pl.col("is_missed")).then("resp")
    recorded = outcomes.with_columns(resp=answered, **limits).with_row_index("row")
    return recorded.sort(pl.exclude("row"), maintain_order=True)


def _refuse_different(records: dict[str, pl.DataFrame]) -> None:
    (first, ours), *others = records.items()
    for name, theirs in others:
        differing = {column.name for column in ours if not column.equals(theirs[column.name])}
        if differing - {"row"}:
            is_same_length = len(ours) == len(theirs)
            how = (
                "of the same trials with the same `deadline`, `trimmed` and `resolution`"
                if is_same_length and differing & {"earliest", "latest", "step", "is_missed"}
                else "of the same trials, with the same labels for subjects and responses"
            )
            raise ValueError(
                f"{first} and {name} cannot be compared, since they are not fits {how}. They have "
                f"{len(ours):,} and {len(theirs):,} trials."
            )
