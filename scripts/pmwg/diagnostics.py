"""Whether chains have converged, judged on every group mean, group SD and subject effect."""

import numpy as np
import polars as pl
import xarray as xr

from .mixing import rhat_and_ess


class ConvergenceError(RuntimeError):
    """A fit reached its limit first. `fit` holds its draws, to look at or to resume from."""

    def __init__(self, message: str, fit: xr.DataTree | None = None) -> None:
        super().__init__(message)
        self.fit = fit


def watched(mu: np.ndarray, sigma: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The quantities that must converge, by quantity, chain and draw."""
    sd = np.sqrt(sigma.diagonal(axis1=-2, axis2=-1))
    values = np.dstack([mu, sd, alpha.reshape(*mu.shape[:2], -1)]).transpose(2, 0, 1)
    return np.ascontiguousarray(values)


def screen(values: np.ndarray) -> np.ndarray:
    """The slowest few quantities, by a quick measure: how much long stretches differ."""
    count, chains, draws = values.shape
    stretches = values[..., : draws // 8 * 8].reshape(count, 8 * chains, -1)
    slowness = stretches.mean(axis=2).std(axis=1) / (stretches.std(axis=(1, 2)) + 1e-300)
    return values[np.argsort(-slowness, kind="stable")[:12]]


def measure(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `rhat_and_ess`, with the worst marks for a quantity that never moved."""
    rhat, ess = rhat_and_ess(values)
    return np.nan_to_num(rhat, nan=np.inf), np.where(np.isnan(rhat), 1.0, ess)


def diagnose(fit: xr.DataTree) -> pl.DataFrame:
    """`rhat` and `ess_bulk` for every group mean, group SD and subject effect, worst first."""
    draws = fit["posterior"].to_dataset()
    subjects, parameters = draws["subject"].values, draws["parameter"].values
    names = [f"{kind}[{name}]" for kind in ("theta_mu", "theta_sd") for name in parameters]
    names += [f"alpha[{subject},{name}]" for subject in subjects for name in parameters]
    rhat, ess = measure(watched(*(draws[v].values for v in ("theta_mu", "theta_sig", "alpha"))))
    return pl.DataFrame({"variable": names, "rhat": rhat, "ess_bulk": ess}).sort("ess_bulk")
