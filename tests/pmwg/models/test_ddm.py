"""The diffusion model's density against references, and its simulator against the density."""

import numpy as np
import polars as pl
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import expit

from scripts.pmwg.models import ddm
from scripts.pmwg.models.diffusion import wiener

REFERENCE = ROOT / "tests/reference/ddm-density.csv"
CASES = [  # a, v, z, sv
    (1.2, 1.5, 0.5, 0.0),
    (2.0, 0.0, 0.3, 0.0),
    (0.8, -2.0, 0.83, 1.5),
    (3.0, 6.0, 0.02, 2.0),
]


DENSITY = ddm.DDM.density(by_trial=False)


def values(a, v, z, sv, t0=0.0):
    return np.array([a, v, z, sv, t0], float).reshape(1, 5, 1)


def density(rt, upper, a, v, z, sv, t0=0.0):
    rt = np.atleast_1d(np.asarray(rt, float))
    out = np.full_like(rt, np.nan)
    DENSITY(rt, values(a, v, z, sv, t0), 0, int(upper), -1, out)
    return out


def distribution(upper, *case):
    """Times, and the probability of this response by each of them."""
    log_t = np.linspace(-16, 6, 20_001)
    t = np.exp(log_t)
    return t, integrate.cumulative_simpson(density(t, upper, *case) * t, x=log_t, initial=0)


def test_reference_densities():
    table = pl.read_csv(REFERENCE, infer_schema_length=None)
    rows = table.select("rt", pl.col("response") == "upper", "a", "v", pl.col("z") / pl.col("a"))
    rest = table.select("sv", "t0").rows()
    ours = [density(*row, *more)[0] for row, more in zip(rows.rows(), rest, strict=True)]
    np.testing.assert_allclose(ours, table["exact_density"], rtol=1e-9)


@pytest.mark.parametrize("z", [1e-9, 0.0099, 0.0101, 0.5, 0.9999])
def test_both_series_match_a_long_sum_around_their_changeover(z):
    t, k = np.linspace(0.05, 0.1, 101), np.arange(1, 60)[:, None]
    exact = np.pi * (k * np.sin(k * np.pi * z) * np.exp(-0.5 * (k * np.pi) ** 2 * t)).sum(axis=0)
    np.testing.assert_allclose(density(t, False, 1.0, 0.0, z, 0.0), exact, rtol=1e-9)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.floats(0.3, 4), st.floats(-6, 6), st.floats(0.05, 0.95), st.floats(0, 3))
def test_density_integrates_to_one(a, v, z, sv):
    total = sum(distribution(upper, a, v, z, sv)[1][-1] for upper in (False, True))
    assert total == pytest.approx(1, abs=1e-8)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.floats(0.3, 4), st.floats(-6, 6), st.floats(0.05, 0.95), st.floats(0, 3))
def test_survival_is_what_the_density_leaves(a, v, z, sv):
    (t, below), (_, above) = (distribution(upper, a, v, z, sv) for upper in (False, True))
    ours, delays = np.empty(len(t[::100])), -t[::100]
    wiener.survival(0.0, np.dstack([values(a, v, z, sv, t0) for t0 in delays]), -1, ours)
    np.testing.assert_allclose(ours, 1 - (below + above)[::100], rtol=0, atol=1e-9)


SIZES = st.floats(0, 1e308)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(SIZES, st.floats(allow_nan=False), st.floats(0, 1), SIZES, SIZES)
def test_density_is_never_negative_or_nan(a, v, z, sv, t0):
    rt = np.array([0, t0, np.nextafter(t0, np.inf), *np.geomspace(1e-300, 1e300, 61)])
    found = density(rt, False, a, v, z, sv, t0)
    assert (found >= 0).all()
    assert (found[rt <= t0] == 0).all()


def agreement(times, upper, case):
    """The p-value of a test that responses and times, jointly, follow the density."""
    (t, below), (_, above) = distribution(False, *case), distribution(True, *case)
    ranks = np.where(upper, below[-1] + np.interp(times, t, above), np.interp(times, t, below))
    return stats.kstest(ranks, "uniform").pvalue


def test_simulator_follows_the_density():
    which = np.arange(400_000) % len(CASES)
    times, upper = wiener.simulate(np.random.default_rng(1), *np.array(CASES)[which].T)
    for i, case in enumerate(CASES):
        assert agreement(times[which == i], upper[which == i], case) > 1e-3


def test_control_with_boundaries_two_percent_too_wide_fails():
    a, *rest = CASES[0]
    times, upper = wiener.simulate(np.random.default_rng(1), np.full(100_000, 1.02 * a), *rest)
    assert agreement(times, upper, CASES[0]) < 1e-3


def test_simulator_has_the_known_accuracy_and_mean_time():
    a, v, n = 1.5, 0.8, 200_000
    times, upper = wiener.simulate(np.random.default_rng(2), np.full(n, a), v, 0.5, 0.0)
    assert abs(upper.mean() - expit(a * v)) < 4 * stats.sem(upper)
    assert abs(times.mean() - a / (2 * v) * np.tanh(a * v / 2)) < 4 * stats.sem(times)


def test_a_start_on_a_boundary_responds_at_once():
    times, upper = wiener.simulate(np.random.default_rng(3), 1.0, 1.0, np.array([0, 1]), 0.0)
    assert times.tolist() == [0, 0]
    assert upper.tolist() == [0, 1]
