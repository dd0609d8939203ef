"""The subjects' quadratics in batches, with one subject to a lane, for the leapfrog steps."""

from typing import Any, NamedTuple

import numpy as np

from ..._numerics.compilation import inlined
from ..._numerics.lanes import LANES, as_lanes
from ..surrogates.quadratic import Quadratic, features


class Batches(NamedTuple):
    """Each array but `is_log` runs by batch first and by lane last."""

    subjects: np.ndarray  # the last batch is filled up with repeats
    centre: np.ndarray  # the quadratics' four parts
    scale: np.ndarray
    weights: np.ndarray
    is_log: np.ndarray


def make_batches(quadratic: Quadratic, order: np.ndarray) -> Batches:
    subjects = np.pad(order, (0, -len(order) % LANES), mode="edge").reshape(-1, LANES)
    centre, scale, weights = (in_lanes(part, subjects) for part in quadratic[:3])
    return Batches(subjects, centre, scale, weights, quadratic.is_log)


def in_lanes(by_subject: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    return np.moveaxis(by_subject[subjects], 1, -1).copy()


@inlined
def fill_force(
    batches: Batches, b: int, precision: np.ndarray, means: Any, alpha: Any, working: np.ndarray
) -> None:
    """The gradient of each subject's quadratic plus their term in the group's density.

    `working` has three rows of features. The result is left in the last.
    """
    d, count = len(precision), len(batches.is_log)
    values, derivatives, force = as_lanes(working[0]), as_lanes(working[1]), as_lanes(working[2])
    centre, scale = as_lanes(batches.centre[b]), as_lanes(batches.scale[b])
    weights = as_lanes(batches.weights[b])
    for i in range(count):
        both = features((alpha[i] - centre[i]) * scale[i], batches.is_log[i])
        values[2 * i], values[2 * i + 1], derivatives[2 * i], derivatives[2 * i + 1] = both
    for i in range(d):
        first, second, pull = weights[2 * i, 2 * count], weights[2 * i + 1, 2 * count], 0.0
        for k in range(2 * count):
            first += weights[2 * i, k] * values[k]
            second += weights[2 * i + 1, k] * values[k]
        for j in range(d):
            pull += precision[i, j] * (means[j] - alpha[j])
        slope = first * derivatives[2 * i] + second * derivatives[2 * i + 1]
        force[i] = slope * scale[i] + pull
