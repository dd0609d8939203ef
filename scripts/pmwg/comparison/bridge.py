"""Bridge sampling (Meng and Wong, 1996): a normalising constant from two sets of log ratios.

A ratio is the unnormalised target's density over the proposal's. Unlike an importance weight, each
term of the estimate is bounded, so its variance is finite whatever the proposal's tails.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from .._numerics.mixing import ess_of_mean


class Bridge(NamedTuple):
    log_constant: float
    se: float
    overlap: float  # the sum of either side's terms: in effect, the draws that could be from both


def bridge(at_target: np.ndarray, at_proposal: np.ndarray) -> Bridge:
    """The estimate, from log ratios at the target's draws, by chain, and at the proposal's.

    Both have the same number of draws.
    """

    def terms(log_constant: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(log_constant - at_target), expit(at_proposal - log_constant)

    def imbalance(log_constant: float) -> float:
        of_target, of_proposal = terms(log_constant)
        return of_target.sum() - of_proposal.sum()

    finite = np.r_[at_target.ravel(), at_proposal[np.isfinite(at_proposal)]]
    if not np.isfinite(at_proposal).any():
        return Bridge(math.nan, math.inf, 0.0)
    log_constant = brentq(imbalance, finite.min() - 20, finite.max() + 20)

    # The squared relative errors of the two means add (Frühwirth-Schnatter, 2004).
    of_target, of_proposal = terms(log_constant)
    effective = min(ess_of_mean(of_target), of_target.size)
    variance = of_target.var() / effective + of_proposal.var() / of_proposal.size
    return Bridge(log_constant, math.sqrt(variance) / of_target.mean(), of_target.sum())
