"""Cheap stand-ins for each subject's log-likelihood. They shape proposals and decide nothing."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from .likelihood import Likelihood

MAX_TERMS = 700  # a cubic with more terms than this costs more to fit than it saves


class Gaussian(NamedTuple):
    """log L(alpha) is near shift . alpha - alpha' precision alpha / 2, for each subject."""

    shift: np.ndarray
    precision: np.ndarray


class Cubic(NamedTuple):
    """log L(alpha) is near a cubic in x, for each subject; subjects run along the last axis.

    x is exp(alpha - centre) - 1 where `curved`, else alpha - centre, and its last entry is 1.
    Row (i, j, k) of `terms` adds its weight times x[j] x[k] to the derivative by x[i].
    """

    centre: np.ndarray
    curved: np.ndarray
    terms: np.ndarray
    weights: np.ndarray


def fit_gaussian(likelihood: Likelihood, alpha: np.ndarray) -> Gaussian:
    """Expand about `alpha`, taking the curvature from the scatter of the trials' scores."""
    step, here = 1e-5, likelihood.pointwise(alpha)
    nudges = step * np.eye(alpha.shape[1])
    scores = np.column_stack([here - likelihood.pointwise(alpha - nudge) for nudge in nudges])
    scores = np.nan_to_num(scores / step, posinf=0, neginf=0)
    by_subject = [scores[rows] for rows in likelihood.by_subject()]
    precision = np.array([s.T @ s for s in by_subject])
    gradient = np.array([s.sum(axis=0) for s in by_subject])
    return Gaussian(gradient + np.matvec(precision, alpha), precision)


def monomials(together: list[list[int]], one: int) -> np.ndarray:
    """Index triples for all products of up to three parameters that meet in some trial."""
    triples = {t for group in together for t in combinations_with_replacement([*group, one], 3)}
    if len(triples) > MAX_TERMS:
        triples = {t for t in triples if t[2] == one or t[0] == t[2]}
    return np.array(sorted(triples))


def fit_cubic(
    likelihood: Likelihood, alpha: np.ndarray, loglik: np.ndarray, weight: np.ndarray
) -> Cubic:
    """Weighted least squares through the points (alpha, loglik), whose first axis is the point."""
    points, subjects, one = alpha.shape
    curved = likelihood.links == "log"
    centre = np.median(alpha, axis=0)
    triples = monomials(likelihood.together, one)
    coefficients = np.empty((len(triples), subjects))
    for s in range(subjects):
        offset = alpha[:, s] - centre[s]
        x = np.vstack([np.where(curved, np.expm1(offset.clip(max=30)), offset).T, np.ones(points)])
        design = x[triples[:, 0]] * x[triples[:, 1]] * (x * weight[:, s])[triples[:, 2]]
        gram = design @ design.T
        size = np.sqrt(gram.diagonal()) + 1e-100
        heights = np.where(weight[:, s] > 0, loglik[:, s] - loglik[:, s].max(), 0) * weight[:, s]
        gram = gram / size / size[:, None] + 1e-10 * np.eye(len(triples))
        coefficients[:, s] = np.linalg.solve(gram, design @ heights / size) / size
    turns = np.vstack([triples[:, order] for order in ([0, 1, 2], [1, 0, 2], [2, 0, 1])])
    terms, first, repeats = np.unique(turns, axis=0, return_index=True, return_counts=True)
    weights = repeats[:, None] * coefficients[first % len(triples)]
    return Cubic(centre.T.copy(), curved, terms.astype(np.uint32), weights)
