"""A distribution that is shaped like some draws, can be drawn from, and has a known density.

Each coordinate is first bent, by a broken line through its quantiles, so that it is about normal.
A multivariate t distribution is fitted to the result.
"""

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.special import ndtr
from scipy.stats import multivariate_t

DF = 30
SCORES = np.linspace(-2, 2, 5)  # the normal scores at which the lines bend


class Proposal:
    def __init__(self, draws: np.ndarray) -> None:
        quantiles = np.quantile(draws, ndtr(SCORES), axis=0).T
        self.to_scores = [make_interp_spline(own, SCORES, k=1) for own in quantiles]
        self.from_scores = [make_interp_spline(SCORES, own, k=1) for own in quantiles]
        scores = _each_column(self.to_scores, draws)
        self.of_scores = multivariate_t(scores.mean(axis=0), np.cov(scores.T) * (DF - 2) / DF, DF)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return _each_column(self.from_scores, self.of_scores.rvs(count, rng))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        slopes = _each_column([line.derivative() for line in self.to_scores], points)
        scores = _each_column(self.to_scores, points)
        return self.of_scores.logpdf(scores) + np.log(slopes).sum(axis=1)


def _each_column(lines: list[BSpline], points: np.ndarray) -> np.ndarray:
    return np.column_stack([line(x) for line, x in zip(lines, points.T, strict=True)])
