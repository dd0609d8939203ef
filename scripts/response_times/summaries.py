"""Tables of a fit on the sampler's scale: its coefficients, their contrasts, and convergence."""

from itertools import combinations, compress

import numpy as np
import polars as pl
import xarray as xr
from scipy.special import ndtri

from scripts import pmwg, posterior
from scripts.pmwg.diagnostics import diagnose_by_variable
from scripts.pmwg.models import BUILT_IN
from scripts.pmwg.models.likelihood import Likelihood

FEW = 6  # levels that are compared in every pair
MEANINGS = {
    kind: {family: parameter.meaning for family, parameter in kind.PARAMETERS.items()}
    for kind in BUILT_IN.values()
}


def coefficients(likelihood: Likelihood) -> pl.DataFrame:
    """Each group mean's name and family, whether it `is_level`, and the `parameter` it bears on."""
    means = likelihood.design.means
    bears_on = np.abs(means.weights[..., means.adjustments :]).max(axis=0).argmax(axis=0)
    effects = pl.DataFrame(means.named).select("name", "family", "is_level")
    return effects.with_columns(parameter=pl.Series(likelihood.parameters)[bears_on])


def compared_pairs[T](levels: list[T], most: int) -> list[tuple[T, T]]:
    """Every pair or, with more than `most` levels, the first with each of the others."""
    if len(levels) <= most:
        return list(combinations(levels, 2))
    return [(levels[0], other) for other in levels[1:]]


def contrasts(fit: xr.DataTree, likelihood: Likelihood) -> pl.DataFrame:
    """As `pmwg.contrast`: each slope, and the differences between a family's levels.

    With many levels, each is compared with the first alone.
    """
    expressions = []
    for family in coefficients(likelihood).partition_by("family"):
        own = family.filter("is_level")["name"].to_list()
        expressions += [f"{one} - {other}" for one, other in compared_pairs(own, FEW)]
        expressions += family.filter(~pl.col("is_level"))["name"].to_list()
    return pmwg.contrast(fit, *expressions)


def unexpected(fit: xr.DataTree, likelihood: Likelihood) -> list[str]:
    """The group's coefficients whose estimates lie outside the central 95% of their priors."""
    prior = pmwg.prior_of(fit).bind(likelihood)
    named = slice(likelihood.design.means.adjustments, None)
    estimates = fit["posterior"].dataset["theta_mu"].mean(["chain", "draw"]).values
    is_outside = np.abs(estimates - prior.mean[named]) > ndtri(0.975) * prior.sd[named]
    return list(compress(likelihood.coefficients, is_outside))


def convergence(fit: xr.DataTree) -> pl.DataFrame:
    """The worst R-hat and ESS of each kind of quantity, with headings for a reader."""
    kinds = {"theta_mu": "Group means", "theta_sd": "Group SDs", "alpha": "Subject effects"}
    return pl.concat(
        table.select(Quantities=pl.lit(kinds[name]), Number=pl.len(), **posterior.WORST)
        for name, table in diagnose_by_variable(fit).items()
    )
