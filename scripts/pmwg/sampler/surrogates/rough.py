"""The rough likelihood: a quadrature of the trials, with as few nodes as each subject allows."""

import numpy as np

from ...models.likelihood import Likelihood
from ..record import evenly_spaced
from ..state import State

NODES = (8, 16, 32, 10**9)  # in a cell; the last leaves every trial in
CHECKS = 100  # draws at which the error is measured
MOST_MISFIT = 0.05  # the variance of that error, were every subject at their share of it
MOST_COST = 0.75  # of the true likelihood's


def roughened(likelihood: Likelihood, draws: State) -> Likelihood:
    """One that suits a stack of draws, or the likelihood itself if that would save little."""
    some = draws.at(evenly_spaced(len(draws.alpha), CHECKS))
    nodes, is_suited = np.zeros(len(likelihood.subjects), int), np.False_
    for count in NODES:
        nodes = np.where(is_suited, nodes, count)
        rough = likelihood.by_quadrature(nodes)
        if rough.cost.sum() > MOST_COST * likelihood.cost.sum():
            return likelihood
        is_suited = (rough(some.alpha) - some.loglik).var(axis=0) < MOST_MISFIT / len(nodes)
        if is_suited.all():
            break
    return rough
