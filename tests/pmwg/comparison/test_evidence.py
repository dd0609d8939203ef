"""The marginal likelihood: a Gaussian hierarchy's known value, honest errors, and refusals."""

from dataclasses import replace
from functools import cache

import numba
import numpy as np
import polars as pl
import pytest
import xarray as xr
from conftest import ROOT
from scipy import stats
from scipy.special import logsumexp

from scripts import pmwg
from scripts.pmwg.comparison.bridge import bridge

SUBJECTS, NOISE = 6, 0.5
PRIOR = pmwg.Prior(mean=0.3, sd=0.7, scale=0.6, df=3)
AS_STATED = {"deadline": False, "trimmed": False, "resolution": False}
ROW = np.arange(3 * SUBJECTS)
TRIALS = pl.DataFrame(
    {"subject": ROW // 3, "which": ROW % 3, "group": ROW // 3 % 2, "rt": 0.5, "resp": 1}
).with_columns(y=2 * pl.col("group") + np.random.default_rng(1).normal(size=len(ROW)))


@numba.njit
def log_density(p, trials):
    """A subject's three trials measure their three parameters."""
    result = np.empty(3)
    for i, mean in enumerate((p["x"], p["w"], p["z"])):
        standard = (trials["y"][i] - mean) / NOISE
        result[i] = -(standard**2) / 2 - np.log(NOISE * np.sqrt(2 * np.pi))
    return result


PLAIN = pmwg.Model(["x", "w", "z"], log_density, **AS_STATED)
MODELS = {
    "plain": PLAIN,
    "shared": replace(PLAIN, shared="z"),
    "groups": replace(PLAIN, vary={"x": "group"}),
}


@cache
def known(name, scale=PRIOR.scale):
    """The value and its error. Given the covariance the trials are normal; it is drawn, by Huang
    and Wand's own construction.
    """
    rng, count, d = np.random.default_rng(2), 100_000, 2 if name == "shared" else 3
    spread = np.sqrt(2 * PRIOR.df * rng.gamma(0.5, scale**2, (count, d)))
    unscaled = stats.invwishart.rvs(PRIOR.df + d - 1, np.eye(d), count, rng)
    sigma = np.pad(unscaled * spread[:, None] * spread[..., None], [(0, 0), (0, 3 - d), (0, 3 - d)])
    coefficient = (ROW % 3) + 3 * ((name == "groups") & (ROW % 6 == 3))
    common = PRIOR.sd**2 * (coefficient[:, None] == coefficient) + NOISE**2 * np.eye(len(ROW))
    root = np.linalg.cholesky(np.kron(np.eye(SUBJECTS), sigma) + common)
    standard = np.linalg.solve(root, TRIALS["y"].to_numpy() - PRIOR.mean)
    logs = (stats.norm.logpdf(standard) - np.log(root.diagonal(axis1=1, axis2=2))).sum(axis=1)
    value = logsumexp(logs) - np.log(count)
    return value, stats.sem(np.exp(logs - value))


@cache
def fitted(name, seed=0):
    return pmwg.fit(MODELS[name], TRIALS, prior=PRIOR, seed=seed, checkpoint=False)


@pytest.mark.parametrize("name", MODELS)
def test_it_is_a_gaussian_hierarchys_known_value(name):
    """With groups, that is the value for a difference in x alone. The control's prior is wrong."""
    found, se = pmwg.evidence(MODELS[name], TRIALS, fitted(name)).row(0)
    (right, right_se), (wrong, wrong_se) = known(name), known(name, scale=PRIOR.scale / 2)
    assert abs(found - right) < 4 * np.hypot(se, right_se)
    assert abs(found - wrong) > 4 * np.hypot(se, wrong_se)


@pytest.mark.slow
def test_its_standard_error_is_honest_over_new_fits():
    runs = pl.concat(pmwg.evidence(fitted("plain", seed), seed=seed) for seed in range(40))
    found, se = runs.to_numpy().T
    chi_squared = stats.chi2(len(runs) - 1)
    squares = (((found - found.mean()) / se) ** 2).sum()
    assert chi_squared.ppf(0.001) < squares < chi_squared.ppf(0.999) < 4 * squares
    value, its_se = known("plain")
    assert abs(found.mean() - value) < 4 * np.hypot(stats.sem(found), its_se)


@pytest.mark.parametrize("repeats", [1, 5], ids=["independent", "each draw five times"])
def test_the_bridge_has_an_honest_error(repeats):
    """The target is 20 times a normal that is two SDs from the proposal."""
    rng, runs = np.random.default_rng(3), []
    for _ in range(300):
        at_target = rng.normal(2, 1, (4, 200 // repeats)).repeat(repeats, axis=1)
        runs.append(bridge(*(np.log(20) + 2 * x - 2 for x in (at_target, rng.normal(size=800)))))
    found, se, _ = np.transpose(runs)
    squares, limits = (((found - np.log(20)) / se) ** 2).sum(), stats.chi2.interval(0.999, 300)
    assert limits[0] < squares < limits[1] < 2 * squares


def test_a_seed_gives_the_same_on_any_number_of_threads():
    first = pmwg.evidence(fitted("plain"), seed=1, threads=1)
    assert pmwg.evidence(PLAIN, TRIALS, fitted("plain"), seed=1, threads=3).equals(first)
    assert not pmwg.evidence(fitted("plain"), seed=2).equals(first)


def test_it_refuses_what_is_not_a_whole_converged_fit():
    fit = fitted("plain")
    with pytest.raises(pmwg.ConvergenceError):
        pmwg.evidence(xr.DataTree(xr.Dataset(attrs=fit.attrs | {"converged": 0}), fit.children))
    with pytest.raises(pmwg.EvidenceError, match="too few draws"):
        pmwg.evidence(fit.isel(draw=slice(-20, None), missing_dims="ignore"))
    for other in (TRIALS.with_columns(y=-pl.col("y")), TRIALS.filter(pl.col("subject") > 0)):
        with pytest.raises(ValueError, match="the very trials"):
            pmwg.evidence(PLAIN, other, fit)


def test_it_refuses_draws_that_no_proposal_overlaps():
    """The early draws are moved, as if the chains had found another mode since."""
    fit = fitted("plain").copy(deep=True)
    fit["posterior"]["theta_mu"].values[:, : round(0.6 * fit["posterior"].sizes["draw"])] += 5
    with pytest.raises(pmwg.EvidenceError, match="cannot be trusted"):
        pmwg.evidence(fit)


def test_it_refuses_a_fit_that_leans_on_the_floor():
    trials = pmwg.read_trials(ROOT / "tests/reference/blog-trials.csv").filter(subject=1)
    lapse = trials.with_columns(rt=trials["rt"].scatter(0, 60.0))
    model = pmwg.DDM(fixed={"sv": 0}, **AS_STATED)
    prior, without = pmwg.RealisticPrior(), replace(model, contaminant=0)
    assert pmwg.evidence(pmwg.fit(model, lapse, prior=prior, checkpoint=False))["se"][0] < 0.2
    with pytest.raises(pmwg.EvidenceError, match="floor"):
        pmwg.evidence(pmwg.fit(without, lapse, prior=prior, checkpoint=False))


def test_a_prior_that_reaches_impossible_values_is_cut_down_to_the_rest():
    """With one subject and one free parameter, the evidence is an integral over that."""
    fixed = {"a": 1.5, "v": 1, "z": 0.5, "t0": 0.2}
    model = pmwg.DDM(fixed=fixed, links={"sv": "identity"}, **AS_STATED)
    trials = pmwg.simulate(model, pl.DataFrame({"subject": [1] * 200}), [[1.0]])
    fit = pmwg.fit(model, trials, prior=pmwg.Prior(sd=1, scale=0.5, df=10), checkpoint=False)
    found, se = pmwg.evidence(fit).row(0)

    rng = np.random.default_rng(1)
    sv = np.abs(rng.normal(0, np.hypot(1, 0.5 * rng.standard_t(10, 50_000))))
    expected = logsumexp(model.bind(trials)(sv[:, None, None])) - np.log(len(sv))
    assert abs(found - expected) < 4 * se < abs(found - expected + np.log(2))
