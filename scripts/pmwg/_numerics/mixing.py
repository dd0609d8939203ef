"""Rank-normalised R-hat, and bulk and tail ESS (Vehtari et al., 2021), for many quantities at once.

The figures are ArviZ's, and a test holds them to it. ArviZ takes one quantity at a time, which
can cost more than the fit. Every array here runs by quantity, chain and draw.
"""

import math

import numpy as np
import polars as pl
from scipy import fft
from scipy.special import ndtri

BATCH = 16  # quantities at a time: few enough to stay in the processor's cache
TAILS = (0.05, 0.95)  # the limits that we report


def rhat_and_ess(values: np.ndarray) -> pl.DataFrame:
    """`rhat`, `ess_bulk` and `ess_tail` for each quantity, NaN where undefined.

    With one chain, R-hat takes its halves for two chains.
    """
    rhat, ess_bulk, ess_tail = np.full((3, len(values)), np.nan)
    defined = np.flatnonzero(~np.isnan(values).any(axis=(1, 2)) & (values.shape[2] >= 4))
    with np.errstate(all="ignore"):
        for start in range(0, len(defined), BATCH):
            some = defined[start : start + BATCH]
            draws = values[some].astype(float, copy=False)
            split = _halves(draws)
            bulk = _normal_scores(split)
            folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
            ess_bulk[some] = _ess(bulk)
            limits = np.quantile(draws, TAILS, axis=(1, 2), keepdims=True)
            ess_tail[some] = np.minimum(*(_ess_of_share(split <= limit) for limit in limits))
            if values.shape[1] == 1:
                bulk, folded = _halves(bulk), _halves(folded)
            rhat[some] = np.fmax(_rhat(bulk), _rhat(folded))
    return pl.DataFrame({"rhat": rhat, "ess_bulk": ess_bulk, "ess_tail": ess_tail})


def ess_of_mean(values: np.ndarray) -> float:
    """The ESS of one quantity, given by chain and draw, without taking ranks."""
    return float(_ess(_halves(values[None]))[0])


def has_mixed(max_rhat: float, min_ess: float) -> pl.Expr:
    """Whether a row of `rhat_and_ess` meets both limits. A figure that is undefined does not."""
    rhat, bulk, tail = (pl.col(name).fill_nan(None) for name in ("rhat", "ess_bulk", "ess_tail"))
    return ((rhat <= max_rhat) & (bulk >= min_ess) & (tail >= min_ess)).fill_null(False)


def shortfalls(table: pl.DataFrame, max_rhat: float, min_ess: float) -> str:
    """The worst few `variable`s that miss a limit, each with the figures that miss it.

    Figures are rounded away from their limit, so that none seems to meet it.
    """
    failing = table.filter(~has_mixed(max_rhat, min_ess)).fill_nan(None)
    least_ess = failing.sort(pl.min_horizontal("ess_bulk", "ess_tail")).head(3)
    worst = pl.concat([least_ess, failing.top_k(3, by="rhat")]).unique(maintain_order=True)
    described = []
    for name, rhat, *sizes in worst.select("variable", "rhat", "ess_bulk", "ess_tail").rows():
        figures = []
        if rhat is None or math.isinf(rhat):
            figures.append("stuck, or not a number")
        elif rhat > max_rhat:
            figures.append(f"R-hat {math.ceil(1000 * rhat) / 1000:.3f}")
        for kind, ess in zip(("bulk", "tail"), sizes, strict=True):
            if ess is not None and ess < min_ess:
                figures.append(f"{kind} ESS {math.floor(ess)}")
        described.append(f"{name} ({', '.join(figures)})")
    return "; ".join(described)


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


def _ess_of_share(event: np.ndarray) -> np.ndarray:
    """An event that always happens, as a discrete quantity's may, is known from every draw."""
    varies = event.any(axis=(1, 2)) & ~event.all(axis=(1, 2))
    return np.where(varies, _ess(event.astype(float)), event[0].size)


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
    last_term = np.where(pairs[each, stop] < 0, np.maximum(even, 0), even)
    autocorrelation_time = 2 * total - 1 + last_term
    return chains * n / np.maximum(autocorrelation_time, 1 / np.log10(chains * n))
