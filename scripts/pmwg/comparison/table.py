"""`compare`: Bayes factors and leave-one-out cross-validation for several fits, in one table."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from scipy.special import softmax

from ..diagnostics import ConvergenceError
from ..io.labels import spellings
from ..models.likelihood import Likelihood
from ..models.options import RECORDING, AnyModel
from ..results import HOW_TO_CALL, bound, log_likelihood
from ..simulation import Seed
from .evidence import evidence
from .loo import loo

LIMITS = ("earliest", "latest", "step")

type Fitted = xr.DataTree | tuple[Any, ...]  # a fit, or a model with its trials and its fit


def compare(
    fits: Mapping[str, Fitted], *, seed: Seed = 0, bayes_factors: bool = True
) -> pl.DataFrame:
    """A row for each named fit of the same trials, from the greatest evidence to the least.

    log_evidence, se: as from `evidence`.
    log_bayes_factor, log_bayes_factor_se: against the first row, so never above zero.
    probability: of the model, if all were equally likely beforehand and one of them is true.
    elpd_loo: the log predictive density of each trial given the others, summed.
    elpd_diff, elpd_diff_se: against the greatest `elpd_loo`.
    high_k: the number of trials whose part of that is unreliable, by its Pareto k.

    For a model that a fit cannot hold, give `(model, trials, fit)`. Without `bayes_factors`, there
    are only the last four columns, and they give the order.
    """
    if isinstance(fits, xr.DataTree) or not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError('Give two or more fits by name, as in {"LBA": one, "DDM": other}.')
    given = {str(name): x if isinstance(x, tuple) else (x, None, None) for name, x in fits.items()}
    models, likelihoods = {}, {}
    for name, arguments in given.items():
        with _naming(name):
            if len(arguments) != 3:
                raise ValueError(HOW_TO_CALL)
            models[name], *_, likelihoods[name] = bound(*arguments)
    in_all = set.intersection(*(likelihood.columns for likelihood in likelihoods.values()))
    records = {name: _as_recorded(likelihood, in_all) for name, likelihood in likelihoods.items()}
    _refuse_different(records, models)

    rng, evidences, loos = np.random.default_rng(seed), [], []
    for name, arguments in given.items():
        if bayes_factors:
            with _naming(name):
                evidences.append(evidence(*arguments, seed=rng))
        values = np.asarray(log_likelihood(*arguments)["log_likelihood/rt"])
        loos.append(loo(values.reshape(-1, values.shape[-1]).T))
    rows_in_order = (record["row"] for record in records.values())
    by_trial = np.array([one.elpd[order] for one, order in zip(loos, rows_in_order, strict=True)])
    behind = by_trial - by_trial[by_trial.sum(axis=1).argmax()]

    table = pl.DataFrame({"model": list(given)})
    if bayes_factors:
        table = table.hstack(_with_bayes_factors(pl.concat(evidences)))
    return table.with_columns(
        elpd_loo=by_trial.sum(axis=1),
        elpd_diff=behind.sum(axis=1),
        elpd_diff_se=behind.std(axis=1) * np.sqrt(behind.shape[1]),
        high_k=np.array([one.is_unreliable.sum() for one in loos]),
    ).sort("log_evidence" if bayes_factors else "elpd_loo", descending=True)


def _with_bayes_factors(evidences: pl.DataFrame) -> pl.DataFrame:
    is_best, se = pl.int_range(pl.len()) == pl.col("log_evidence").arg_max(), pl.col("se")
    return evidences.with_columns(
        log_bayes_factor=pl.col("log_evidence") - pl.max("log_evidence"),
        log_bayes_factor_se=(se**2 + se.filter(is_best).first() ** 2).sqrt() * ~is_best,
        probability=softmax(evidences["log_evidence"].to_numpy()),
    )


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Say which fit an error is about."""
    try:
        yield
    except (ValueError, ConvergenceError) as error:
        error.args = (f"{name}: {error}", *error.args[1:])
        raise


def _as_recorded(likelihood: Likelihood, columns: set[str]) -> pl.DataFrame:
    """Each trial's outcome and limits, in an order that does not depend on its `row`.

    Trials that are alike in those are ordered by these columns.
    """
    recording, trials = likelihood.recording, likelihood.design.factors.trials
    labels = {name: pl.Series(spellings(trials[name])) for name in ("subject", "resp")}
    outcomes = pl.DataFrame(labels | {"rt": recording.rt, "is_missed": recording.is_missed})
    limits: dict[str, Any] = {name: getattr(recording, name) for name in LIMITS}
    answered = pl.when(~pl.col("is_missed")).then("resp")
    recorded = outcomes.with_columns(resp=answered, **limits).with_row_index("row")
    conditions = trials.select(sorted(columns & set(trials.columns)))
    return recorded.sort(pl.exclude("row"), *conditions, maintain_order=True)


def _refuse_different(records: dict[str, pl.DataFrame], models: dict[str, AnyModel]) -> None:
    (first, ours), *others = records.items()
    for name, theirs in others:
        differing = {x.name for x in ours.drop("row") if not x.equals(theirs[x.name])}
        refusal = f"{first} and {name} cannot be compared"
        if len(ours) == len(theirs) and differing & {*LIMITS, "is_missed"}:
            each = ({x: getattr(models[one], x, None) for x in RECORDING} for one in (first, name))
            raise ValueError(
                f"{refusal}, since they take the trials to have been recorded differently: "
                f"{' against '.join(map(str, each))}. Fit both with the same of these options."
            )
        if differing:
            raise ValueError(
                f"{refusal}, since they are not fits of the same trials, with the same labels for "
                f"subjects and responses. They have {len(ours):,} and {len(theirs):,} trials."
            )
