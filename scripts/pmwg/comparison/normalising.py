"""Two ways in which a built-in model's densities can fail to integrate to one.

Neither matters to a posterior. Both would shift the evidence.
"""

import math

import numpy as np

from ..models.compiled.cells import CellLikelihood
from ..models.likelihood import Likelihood
from ..models.links import to_natural
from ..models.observation import FLOOR
from ..priors import GroupPrior
from ..simulation import draw_subjects

PRIOR_DRAWS = 2000


def share_floored(alphas: np.ndarray, likelihood: Likelihood) -> float:
    """The share of draws in which some trial's density is the floor, whose integral is infinite.

    Without the floor, the evidence would be less by at most that share.
    """
    if not isinstance(likelihood, CellLikelihood):
        return 0.0
    least = np.array([likelihood.pointwise(alpha).min() for alpha in alphas])
    return float(np.mean(least < math.log(1.001 * FLOOR)))


def share_possible(
    rng: np.random.Generator, likelihood: Likelihood, prior: GroupPrior
) -> tuple[float, float]:
    """The share of the prior in which no link takes a value out of bounds, and its standard error.

    The posterior is that of a prior cut down to this part, and so is the evidence.
    """
    if not isinstance(likelihood, CellLikelihood):
        return 1.0, 0.0
    design, parameters = likelihood.design, likelihood.model.PARAMETERS
    extremes = np.array([[-1e9], [1e9]])
    at_risk = [
        family
        for family, coding in design.codings.items()
        if not parameters[family].holds(to_natural(extremes, np.array([coding.link]))).all()
    ]

    def is_possible() -> bool:
        alpha = draw_subjects(rng, design, *prior.draw(rng))
        return all(parameters[f].holds(design.values(f, alpha)).all() for f in at_risk)

    share = float(np.mean([is_possible() for _ in range(PRIOR_DRAWS)])) if at_risk else 1.0
    return share, math.sqrt(share * (1 - share) / PRIOR_DRAWS)
