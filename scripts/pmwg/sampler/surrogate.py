"""Cheap surrogates for each subject's log-likelihood. They shape proposals and decide nothing."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from .._numerics.compilation import in_place
from .._numerics.special import exp
from ..models.likelihood import Likelihood
from ..models.links import LOG

MAX_TERMS = 700  # a cubic with more terms than this costs more to fit than it saves


class Gaussian(NamedTuple):
    """log L(alpha) is near shift . alpha - alpha' precision alpha / 2, for each subject."""

    shift: np.ndarray
    precision: np.ndarray


class Cubic(NamedTuple):
    """log L(alpha) is near a cubic in x, for each subject; subjects run along the last axis.

    x is exp(alpha - centre) - 1 where `is_log`, else alpha - centre, and its last entry is 1.
    Row (i, j, k) of `terms` adds its weight times x[j] x[k] to the derivative by x[i].
    """

    centre: np.ndarray
    is_log: np.ndarray
    terms: np.ndarray
    weights: np.ndarray


def fit_gaussian(likelihood: Likelihood, alpha: np.ndarray) -> Gaussian:
    """Expand about `alpha`, taking the curvature from the scatter of the trials' scores."""
    step, here = 1e-5, likelihood.pointwise(alpha)
    nudges = step * np.diag(likelihood.units)
    scores = np.column_stack([here - likelihood.pointwise(alpha - nudge) for nudge in nudges])
    scores = np.nan_to_num(scores / nudges.diagonal(), posinf=0, neginf=0)
    by_subject = [scores[rows] for rows in likelihood.by_subject()]
    precision = np.array([s.T @ s for s in by_subject])
    gradient = np.array([s.sum(axis=0) for s in by_subject])
    return Gaussian(gradient + np.matvec(precision, alpha), precision)


def monomials(likelihood: Likelihood) -> np.ndarray:
    """Index triples for the products of up to three parameters that meet in some trial."""
    one = len(likelihood.parameters)
    groups = [[*group, one] for group in likelihood.together]
    triples = {t for group in groups for t in combinations_with_replacement(group, 3)}
    if len(triples) > MAX_TERMS:
        triples = {t for t in triples if t[2] == one or t[0] == t[2]}
    return np.array(sorted(triples))


def fit_cubic(likelihood: Likelihood, alpha: np.ndarray, loglik: np.ndarray) -> Cubic:
    """Least squares through the draws (alpha, loglik), whose first axis is the draw."""
    draws, subjects, d = alpha.shape
    is_log, centre = likelihood.links == LOG, np.median(alpha, axis=0)
    triples = monomials(likelihood)
    coefficients = np.empty((len(triples), subjects))
    for s in range(subjects):
        x = np.vstack([(alpha[:, s] - centre[s]).T, np.ones(draws)])
        x[:d][is_log] = np.expm1(x[:d][is_log].clip(max=50))
        products = x[triples[:, 0]] * x[triples[:, 1]] * x[triples[:, 2]]
        coefficients[:, s] = _least_squares(products, loglik[:, s] - loglik[:, s].mean())
    terms, weights = _differentiate(triples, coefficients)
    by_parameter = terms[:, 0] < d  # and not by the constant
    terms, weights = terms[by_parameter].astype(np.uint32), weights[by_parameter]
    return Cubic(centre.T.copy(), is_log, terms, weights)


def _least_squares(predictors: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Predictors are rows. A slight ridge penalty makes it solvable for any draws."""
    gram = predictors @ predictors.T
    size = np.sqrt(gram.diagonal()) + 1e-100
    standardised = gram / size / size[:, None] + 1e-10 * np.eye(len(gram))
    return np.linalg.solve(standardised, predictors @ heights / size) / size


def _differentiate(triples: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The product rule: each factor comes first once, and a repeated one counts that often."""
    each_first = np.vstack([triples[:, order] for order in ([0, 1, 2], [1, 0, 2], [2, 0, 1])])
    terms, origin, repeats = np.unique(each_first, axis=0, return_index=True, return_counts=True)
    return terms, repeats[:, None] * coefficients[origin % len(triples)]


@in_place
def cubic_slopes(cubic: Cubic, alpha: np.ndarray, x: np.ndarray, slope: np.ndarray) -> None:
    """Fill `slope` with the cubics' gradients. The last row of the scratch `x` must hold ones."""
    centre, is_log, terms, weights = cubic
    d, n = centre.shape
    for i in range(d):
        for s in range(n):
            offset = alpha[i, s] - centre[i, s]
            x[i, s] = exp(offset) - 1.0 if is_log[i] else offset
            slope[i, s] = 0.0
    for t in range(len(terms)):
        i, j, k = terms[t, 0], terms[t, 1], terms[t, 2]
        for s in range(n):
            slope[i, s] += weights[t, s] * x[j, s] * x[k, s]
    for i in range(d):
        if is_log[i]:
            for s in range(n):
                slope[i, s] *= 1.0 + x[i, s]
