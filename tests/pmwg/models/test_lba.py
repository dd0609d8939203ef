"""The LBA's density against high-precision values, and its simulator against the density."""

import numpy as np
import polars as pl
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from scripts.pmwg.models import lba

REFERENCE = ROOT / "tests/reference/lba-density.csv"
seeded = settings(derandomize=True, deadline=None, max_examples=200)


RACE = lba.LBA.density(by_trial=False)


def density(rt, winner, accumulators, t0=0.0, truncated=True):
    """`accumulators` has a row of A, b, v and sv for each response."""
    rt, values = np.atleast_1d(rt), np.array(accumulators, float)[:, [1, 0, 2, 3]].copy()
    if not truncated:  # the reference has such cases too, though no model of ours does
        whole = [lba.prepare(row)._replace(negative=0.0, renormaliser=1.0) for row in values]
        t = max(rt.item() - t0, 1e-12)
        return np.array([lba.pdf(t, whole[winner]) * lba.survival(t, whole[1 - winner])])
    values = np.c_[values, np.full(len(values), t0)][..., None].copy()
    RACE(rt, values, 0, winner, -1, out := np.empty(len(rt)))
    return out


def distribution(winner, accumulators):
    """Decision times, and the chance that this response has been given by each."""
    log_t = np.linspace(-7, 14, 8001)
    t = np.exp(log_t)
    return t, integrate.cumulative_simpson(density(t, winner, accumulators) * t, x=log_t, initial=0)


def test_density_matches_the_exact_values():
    rows = pl.read_csv(REFERENCE, infer_schema_length=None)
    ours = np.concatenate(
        [
            density(
                row["rt"],
                row["response"] - 1,
                [(row["A"], row["b"] - row["A"], row[f"v{i}"], row[f"sv{i}"]) for i in (1, 2)],
                row["t0"],
                row["posdrift"],
            )
            for row in rows.rows(named=True)
        ]
    )
    exact = rows["exact_density"].to_numpy()
    assert (exact > 1e-6).sum() > 300
    np.testing.assert_allclose(ours[exact > 1e-6], exact[exact > 1e-6], rtol=1e-8)
    np.testing.assert_allclose(ours[exact <= 1e-6], exact[exact <= 1e-6], atol=1e-12)


wide = st.floats(-30, 30).map(np.exp)
accumulator = st.tuples(st.just(0.0) | wide, wide, wide, wide)


@seeded
@given(st.lists(accumulator, min_size=2, max_size=4), st.floats(0, 2))
def test_density_is_never_negative_or_nan(accumulators, t0):
    values = density(np.r_[np.geomspace(1e-9, 1e6, 30), t0], 0, accumulators, t0)
    assert np.isfinite(values).all() and (values >= 0).all()


@pytest.mark.parametrize("A", [0.0, 1e-300, 1e-12, 1e-9])
def test_without_start_point_noise_the_density_is_that_of_a_ratio(A):
    t, (b, v, other) = np.linspace(0.3, 3, 20), (1.2, 2.0, 0.7)
    first = stats.norm.pdf(b / t - v) * b / t**2 / stats.norm.cdf(v)
    second = (stats.norm.cdf(b / t - other) - stats.norm.cdf(-other)) / stats.norm.cdf(other)
    ours = density(t, 0, [(A, b, v, 1), (A, b, other, 1)])
    np.testing.assert_allclose(ours, first * second, rtol=1e-8)


usual = st.floats(0.1, 4)


@settings(seeded, max_examples=30)
@given(
    st.lists(st.tuples(usual, usual, st.floats(-9, 4), st.floats(0.5, 2)), min_size=2, max_size=4)
)
def test_some_response_is_certain(accumulators):
    total = sum(distribution(k, accumulators)[1][-1] for k in range(len(accumulators)))
    assert total == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("drifts", [(0.1, 0.3), (0.02, 0.02, 0.5), (3.3, 1.3), (-0.5, -2)])
def test_simulator_follows_the_density_even_at_low_drifts(drifts):
    accumulators, count = np.array([(1.5, 1.1, v, 1.0) for v in drifts]), 40_000
    values = np.tile(accumulators.T[:, None], (1, count, 1))
    named = dict(zip(["A", "b", "v", "sv"], values, strict=True))
    times, winners = lba.LBA().simulate_decisions(np.random.default_rng(1), named, None)

    def p_value(assumed):
        """One uniform number a trial: the responses' distributions, laid end to end."""
        places, before = np.empty(count), 0.0
        for k in range(len(drifts)):
            t, chance = distribution(k, assumed)
            places[winners == k] = before + np.interp(times[winners == k], t, chance)
            before += chance[-1]
        return stats.kstest(places, "uniform").pvalue

    assert p_value(accumulators) > 0.001 > p_value(accumulators + [0, 0, 0.15, 0])
