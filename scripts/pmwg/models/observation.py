"""What an experiment records, as against what the process does: some trials are contaminants.

A contaminant has any response with equal chance, and a time whose density is 1 / (1 + rt)^2.
"""

import numpy as np

from .._numerics.compilation import in_place

FLOOR = 1e-10  # no trial's density counts for less than this


def contaminant_density(rt: np.ndarray, share: float, responses: int) -> np.ndarray:
    """The contaminants' part of each trial's density."""
    return share / responses / (1 + rt) ** 2


@in_place
def mix_in_contaminants(density: np.ndarray, share: float, contaminants: np.ndarray) -> None:
    """Turn the process's densities into those of the recorded trials, in place."""
    for i in range(len(density)):
        density[i] = max((1.0 - share) * density[i] + contaminants[i], FLOOR)


def contaminate(
    rng: np.random.Generator, rt: np.ndarray, response: np.ndarray, share: float, responses: int
) -> None:
    """Replace a share of simulated trials by contaminants, in place."""
    chosen = np.flatnonzero(rng.random(len(rt)) < share)
    rt[chosen] = rng.pareto(1, len(chosen))
    response[chosen] = rng.integers(responses, size=len(chosen))
