"""A Gaussian surrogate for each subject's likelihood. It shapes proposals and decides nothing."""

from typing import NamedTuple

import numpy as np

from ...models.likelihood import Likelihood


class Gaussian(NamedTuple):
    """log L(alpha) is near shift . alpha - alpha' precision alpha / 2, for each subject."""

    shift: np.ndarray
    precision: np.ndarray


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


def average_gaussian(alpha: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray) -> Gaussian:
    """The Gaussian with the mean of these slopes and curvatures, taken at a stack of draws."""
    values, axes = np.linalg.eigh(curvatures.mean(axis=0))
    precision = (axes * values.clip(0)[:, None]) @ axes.mT
    return Gaussian(slopes.mean(axis=0) + np.matvec(precision, alpha.mean(axis=0)), precision)
