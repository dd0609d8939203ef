"""From a model to simulated subjects and trials."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import xarray as xr
from numpy.typing import ArrayLike

from . import labelled
from .io.labels import places
from .io.sources import Source
from .io.tables import read_table
from .models.design import Design
from .models.likelihood import Likelihood
from .models.options import AnyModel
from .models.process import Process
from .priors import Prior
from .realistic import RealisticPrior

type Seed = int | np.random.Generator


def draw_truth(
    model: AnyModel,
    design: Source,
    *,
    prior: Prior | RealisticPrior | None = None,
    mu: ArrayLike | dict[str, float] | None = None,
    sigma: ArrayLike | None = None,
    seed: Seed = 0,
) -> xr.Dataset:
    """`theta_mu`, `theta_sig` and `alpha` for the subjects of a design, on the sampler's scale.

    The group is drawn from `prior`, or given as `mu` (by name, or in the model's order) and
    `sigma` (a covariance matrix of a subject's parameters, without the shared ones).
    """
    rng, likelihood = np.random.default_rng(seed), _bind(model, _read(design))
    layout, names = likelihood.design, likelihood.coefficients
    if (mu is None) != (sigma is None) or (mu is None) == (prior is None):
        raise ValueError("Give either a prior, or both mu and sigma.")
    if prior:
        mu, sigma = prior.bind(likelihood).draw(rng)
    else:
        if isinstance(mu, dict):
            if set(mu) != set(names):
                raise ValueError(f"mu names {list(mu)}, but the parameters are {names}.")
            mu = [mu[name] for name in names]
        mu, sigma = np.array(mu, float), np.array(sigma, float)
        if (mu.shape, sigma.shape) != ((len(names),), (layout.varying,) * 2):
            raise ValueError(
                f"mu needs an entry for each of {names}, and sigma a row and a column for each of "
                f"{likelihood.parameters[: layout.varying]}."
            )
        mu = np.r_[np.zeros(layout.means.adjustments), mu]
    alpha = draw_subjects(rng, layout, mu, sigma)
    parameters = dict.fromkeys(["parameter", "parameter2"], likelihood.parameters)
    return xr.Dataset(
        {
            "theta_mu": labelled.means(layout, mu),
            "theta_sig": labelled.covariance(layout, sigma),
            "alpha": (("subject", "parameter"), alpha),
        },
        {"subject": likelihood.subjects} | parameters,
    )


def draw_subjects(
    rng: np.random.Generator, design: Design, mu: np.ndarray, sigma: np.ndarray
) -> np.ndarray:
    alpha = design.means.weights @ mu
    departures = rng.multivariate_normal(np.zeros(len(sigma)), sigma, len(alpha), method="cholesky")
    alpha[:, : design.varying] += departures
    return alpha


def simulate(
    model: AnyModel, design: Source, alpha: xr.DataArray | ArrayLike, *, seed: Seed = 0
) -> pl.DataFrame:
    """The design with a simulated `rt` and `resp` for each row, or nulls for a missed trial.

    `alpha` holds the subject effects on the sampler's scale: labelled, as from `draw_truth`, or
    as a matrix with a row a subject.
    """
    design = _read(design)
    likelihood = _bind(model, design)
    rt, resp = likelihood.simulate(np.random.default_rng(seed), effects(alpha, likelihood))
    return design.with_columns(rt=pl.Series(rt, nan_to_null=True), resp=resp)


def _read(design: Source) -> pl.DataFrame:
    """Labelled as `fit` will label the trials."""
    table = read_table(design, labels={"subject": "subject"}, numbers={})
    table.refuse_slips("subject")
    return table.frame


def _bind(model: AnyModel, design: pl.DataFrame) -> Likelihood:
    """Times that are about to be replaced count for nothing, unless a limit is taken from them."""
    is_from_times = any(isinstance(limit, Mapping) for limit in model.trimmed or ())
    has_limits = model.deadline or model.trimmed
    if not is_from_times and (has_limits or isinstance(model, Process)):
        design = design.drop("rt", strict=False)
    has_no_labels = "resp" in design.columns and design["resp"].is_null().all()
    return model.bind(design.drop("resp") if has_no_labels else design)


def effects(alpha: xr.DataArray | ArrayLike, likelihood: Likelihood) -> np.ndarray:
    """Subject effects as an array whose last two axes are in the likelihood's order."""
    labels = {"subject": likelihood.subjects, "parameter": likelihood.parameters}
    if isinstance(alpha, xr.DataArray):
        for name, wanted in labels.items():
            try:
                alpha = alpha.isel({name: places(wanted, among=alpha[name].values.tolist())})
            except KeyError as missing:
                raise ValueError(f"The subject effects have no {name} {missing}.") from None
        alpha = alpha.transpose(..., *labels).values
    alpha = np.array(alpha, float, order="C")
    if alpha.shape[-2:] != tuple(map(len, labels.values())) or not np.isfinite(alpha).all():
        raise ValueError(
            f"The subject effects must be finite, with a row for each of {len(labels['subject'])} "
            f"subjects and a column for each of {labels['parameter']}."
        )
    return alpha
