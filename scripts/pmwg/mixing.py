"""Rank-normalised R-hat and bulk ESS (Vehtari et al., 2021), for many quantities at once.

The figures are ArviZ's, and a test holds them to it. ArviZ takes one quantity at a time, which
can cost more than the fit. Every array here runs by quantity, chain and draw.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

BATCH = 16  # quantities at a time: few enough to stay in the processor's cache


def rhat_and_ess(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NaN where undefined. With one chain, R-hat takes its halves for two chains."""
    rhat, ess = np.full((2, len(values)), np.nan)
    defined = np.flatnonzero(~np.isnan(values).any(axis=(1, 2)) & (values.shape[2] >= 4))
    with np.errstate(all="ignore"):
        for start in range(0, len(defined), BATCH):
            some = defined[start : start + BATCH]
            split = _halves(values[some])
            bulk = _normal_scores(split)
            tails = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
            ess[some] = _ess(bulk)
            if values.shape[1] == 1:
                bulk, tails = _halves(bulk), _halves(tails)
            rhat[some] = np.fmax(_rhat(bulk), _rhat(tails))
    return rhat, ess


def _halves(x: np.ndarray) -> np.ndarray:
    half = x.shape[2] // 2
    return np.concat([x[..., :half], x[..., x.shape[2] - half :]], axis=1)


def _normal_scores(x: np.ndarray) -> np.ndarray:
    """The normal quantile of each draw's rank. Tied draws share the mean of their ranks."""
    size = x[0].size
    order = x.reshape(-1, size).argsort() + size * np.arange(len(x))[:, None]
    ascending = x.ravel()[order]
    new = np.ones(order.shape, dtype=bool)
    new[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    first = np.flatnonzero(new)
    ties = np.diff(first, append=new.size)
    quantiles = ndtri((np.arange(1, size + 0.5, 0.5) - 3 / 8) / (size + 1 / 4))  # by half ranks
    scores = np.empty(x.size)
    scores[order.ravel()] = quantiles[2 * (first % size) + ties - 1].repeat(ties)
    return scores.reshape(x.shape)


def _rhat(x: np.ndarray) -> np.ndarray:
    between, within = x.mean(axis=2).var(axis=1, ddof=1), x.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / x.shape[2])


def _ess(x: np.ndarray) -> np.ndarray:
    """Autocorrelations are summed in pairs, made to decrease, until a pair is not positive."""
    count, chains, n = x.shape
    means, padded = x.mean(axis=2, keepdims=True), fft.next_fast_len(2 * n, real=True)
    power = (np.abs(fft.rfft(x - means, padded)) ** 2).mean(axis=1)
    covariance = fft.irfft(power, padded)[:, :n] / n
    variance = covariance[:, :1]
    rho = 1 - (variance * n / (n - 1) - covariance) / (variance + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    pairs = rho[:, : max(n - 1, 2) // 2 * 2].reshape(count, -1, 2).sum(axis=2)
    summed = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    total = np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=summed)
    each, stop = np.arange(count), summed.sum(axis=1)
    even = rho[each, 2 * stop]
    time = 2 * total - 1 + np.where(pairs[each, stop] < 0, np.maximum(even, 0), even)
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))
