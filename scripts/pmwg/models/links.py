"""The scales on which parameters are sampled, and the way back to their natural units."""

import math

import numpy as np

from .._numerics.compilation import compiled, inlined

LINKS = ("log", "identity", "logit")
LOG, IDENTITY, LOGIT = range(3)
LARGEST_LOG = 100.0  # so that no product of parameters overflows


@inlined
def inverse_link(x: float, link: int) -> float:
    if link == LOG:
        return math.exp(min(max(x, -LARGEST_LOG), LARGEST_LOG))
    return 1 / (1 + math.exp(-x)) if link == LOGIT else x


@compiled
def to_natural(alpha: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Take parameters, one to a column, from the sampler's scale to their own."""
    natural = alpha.copy()
    for row in natural:
        for i in range(len(links)):
            row[i] = inverse_link(row[i], links[i])
    return natural
