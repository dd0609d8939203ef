"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al., 2024).

The figures are ArviZ's, and a test holds them to it. ArviZ takes one trial at a time, which costs
more than the fit. Every array here runs by trial first.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import boxcox, softmax

BATCH = 200  # trials at a time


class Loo(NamedTuple):
    elpd: np.ndarray  # each trial's log predictive density, given the others
    is_unreliable: np.ndarray  # by its Pareto k


def loo(log_likelihood: np.ndarray) -> Loo:
    """LOO from an array by trial and draw. The draws are taken to be about independent."""
    starts = range(0, len(log_likelihood), BATCH)
    elpd, k = np.hstack([_smoothed(log_likelihood[start : start + BATCH]) for start in starts])
    greatest_k = min(1 - 1 / math.log10(log_likelihood.shape[1]), 0.7)
    return Loo(elpd, is_unreliable=~(k <= greatest_k))  # as it is if k is NaN


def _smoothed(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest weights are replaced by the quantiles of a Pareto distribution fitted to them."""
    draws = log_likelihood.shape[1]
    count = int(min(draws / 5, 3 * math.sqrt(draws)))
    log_ratios = np.sort(-log_likelihood)
    least = -log_ratios[:, -1]
    ratios = np.exp(log_ratios + least[:, None]).clip(1e-300)
    rest, tail, cut = ratios[:, :-count], ratios[:, -count:], ratios[:, -count - 1, None]
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(tail - cut)
        quantiles = cut + scale * boxcox(count / (count - 0.5 - np.arange(count)), k)
    weights = np.where(np.isfinite(quantiles), quantiles.clip(max=1), tail)
    weighted = rest.shape[1] + (weights / tail).sum(axis=1)
    return least + np.log(weighted / (rest.sum(axis=1) + weights.sum(axis=1))), k[:, 0]


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens's (2009) shape and scale, as columns, from ascending rows."""
    count = excess.shape[1]
    points, quartile = 30 + int(math.sqrt(count)), excess[:, int(count / 4 + 0.5) - 1, None]
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[:, -1:] + steps / (3 * quartile)
    shapes = np.log1p(-grid[..., None] * excess[:, None]).mean(axis=2)
    weights = softmax(count * (np.log(-grid / shapes) - shapes - 1), axis=1)
    theta = np.vecdot(weights, grid)[:, None]
    k = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    return (count * k + 5) / (count + 10), -k / theta  # k is drawn towards 0.5, as by ten draws
