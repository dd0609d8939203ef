"""What follows from a fit: estimates in natural units, predictions and pointwise likelihoods."""

import math

import numpy as np
import polars as pl
import xarray as xr

from . import provenance
from .diagnostics import group_sds
from .io.sources import Source
from .io.trials import read_trials
from .models.likelihood import Likelihood
from .models.links import LINKS, to_natural
from .models.options import AnyModel
from .screening import without_unexplained_misses
from .simulation import Seed, effects

EACH_TRIAL = ("chain", "draw", "trial")
MAX_BYTES = 1_600_000_000  # of all the values by draw and trial that one call makes
HOW_TO_CALL = "Give a fit alone, or a model, its trials and then its fit."


def derived(fit: xr.DataTree) -> xr.Dataset:
    """The posterior, `theta_sd`, `theta_cor` and, in natural units, `median` and `subject_value`.

    A group mean taken to natural units is the group's median, not its mean. A formula's slopes
    and contrasts stay on the sampler's scale.
    """
    draws = fit["posterior"].to_dataset()
    sd = group_sds(draws)

    def natural(x: xr.DataArray) -> xr.DataArray:
        names = fit.attrs["coefficient_links" if "coefficient" in x.dims else "links"].split()
        links = np.array([LINKS.index(name) for name in names])
        flat = np.array(x.values.reshape(-1, len(links)), order="C")
        return x.copy(data=to_natural(flat, links).reshape(x.shape))

    return draws.assign(
        theta_sd=sd,
        theta_cor=draws["theta_sig"] / sd / sd.rename(parameter="parameter2"),
        median=natural(draws["theta_mu"]),
        subject_value=natural(draws["alpha"]),
    )


def predict(
    model: AnyModel | xr.DataTree | None = None,
    trials: Source | None = None,
    fit: xr.DataTree | None = None,
    *,
    draws: int | None = None,
    seed: Seed = 0,
) -> xr.DataTree:
    """The fit, thinned to about `draws`, with every trial simulated anew from each draw.

    Call `predict(fit)`, `predict(fit, other_trials)` or, for a model that a fit cannot hold,
    `predict(model, trials, fit)`. The default is 100 draws, or as many as memory allows.
    """
    _, trials, fit, likelihood = bound(model, trials, fit)
    last = effects(fit["posterior"]["alpha"].isel(chain=0, draw=-1), likelihood)
    example = provenance.as_array(likelihood.simulate(np.random.default_rng(0), last)[1])
    thinned, alpha = _thin(fit, trials, likelihood, draws, 100, 8 + example.itemsize)
    shape, rng = (len(alpha), len(trials)), np.random.default_rng(seed)
    rt, resp = np.empty(shape), np.empty(shape, example.dtype)
    for draw, one in enumerate(alpha):
        rt[draw], responses = likelihood.simulate(rng, one)
        labels = provenance.as_array(responses)
        resp = resp.astype(np.result_type(resp, labels), copy=False)  # a longer label may turn up
        resp[draw] = labels
    return _add(thinned, "posterior_predictive", rt=rt, resp=resp)


def log_likelihood(
    model: AnyModel | xr.DataTree | None = None,
    trials: Source | None = None,
    fit: xr.DataTree | None = None,
    *,
    draws: int | None = None,
) -> xr.DataTree:
    """The fit, thinned to about `draws`, with each trial's log-likelihood, for `az.loo`.

    Call it as you would `predict`. The default is 1,000 draws, or as many as memory allows.
    """
    _, trials, fit, likelihood = bound(model, trials, fit)
    thinned, alpha = _thin(fit, trials, likelihood, draws, 1000, 8)
    values = np.empty((len(alpha), len(trials)))
    for row, one in zip(values, alpha, strict=True):
        row[:] = likelihood.pointwise(one)
    # A sure contaminant has one value in every draw, which ArviZ refuses. This breaks the ties.
    values += 1e-9 * np.random.default_rng(0).uniform(-1, 1, (len(values), 1))
    return _add(thinned, "log_likelihood", rt=values)


def bound(
    model: AnyModel | xr.DataTree | None, source: Source | None, fit: xr.DataTree | None
) -> tuple[AnyModel, pl.DataFrame, xr.DataTree, Likelihood]:
    """The model, trials, fit and likelihood. The fit supplies a model or trials left out."""
    if isinstance(model, xr.DataTree):
        return bound(None, source, model)
    if not isinstance(fit, xr.DataTree):
        raise ValueError(HOW_TO_CALL)
    model = provenance.model_of(fit) if model is None else provenance.as_recorded(model, fit)
    trials = provenance.trials_of(fit) if source is None else read_trials(source)
    trials = without_unexplained_misses(model, trials)
    likelihood = provenance.bind_as_fitted(fit, model, trials, are_its_own=source is None)
    return model, trials, fit, likelihood


def _thin(
    fit: xr.DataTree,
    trials: pl.DataFrame,
    likelihood: Likelihood,
    draws: int | None,
    default: int,
    bytes_each: int,
) -> tuple[xr.DataTree, np.ndarray]:
    """A fit's evenly spaced draws with the observed trials, and each such draw's subject effects.

    The caller will make `bytes_each` for each draw and trial.
    """
    chains, kept = (fit["posterior"].sizes[dim] for dim in EACH_TRIAL[:2])
    most = max(MAX_BYTES // (bytes_each * len(trials) * chains), 1) * chains
    if draws is None:
        draws = min(default, most)
    if not 1 <= min(draws, chains * kept) <= most:
        raise ValueError(f"With {len(trials):,} trials, draws may be from 1 to {most:,}.")
    has_results = "posterior_predictive" in fit or "log_likelihood" in fit
    if has_results and "warmup_posterior" not in fit and draws > chains * kept:
        raise ValueError(f"That fit has been thinned to {chains * kept} draws. Pass the whole one.")
    keep = np.linspace(0, kept - 1, min(math.ceil(draws / chains), kept), dtype=int)

    fitted = provenance.fitted_data(fit)
    columns = likelihood.columns | (provenance.columns_of(fitted).keys() & set(trials.columns))
    observed = provenance.observed_data(trials, columns)
    same_trials = "observed_data" in fit and _has_rows_of(fit["observed_data"].dataset, observed)
    groups = {
        name: group.to_dataset().isel(draw=keep, missing_dims="ignore")
        for name, group in fit.children.items()
        if not name.startswith("warmup_")
        and group.sizes.get("draw", kept) == kept
        and (same_trials or "trial" not in group.dims)
    }
    groups["observed_data"] = observed
    if fitted and not fitted.equals(observed):
        groups[provenance.FITTED] = fitted.rename(trial="fitted_trial")
    thinned = xr.DataTree.from_dict({"/": xr.Dataset(attrs=fit.attrs)} | groups)
    alpha = effects(groups["posterior"]["alpha"], likelihood)
    return thinned, alpha.reshape(-1, *alpha.shape[2:])


def _has_rows_of(earlier: xr.Dataset, observed: xr.Dataset) -> bool:
    """Whether two sets of trials agree in every column that both hold."""
    shared = earlier.variables.keys() & observed.variables.keys()
    return all(earlier.variables[name].equals(observed.variables[name]) for name in shared)


def _add(fit: xr.DataTree, group: str, **arrays: np.ndarray) -> xr.DataTree:
    coords = {name: fit["posterior"].indexes[name] for name in EACH_TRIAL[:2]}
    coords["trial"] = fit["observed_data"].indexes["trial"]
    shape = tuple(map(len, coords.values()))
    fit[group] = xr.Dataset({k: (EACH_TRIAL, x.reshape(shape)) for k, x in arrays.items()}, coords)
    return fit
