"""What follows from a fit: estimates in natural units, predictions and pointwise likelihoods."""

import numpy as np
import polars as pl
import xarray as xr

from .likelihood import LINKS, AnyModel, Likelihood, to_natural
from .simulation import Seed, effects
from .sources import Source
from .trials import read_trials

EACH_TRIAL = ("chain", "draw", "trial")
MAX_NUMBERS = 200_000_000  # draws times trials: 1.6 GB


def derived(fit: xr.DataTree) -> xr.Dataset:
    """The posterior, `theta_sd`, `theta_cor` and, in natural units, `median` and `subject_value`.

    A group mean taken to natural units is the group's median, not its mean.
    """
    draws = fit["posterior"].to_dataset()
    links = np.array([LINKS.index(link) for link in fit.attrs["links"].split()])
    sd = draws["theta_mu"].copy(data=np.sqrt(np.einsum("...ii->...i", draws["theta_sig"].values)))

    def natural(x: xr.DataArray) -> xr.DataArray:
        flat = np.array(x.values.reshape(-1, len(links)), order="C")
        return x.copy(data=to_natural(flat, links).reshape(x.shape))

    return draws.assign(
        theta_sd=sd,
        theta_cor=draws["theta_sig"] / sd / sd.rename(parameter="parameter2"),
        median=natural(draws["theta_mu"]),
        subject_value=natural(draws["alpha"]),
    )


def predict(
    model: AnyModel, trials: Source, fit: xr.DataTree, *, draws: int = 100, seed: Seed = 0
) -> xr.DataTree:
    """The fit, thinned to about `draws`, with every trial simulated anew from each draw."""
    likelihood, thinned, alpha = _prepare(model, trials, fit, draws)
    rng = np.random.default_rng(seed)
    rt, resp = zip(*(likelihood.simulate(rng, one) for one in alpha), strict=True)
    return _add(thinned, "posterior_predictive", rt=np.array(rt), resp=_array(pl.concat(resp)))


def log_likelihood(
    model: AnyModel, trials: Source, fit: xr.DataTree, *, draws: int = 1000
) -> xr.DataTree:
    """The fit, thinned to about `draws`, with each trial's log-likelihood, for `az.loo`."""
    likelihood, thinned, alpha = _prepare(model, trials, fit, draws)
    each = np.dtype((float, len(likelihood.subject_of_trial)))
    return _add(thinned, "log_likelihood", rt=np.fromiter(map(likelihood.pointwise, alpha), each))


def _prepare(
    model: AnyModel, source: Source, fit: xr.DataTree, draws: int
) -> tuple[Likelihood, xr.DataTree, np.ndarray]:
    trials, sizes = read_trials(source), fit["posterior"].sizes
    if not 1 <= draws <= (most := MAX_NUMBERS // len(trials)):
        raise ValueError(f"With {len(trials):,} trials, draws may be from 1 to {most:,}.")
    likelihood = model.bind(trials)
    if likelihood.parameters != list(fit["posterior"].indexes["parameter"]):
        raise ValueError(f"That fit is not of this model, which has {likelihood.parameters}.")
    count = min(-(-draws // sizes["chain"]), sizes["draw"])
    keep = np.linspace(0, sizes["draw"] - 1, count, dtype=int)
    groups = {
        name: group.to_dataset().isel(draw=keep, missing_dims="ignore")
        for name, group in fit.children.items()
        if not name.startswith("warmup_")
    }
    observed = {name: ("trial", _array(trials[name])) for name in ("rt", "resp")}
    groups["observed_data"] = xr.Dataset(observed, {"trial": range(len(trials))})
    thinned = xr.DataTree.from_dict({"/": xr.Dataset(attrs=fit.attrs)} | groups)
    alpha = effects(groups["posterior"]["alpha"], likelihood)
    return likelihood, thinned, alpha.reshape(-1, *alpha.shape[2:])


def _array(column: pl.Series) -> np.ndarray:
    return column.to_numpy().astype(str) if column.dtype == pl.String else column.to_numpy()


def _add(fit: xr.DataTree, group: str, **arrays: np.ndarray) -> xr.DataTree:
    coords = {name: fit["posterior"].indexes[name] for name in EACH_TRIAL[:2]}
    coords["trial"] = fit["observed_data"].indexes["trial"]
    shape = tuple(map(len, coords.values()))
    fit[group] = xr.Dataset({k: (EACH_TRIAL, x.reshape(shape)) for k, x in arrays.items()}, coords)
    return fit
