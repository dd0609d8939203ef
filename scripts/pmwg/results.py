"""What follows from a fit: estimates in natural units, predictions and pointwise likelihoods."""

import numpy as np
import polars as pl
import xarray as xr

from .likelihood import LINKS, AnyModel, Likelihood, to_natural
from .record import times_key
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
    values = np.empty((len(alpha), len(likelihood.subject_of_trial)))
    for row, one in zip(values, alpha, strict=True):
        row[:] = likelihood.pointwise(one)
    # A sure contaminant has one value in every draw, which ArviZ refuses. This breaks the ties.
    values += 1e-9 * np.random.default_rng(0).uniform(-1, 1, (len(values), 1))
    return _add(thinned, "log_likelihood", rt=values)


def _prepare(
    model: AnyModel, source: Source, fit: xr.DataTree, draws: int
) -> tuple[Likelihood, xr.DataTree, np.ndarray]:
    trials, sizes = read_trials(source), fit["posterior"].sizes
    if not 1 <= draws <= (most := MAX_NUMBERS // len(trials)):
        raise ValueError(f"With {len(trials):,} trials, draws may be from 1 to {most:,}.")
    likelihood = model.bind(trials)
    if not _is_fit_of(fit, likelihood, trials):
        raise ValueError("That fit is not of this model. Pass the model that was fitted.")
    if "observed_data" in fit and draws > (kept := sizes["chain"] * sizes["draw"]):
        raise ValueError(f"That fit has been thinned to {kept} draws. Pass the whole one.")
    count = min(-(-draws // sizes["chain"]), sizes["draw"])
    keep = np.linspace(0, sizes["draw"] - 1, count, dtype=int)
    observed = xr.Dataset({name: ("trial", _array(trials[name])) for name in ("rt", "resp")})
    observed = observed.assign_coords(trial=range(len(trials)))
    again = "observed_data" in fit and observed.equals(fit["observed_data"].to_dataset())
    groups = {
        name: group.to_dataset().isel(draw=keep, missing_dims="ignore")
        for name, group in fit.children.items()
        if not name.startswith("warmup_") and (again or "trial" not in group.dims)
    }
    groups["observed_data"] = observed
    thinned = xr.DataTree.from_dict({"/": xr.Dataset(attrs=fit.attrs)} | groups)
    alpha = effects(groups["posterior"]["alpha"], likelihood)
    return likelihood, thinned, alpha.reshape(-1, *alpha.shape[2:])


def _is_fit_of(fit: xr.DataTree, likelihood: Likelihood, trials: pl.DataFrame) -> bool:
    """The parameters must be the fit's and, on the trials that were fitted, the likelihood too."""
    if likelihood.parameters != list(fit["posterior"].indexes["parameter"]):
        return False
    if fit.attrs["times"] != times_key(trials):
        return True
    draws, stats = (fit[g].dataset.isel(draw=-1) for g in ("posterior", "sample_stats"))
    loglik = stats["loglik"].sel(subject=likelihood.subjects)
    return np.allclose(likelihood(effects(draws["alpha"], likelihood)), loglik, rtol=0, atol=1e-6)


def _array(column: pl.Series) -> np.ndarray:
    return column.to_numpy().astype(str) if column.dtype == pl.String else column.to_numpy()


def _add(fit: xr.DataTree, group: str, **arrays: np.ndarray) -> xr.DataTree:
    coords = {name: fit["posterior"].indexes[name] for name in EACH_TRIAL[:2]}
    coords["trial"] = fit["observed_data"].indexes["trial"]
    shape = tuple(map(len, coords.values()))
    fit[group] = xr.Dataset({k: (EACH_TRIAL, x.reshape(shape)) for k, x in arrays.items()}, coords)
    return fit
