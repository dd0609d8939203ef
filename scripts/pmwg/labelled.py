"""The group's coefficients and covariance with their labels, as a fit or a truth holds them."""

import numpy as np
import xarray as xr

from .models.design import Design
from .models.links import LINKS


def means(design: Design, mu: np.ndarray, leading: tuple[str, ...] = ()) -> xr.DataArray:
    """`theta_mu`: along `parameter` or, where subjects differ by design, along `coefficient`."""
    named = design.means.named
    dim = "parameter" if named == design.parameters else "coefficient"
    labels = {dim: [effect.name for effect in named]}
    return xr.DataArray(mu[..., design.means.adjustments :], labels, (*leading, dim))


def covariance(design: Design, sigma: np.ndarray, leading: tuple[str, ...] = ()) -> xr.Variable:
    """A shared parameter gets a row and a column of zeros."""
    shared = len(design.parameters) - design.varying
    padded = np.pad(sigma, [(0, 0)] * len(leading) + [(0, shared)] * 2)
    return xr.Variable((*leading, "parameter", "parameter2"), padded)


def link_attributes(design: Design) -> dict[str, str]:
    """The link of each label along those two dimensions."""
    effects = {"links": design.parameters, "coefficient_links": design.means.named}
    return {name: " ".join(LINKS[i] for i in design.links(x)) for name, x in effects.items()}
