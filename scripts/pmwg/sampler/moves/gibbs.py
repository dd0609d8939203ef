"""Gibbs draws of the group's covariance, the prior's spreads and the group's means."""

import numpy as np

from ..._numerics.compilation import internal
from ...group import draw_covariance, draw_means, draw_spreads
from ...priors import GroupPrior
from ..state import State, group_of


@internal
def gibbs(rng: np.random.Generator, state: State, prior: GroupPrior) -> None:
    group = group_of(state, prior)
    draw_covariance(rng, group, state.alpha, prior)
    draw_spreads(rng, group, prior)
    draw_means(rng, group, state.alpha, prior)
