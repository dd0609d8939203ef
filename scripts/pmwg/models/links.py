"""The scales on which parameters are sampled, and the way back to their natural units."""

import numpy as np
from scipy.special import logit

from .._numerics.compilation import compiled, inlined
from .._numerics.special import exp

LINKS = ("log", "identity", "logit")
LOG, IDENTITY, LOGIT = range(3)
LARGEST_LOG = 100.0  # so that no product of parameters overflows


def link_of(name: str) -> int:
    if name not in LINKS:
        raise ValueError(f"A parameter's scale is one of {LINKS}, not {name!r}.")
    return LINKS.index(name)


@inlined
def inverse_link(x: float, link: int) -> float:
    if link == LOG:
        return exp(min(max(x, -LARGEST_LOG), LARGEST_LOG))
    return 1 / (1 + exp(-x)) if link == LOGIT else x


@compiled
def to_natural(alpha: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Take parameters, one to a column, from the sampler's scale to their own."""
    natural = alpha.copy()
    for row in natural:
        for i in range(len(links)):
            row[i] = inverse_link(row[i], links[i])
    return natural


def from_natural(value: float, link: int) -> float:
    """NaN or infinite for a value that the link does not allow."""
    with np.errstate(all="ignore"):
        return float((np.log, np.positive, logit)[link](value))
