"""Non-centred steps for one parameter's place in the group, which take its subjects along.

Where trials say little about a parameter, its effects pin its mean, SD and correlations, and those
pin the effects. So change its regression on the other parameters, and keep each subject at the
same place under their proposal. Many such steps are judged by the quadratic surrogate, and the
blended posterior then judges where they have led (Liu, 2001).
"""

import math
from typing import NamedTuple

import numpy as np

from ..._numerics.compilation import in_place, inlined, internal, summing
from ..._numerics.special import sum_of_logs
from ...regression import Regression, log_prior, prior_sd_of, regression_of, with_regression
from ..posterior import Posterior
from ..state import State, group_of, replace
from ..surrogates.blend import Blend, blended_log_likelihoods
from ..surrogates.gaussian import Gaussian
from ..surrogates.quadratic import Quadratic, along_one, height_along

# The share of a positive parameter's moves that ignore the Gaussians. On its plateau they would
# hold subjects whom the trials no longer do.
UNHELD = 0.3
STEPS_A_TERM = 8
SD_SHARE, MEAN_SHARE = 0.25, 0.15  # of the steps; the rest go to any term
LONGEST_STEP = 4.0  # in SDs under the Gaussian surrogates; the shortest is a fifth of this
LONGEST_SD_STEP = 1.5  # in its logarithm; the shortest is a tenth of this


class Line(NamedTuple):
    """Each subject as this one parameter varies."""

    shift: np.ndarray  # their Gaussian surrogate
    precision: np.ndarray
    quadratic: np.ndarray
    is_log: bool
    z: np.ndarray  # their place under their proposal
    alpha: np.ndarray  # where `_place` last put them
    shrinkage: np.ndarray  # scratch


@internal
def non_centred(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    blend: Blend,
    gaussian: Gaussian,
    i: int,
) -> None:
    """Move parameter i's regression on the others, and every subject's value of it."""
    prior, subjects = posterior.prior, np.arange(len(state.alpha))
    group = group_of(state, prior)
    regression, coefficients, fitted, sd = regression_of(group, state.alpha, prior, i)
    holding = 0.0 if blend.quadratic.is_log[i] and rng.random() < UNHELD else 1.0
    line = _line(state.alpha, i, gaussian, holding, blend.quadratic, fitted, sd)
    log_ratio = _place(line, fitted, sd)[0]
    sd = _walk(rng, regression, line, coefficients, fitted, sd, coefficients.copy(), fitted.copy())
    log_ratio -= _place(line, fitted, sd)[0]

    alpha = state.alpha.copy()
    for s in subjects:
        alpha[s, i] = line.alpha[s]
    loglik = blended_log_likelihoods(posterior, blend, alpha, subjects)
    for s in subjects:
        log_ratio += loglik[s] - state.loglik[s]
    if log_ratio > -rng.standard_exponential():
        replace(state, with_regression(group, prior, regression, coefficients, sd), alpha, loglik)


@internal
def _line(
    alpha: np.ndarray,
    i: int,
    gaussian: Gaussian,
    holding: float,
    quadratic: Quadratic,
    fitted: np.ndarray,
    sd: float,
) -> Line:
    shift, precision, z = np.empty(len(alpha)), np.empty(len(alpha)), np.empty(len(alpha))
    for s in range(len(alpha)):
        precision[s], shift[s] = gaussian.precision[s, i, i], gaussian.shift[s, i]
        for j in range(alpha.shape[1]):
            shift[s] -= gaussian.precision[s, i, j] * alpha[s, j] * (j != i)
        precision[s], shift[s] = holding * precision[s], holding * shift[s]
        total = precision[s] + sd**-2
        z[s] = (alpha[s, i] - (shift[s] + fitted[s] / sd**2) / total) * math.sqrt(total)
    along, is_log = along_one(quadratic, alpha, i), quadratic.is_log[i]
    return Line(shift, precision, along, is_log, z, z.copy(), z.copy())


@summing
def _place(line: Line, fitted: np.ndarray, sd: float) -> tuple[float, float]:
    """Returns the surrogates' log-likelihood, and the log density of `z` under the group."""
    squares, weight = 0.0, 1 / (sd * sd)
    for s in range(len(fitted)):
        variance = 1 / (line.precision[s] + weight)
        alpha = (line.shift[s] + fitted[s] * weight) * variance + line.z[s] * math.sqrt(variance)
        line.alpha[s], line.shrinkage[s] = alpha, variance * weight
        squares += (alpha - fitted[s]) * (alpha - fitted[s]) * weight
    loglik = height_along(line.quadratic, line.is_log, line.alpha)
    return loglik, (sum_of_logs(line.shrinkage) - squares) / 2


@in_place
def _walk(
    rng: np.random.Generator,
    regression: Regression,
    line: Line,
    coefficients: np.ndarray,
    fitted: np.ndarray,
    sd: float,
    new_coefficients: np.ndarray,
    new_fitted: np.ndarray,
) -> float:
    """Metropolis steps under the quadratics. Returns the last residual SD; `new_` is scratch."""
    loglik, density = _place(line, fitted, sd)
    height = loglik + density + log_prior(regression, coefficients, sd)
    for _ in range(STEPS_A_TERM * len(coefficients)):
        _copy(coefficients, new_coefficients)
        _copy(fitted, new_fitted)
        new_sd, log_jacobian = _propose(rng, regression, line, new_coefficients, new_fitted, sd)
        loglik, density = _place(line, new_fitted, new_sd)
        new_height = loglik + density + log_prior(regression, new_coefficients, new_sd)
        if new_height - height + log_jacobian > -rng.standard_exponential():
            height, sd = new_height, new_sd
            _copy(new_coefficients, coefficients)
            _copy(new_fitted, fitted)
    return sd


@in_place
def _propose(
    rng: np.random.Generator,
    regression: Regression,
    line: Line,
    coefficients: np.ndarray,
    fitted: np.ndarray,
    sd: float,
) -> tuple[float, float]:
    """Scale the residual SD, with the slopes or without, or else shift one term.

    Returns the new SD and the log Jacobian.
    """
    kind, in_mu, terms = rng.random(), regression.in_mu, len(coefficients)
    if kind < SD_SHARE:
        step = LONGEST_SD_STEP * 0.1 ** rng.random() * rng.standard_normal()
        slopes = terms - in_mu if kind < SD_SHARE / 2 else 0
        for t in range(in_mu, in_mu + slopes):
            _add(regression, t, coefficients[t] * math.expm1(step), coefficients, fitted)
        return sd * math.exp(step), slopes * step

    t = int(rng.random() * (in_mu if kind < SD_SHARE + MEAN_SHARE else terms))
    information = prior_sd_of(regression, t, sd) ** -2
    for s in range(len(fitted)):
        own = line.precision[s] / (1 + line.precision[s] * sd * sd)
        information += regression.predictors[t, s] ** 2 * own
    step = LONGEST_STEP * 0.2 ** rng.random() * rng.standard_normal() / math.sqrt(information)
    _add(regression, t, step, coefficients, fitted)
    return sd, 0.0


@in_place
def _add(
    regression: Regression, term: int, step: float, coefficients: np.ndarray, fitted: np.ndarray
) -> None:
    coefficients[term] += step
    for s in range(len(fitted)):
        fitted[s] += step * regression.predictors[term, s]


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]
