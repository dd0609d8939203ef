"""The blended posterior, in which a quadratic that fits well stands for its subject's trials."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..._numerics.compilation import internal
from ..posterior import Posterior, log_likelihoods_of
from .quadratic import Quadratic, height

OVERHEAD = 150  # what a move costs for each subject beside their likelihood, in trials
ELSEWHERE = 0.3  # likelihood calls outside an excursion, for each one within it


class Blend(NamedTuple):
    quadratic: Quadratic
    is_trusted: np.ndarray  # by subject


def worth_trusting(misfit: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The subjects whose quadratics save more of the `cost` than they lose in refused excursions.

    Errors of total variance v are accepted with a probability of about a = 2 Phi(-sqrt(v / 2)),
    and an otherwise independent draw is then worth a / (2 - a).
    """
    order = np.argsort(misfit / cost, kind="stable")
    variance, saved = (np.r_[0, x[order].cumsum()] for x in (misfit, cost))
    spent = OVERHEAD * len(cost) + (1 + ELSEWHERE) * cost.sum() - saved
    accepted = 2 * ndtr(-np.sqrt(variance / 2))
    return order.argsort() < np.nanargmax(accepted / (2 - accepted) / spent)


@internal
def blended_log_likelihoods(
    posterior: Posterior, blend: Blend, alpha: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """As `log_likelihoods_of`, but a trusted subject's is the height of their quadratic."""
    others, count, values = subjects.copy(), 0, np.empty(2 * alpha.shape[1])
    for s in subjects:
        others[count] = s
        count += not blend.is_trusted[s]
    loglik = log_likelihoods_of(posterior, alpha, others[:count])
    for s in subjects:
        if blend.is_trusted[s]:
            loglik[s] = height(blend.quadratic, s, alpha[s], values)
    return loglik
