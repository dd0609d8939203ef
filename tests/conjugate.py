"""Two normal means with standard normal priors: a model whose posterior is known exactly."""

import numpy as np
import xarray as xr

GROUPS = {"group": ["a", "b"]}


def simulate(rng, n=4, mu=None):
    mu = rng.normal(size=2) if mu is None else np.full(2, mu)
    return xr.Dataset({"mu": ("group", mu)}, GROUPS), rng.normal(mu, 1, (n, 2))


def fit(y, seed, width=1.0, shift=0.0, draws=400):
    """Draws from the posterior, after widening it or shifting it by so many of its SDs."""
    z = np.random.default_rng(seed).normal(size=(1, draws, 2))
    mu = y.sum(axis=0) / (len(y) + 1) + (shift + width * z) / np.sqrt(len(y) + 1)
    posterior = xr.Dataset({"mu": (["chain", "draw", "group"], mu)}, GROUPS)
    return xr.DataTree.from_dict({"posterior": posterior})
