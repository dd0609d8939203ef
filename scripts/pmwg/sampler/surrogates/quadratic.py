"""A surrogate for each subject's log-likelihood that follows its curved ridges and its plateaus.

It is a quadratic in two features of each parameter. A positive parameter's features are its value
in natural units, where ridges are nearly straight, and a saturating function of that. Both level
off as it nears zero, as the likelihood does. Any other parameter has itself and its square.
"""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._numerics.compilation import inlined, internal, summing
from ...models.likelihood import Likelihood
from ...models.links import LOG

MAX_TERMS = 400  # with more than this, the second features get no products with other parameters
HALF_SATURATED = 2.0  # times the parameter's mean
LEAST_RIDGE, RIDGE = 3e-8, 3e-5  # the second is for each unit of misfit


class Quadratic(NamedTuple):
    """The features are those of (alpha - centre) * scale, two by two, and then 1.

    The log-likelihood's derivatives by the features are `weights` times the features.
    """

    centre: np.ndarray  # by subject and parameter, as is the next
    scale: np.ndarray
    weights: np.ndarray  # by subject, feature and feature
    is_log: np.ndarray


@inlined
def features(x: Any, is_log: bool) -> tuple[Any, Any, Any, Any]:
    """The two features of x and then their derivatives, for arrays or for lanes."""
    if not is_log:
        return x, x * x, 0.0 * x + 1.0, 2.0 * x
    small = x * (1 / 256)
    natural = 1.0 + small * (1.0 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24))))
    for _ in range(8):  # which makes it e to the x, closely enough for a surrogate
        natural = natural * natural
    share = HALF_SATURATED / (HALF_SATURATED + natural)
    return natural - 1.0, 1.0 - 1.5 * share, natural, 1.5 * share * (1.0 - share)


def terms(likelihood: Likelihood) -> np.ndarray:
    """The pairs of features whose parameters meet in some trial."""
    one = 2 * len(likelihood.parameters)
    groups = [[*(2 * i + k for i in some for k in (0, 1)), one] for some in likelihood.together]
    pairs = {pair for group in groups for pair in combinations_with_replacement(group, 2)}
    if len(pairs) > MAX_TERMS:
        pairs = {(f, g) for f, g in pairs if f % 2 == g % 2 == 0 or g in (one, f, f + 1 - f % 2)}
    return np.array(sorted(pairs))


def fit_quadratic(
    likelihood: Likelihood, alpha: np.ndarray, loglik: np.ndarray, importance: np.ndarray
) -> Quadratic:
    """Weighted least squares through the points (alpha, loglik), whose first axis is the point."""
    points, subjects, d = alpha.shape
    is_log, (first, second) = likelihood.links == LOG, terms(likelihood).T
    share = (importance / importance.sum(axis=0))[..., None]
    centre = (share * alpha).sum(axis=0)
    sd = np.sqrt((share * (alpha - centre) ** 2).sum(axis=0)) + 1e-9
    centre = np.where(is_log, np.quantile(alpha, 0.6, axis=0), centre)
    scale = np.where(is_log, 1.0, 1 / sd)
    x = ((alpha - centre) * scale).clip(-100, 20).T
    values = np.ones((subjects, 2 * d + 1, points))
    for i in range(d):
        values[:, 2 * i], values[:, 2 * i + 1], *_ = features.py_func(x[i], is_log[i])
    weights = np.zeros((subjects, 2 * d + 1, 2 * d + 1))
    for s, own in enumerate(values):
        root = np.sqrt(importance[:, s])
        centred = (loglik[:, s] - share[:, s, 0] @ loglik[:, s]) * root
        weights[s, first, second] = _least_squares((own * root)[first] * own[second], centred)
    return Quadratic(centre, scale, weights + weights.mT, is_log)


def _least_squares(predictors: np.ndarray, loglik: np.ndarray) -> np.ndarray:
    """Predictors are rows. The worse that they fit, the greater the ridge penalty."""
    gram = predictors @ predictors.T
    size = np.sqrt(gram.diagonal()) + 1e-100
    gram, products = gram / size / size[:, None], predictors @ loglik / size

    def with_ridge(penalty: float) -> np.ndarray:
        return cho_solve(cho_factor(gram + penalty * np.eye(len(gram))), products) / size

    misfit = np.mean((loglik - with_ridge(LEAST_RIDGE) @ predictors) ** 2)
    return with_ridge(LEAST_RIDGE + RIDGE * misfit)


def _all_features(quadratic: Quadratic, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features' values, without the constant, and their derivatives."""
    x = ((alpha - quadratic.centre) * quadratic.scale).clip(-100, 20)
    parts = np.empty((*x.shape, 4))
    for i, is_log in enumerate(quadratic.is_log):
        parts[..., i, :] = np.stack(features.py_func(x[..., i], is_log), axis=-1)
    return parts[..., :2].reshape(*x.shape[:-1], -1), parts[..., 2:]


def heights(quadratic: Quadratic, alpha: np.ndarray) -> np.ndarray:
    """The surrogates at a stack of `alpha`s, each up to a constant."""
    values, weights = _all_features(quadratic, alpha)[0].swapaxes(0, 1), quadratic.weights
    return np.vecdot(values, values @ weights[:, :-1, :-1] / 2 + weights[:, -1:, :-1]).T


def slopes(quadratic: Quadratic, alpha: np.ndarray) -> np.ndarray:
    """The surrogates' gradients at a stack of `alpha`s."""
    (values, derivatives), weights = _all_features(quadratic, alpha), quadratic.weights
    by_feature = values.swapaxes(0, 1) @ weights[:, :-1, :-1] + weights[:, -1:, :-1]
    in_pairs = by_feature.swapaxes(0, 1).reshape(derivatives.shape)
    return np.vecdot(in_pairs, derivatives) * quadratic.scale


def curvatures(quadratic: Quadratic, alpha: np.ndarray) -> np.ndarray:
    """Minus the surrogates' second derivatives there, by finite differences."""
    here, nudges = slopes(quadratic, alpha), 1e-5 / quadratic.scale
    rows = [here - slopes(quadratic, alpha + nudges * axis) for axis in np.eye(alpha.shape[-1])]
    curvature = np.stack(rows, axis=-2) / nudges[..., None]
    return (curvature + curvature.mT) / 2


@summing
def height(quadratic: Quadratic, s: int, alpha: np.ndarray, values: np.ndarray) -> float:
    """One subject's entry of `heights`, with `values` as room for their features."""
    centre, scale, weights, is_log = quadratic
    for i in range(len(alpha)):
        x = (alpha[i] - centre[s, i]) * scale[s, i]
        values[2 * i], values[2 * i + 1], _, _ = features(x, is_log[i])
    total = 0.0
    for f in range(len(values)):
        row = 0.0
        for g in range(len(values)):
            row += weights[s, f, g] * values[g]
        total += values[f] * (row / 2 + weights[s, f, len(values)])
    return total


@internal
def along_one(quadratic: Quadratic, alpha: np.ndarray, i: int) -> np.ndarray:
    """The surrogates as parameter i alone varies: seven rows for `height_along`, by subject."""
    centre, scale, weights, is_log = quadratic
    rows, first, second = np.empty((7, len(alpha))), 2 * i, 2 * i + 1
    for s, own in enumerate(weights):
        rows[0, s], rows[1, s] = centre[s, i], scale[s, i]
        rows[2, s], rows[3, s] = own[first, -1], own[second, -1]
        for j in range(alpha.shape[1]):
            if j != i:
                f, g, _, _ = features((alpha[s, j] - centre[s, j]) * scale[s, j], is_log[j])
                rows[2, s] += own[first, 2 * j] * f + own[first, 2 * j + 1] * g
                rows[3, s] += own[second, 2 * j] * f + own[second, 2 * j + 1] * g
        rows[4, s], rows[5, s] = own[first, first] / 2, own[second, second] / 2
        rows[6, s] = own[first, second]
    return rows


@summing
def height_along(rows: np.ndarray, is_log: bool, values: np.ndarray) -> float:
    """The sum of the surrogates at each subject's value of that parameter, up to a constant."""
    total = 0.0
    for s in range(len(values)):
        f, g, _, _ = features((values[s] - rows[0, s]) * rows[1, s], is_log)
        of_first = f * (rows[2, s] + rows[4, s] * f + rows[6, s] * g)
        of_second = g * (rows[3, s] + rows[5, s] * g)
        total += of_first + of_second
    return total
