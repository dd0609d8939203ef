"""Whether chains have converged. Stan's fits are judged here too, so it loads no sampler."""

from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import polars as pl
import xarray as xr

from ._numerics.mixing import has_mixed, rhat_and_ess, shortfalls

SCREENED = 12  # quantities that are looked at after every block
PATIENCE = 4000  # sweeps of sampling before a fit may be given up as hopeless
STANDING_OUT = 5  # a subject is named if their ESS is this many times less than the median
RESUME = "The draws are in this error's `fit`: pass it as `resume` with a higher `limit`."


class ConvergenceError(RuntimeError):
    """A fit that must not be used as a result. `fit` holds its draws, to look at or resume."""

    def __init__(self, message: str, fit: xr.DataTree | None = None) -> None:
        super().__init__(message)
        self.fit = fit


def refuse_unconverged(fit: xr.DataTree) -> None:
    """Raise ConvergenceError if `fit` is marked as not having converged."""
    if not fit.attrs.get("converged", True):
        raise ConvergenceError("That fit has not converged. Resume it first.", fit)


def elements(variable: xr.DataArray) -> tuple[list[str], np.ndarray]:
    """A variable's elements as `name[label]`, and their draws by element, chain and draw."""
    variable, name = variable.transpose(..., "chain", "draw"), str(variable.name)
    places = product(*(variable[dim].values for dim in variable.dims[:-2]))
    names = [f"{name}[{','.join(map(str, labels))}]" if labels else name for labels in places]
    return names, variable.values.reshape(-1, *variable.shape[-2:])


def mixing_of(names: list[str], values: np.ndarray) -> pl.DataFrame:
    """A row for each of some `elements`: variable, rhat, ess_bulk and ess_tail."""
    return measure(values).insert_column(0, pl.Series("variable", names, pl.String))


def group_sds(posterior: xr.Dataset) -> xr.DataArray:
    variances = posterior["theta_sig"].values.diagonal(axis1=-2, axis2=-1)
    like = posterior["theta_sig"].isel(parameter2=0, drop=True)
    return like.copy(data=np.sqrt(variances)).rename("theta_sd")


def watched(mu: np.ndarray, sigma: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The quantities that must converge, by quantity, chain and draw."""
    sd = np.sqrt(sigma.diagonal(axis1=-2, axis2=-1))
    own = alpha[..., : sd.shape[-1]]  # without the shared parameters
    values = np.dstack([mu, sd, own.reshape(*mu.shape[:2], -1)]).transpose(2, 0, 1)
    return np.ascontiguousarray(values)


def slowness(values: np.ndarray) -> np.ndarray:
    """A quick measure for each quantity: how much its stretches differ, over its SD."""
    count, chains, draws = values.shape
    stretches = values[..., : draws // 8 * 8].reshape(count, 8 * chains, -1)
    return stretches.mean(axis=2).std(axis=1) / (stretches.std(axis=(1, 2)) + 1e-300)


def slowest(values: np.ndarray) -> np.ndarray:
    """The places of the slowest few quantities."""
    return np.argsort(-slowness(values), kind="stable")[:SCREENED]


def measure(values: np.ndarray) -> pl.DataFrame:
    """As `rhat_and_ess`, with the worst marks for a quantity that never moved."""
    stuck = pl.col("rhat").is_nan()
    return rhat_and_ess(values).select(
        pl.col("rhat").fill_nan(np.inf),
        *(pl.when(~stuck).then(name).otherwise(1.0) for name in ("ess_bulk", "ess_tail")),
    )


def least_ess(values: np.ndarray) -> float:
    """The least ESS, in bulk or tail, among the slowest few quantities."""
    return measure(values[slowest(values)]).select("ess_bulk", "ess_tail").to_numpy().min()


def diagnose(fit: xr.DataTree) -> pl.DataFrame:
    """`rhat`, `ess_bulk` and `ess_tail` for every group mean, group SD and subject effect.

    The least bulk ESS comes first.
    """
    return pl.concat(diagnose_by_variable(fit).values()).sort("ess_bulk")


def diagnose_by_variable(fit: xr.DataTree) -> dict[str, pl.DataFrame]:
    """The rows of `diagnose` for each of `theta_mu`, `theta_sd` and `alpha`."""
    posterior = fit["posterior"].to_dataset()
    sd = group_sds(posterior)
    varying = {"parameter": sd.any(["chain", "draw"]).values}  # a shared one is among the means
    variables = (posterior["theta_mu"], sd.isel(varying), posterior["alpha"].isel(varying))
    return {str(variable.name): mixing_of(*elements(variable)) for variable in variables}


@dataclass
class StoppingRule:
    """At least `draws` in each chain, and every watched quantity within `rhat` and `ess`."""

    draws: int
    ess: float
    rhat: float
    status: str = ""  # the latest figures, for a progress bar
    shortfall: float = 1.0  # roughly how many times as long the sample must be, by its ESS
    rhat_shortfall: float = 1.0  # and by its R-hat
    failed_last: list[int] = field(default_factory=list)

    def is_met(self, values: np.ndarray, pool: Executor) -> bool:
        """Look at the likeliest failures, and at every quantity only if those pass."""
        if values.shape[2] < self.draws:
            return False
        mixed = has_mixed(self.rhat, self.ess)
        screened = measure(values[[*slowest(values), *self.failed_last]])
        ess, rhat = screened.select("ess_bulk", "ess_tail").to_numpy().min(), max(screened["rhat"])
        self.status = f"R-hat {rhat:.3f}, ESS {ess:.0f}"
        self.shortfall, self.rhat_shortfall = self.ess / ess, (rhat - 1) / (self.rhat - 1)
        if not screened.select(mixed.all()).item():
            return False
        table = pl.concat(pool.map(measure, np.array_split(values, min(len(values), 4))))
        failing = table.with_row_index("place").filter(~mixed)
        self.failed_last = failing.bottom_k(SCREENED, by="ess_tail")["place"].to_list()
        return failing.is_empty()

    def sweeps_needed(self, sampled: int) -> int:
        """An estimate, from the figures that were last seen, for a sample of this many sweeps."""
        by_rhat = min(self.rhat_shortfall, 4 * self.shortfall)  # R-hat is the noisier guide
        return round(sampled * max(self.shortfall, by_rhat, 1.1))

    def is_hopeless(self, sampled: int, limit: int) -> bool:
        """Whether a sample that has had its chance is growing far too slowly for the limit."""
        return sampled >= PATIENCE and sampled * self.shortfall > 1.5 * limit

    def complaint(self, fit: xr.DataTree, sampled: int, limit: int) -> str:
        """Which part of the rule a fit misses, and what to do."""
        message = f"The chains have not converged in {min(sampled, limit):,} sweeps"
        message += ". " if sampled >= limit else f", and at this rate will not in {limit:,}. "
        if (kept := fit["posterior"].sizes["draw"]) < self.draws:
            message += f"Each has {kept:,} of the {self.draws:,} draws that were asked for. "
        if worst := shortfalls(diagnose(fit), self.rhat, self.ess):
            message += f"R-hat must be at most {self.rhat}, and each ESS at least {self.ess}. "
            message += f"Worst: {worst}. {_advice(fit)} "
        return message + RESUME


def _advice(fit: xr.DataTree) -> str:
    """What to do about the subject or the parameter that mixes worst."""
    posterior = fit["posterior"].to_dataset()
    is_varying = group_sds(posterior).any(["chain", "draw"]).values
    alpha = posterior["alpha"].isel(parameter=is_varying).transpose("subject", "parameter", ...)
    ess = measure(elements(alpha)[1]).select("ess_bulk", "ess_tail").min_horizontal()
    by_subject = ess.to_numpy().reshape(alpha.shape[:2])
    s, i = np.unravel_index(by_subject.argmin(), by_subject.shape)
    subject, parameter = alpha["subject"].values[s], alpha["parameter"].values[i]
    if by_subject[s, i] < np.median(by_subject[:, i]) / STANDING_OUT:
        return (
            f"Subject {subject} mixes far worse than most, above all in {parameter}. Look at that "
            "subject's trials for guesses, lapses or a change of strategy, or fit without them."
        )
    return "The trials may say little about those parameters: fix, share or constrain them."
