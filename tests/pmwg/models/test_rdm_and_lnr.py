"""The densities of the RDM and the LNR against their definitions, and their simulators."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import log_ndtr, roots_sh_legendre

from scripts import pmwg

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)
PLACES, WEIGHTS = roots_sh_legendre(200)


def wald(t, b, A, v, s):
    """One accumulator's density and survival function: a fixed start's, averaged by quadrature."""
    distance, v = (b + A * PLACES[:, None]) / s, v / s
    short, image = (distance - v * t) / np.sqrt(t), (distance + v * t) / np.sqrt(t)
    density = distance / t**1.5 * stats.norm.pdf(short)
    returned = 2 * v * distance + log_ndtr(-image) - log_ndtr(short)
    return WEIGHTS @ density, WEIGHTS @ (-stats.norm.cdf(short) * np.expm1(returned))


def lognormal(t, m, s):
    return stats.lognorm.pdf(t, s, scale=np.exp(m)), stats.lognorm.sf(t, s, scale=np.exp(m))


def race(kind, accumulators):
    """The model's functions, and the values for them. Each accumulator is a dict of its own."""
    model = kind(responses=range(len(accumulators)), contaminant=0, fixed={"t0": 0}).by_trial()
    return model, {name: tuple(x[name] for x in accumulators) for name in accumulators[0]}


def density(kind, t, winner, accumulators):
    model, values = race(kind, accumulators)
    return np.exp(model.log_density(t, np.full(len(t), winner), **values))


def distribution(kind, winner, accumulators):
    """Decision times, and the chance that this response has been given by each."""
    log_t = np.linspace(-20, 20, 16_001)
    heights = density(kind, t := np.exp(log_t), winner, accumulators)
    return t, integrate.cumulative_simpson(heights * t, x=log_t, initial=0)


def small_or(low, high):
    return st.just(0.0) | st.floats(-20, -1).map(np.exp) | st.floats(low, high)


diffusion = st.fixed_dictionaries(
    {"b": st.floats(0.1, 4), "A": small_or(0.1, 3), "v": small_or(0.1, 8), "s": st.floats(0.5, 2)}
)
lognormal_time = st.fixed_dictionaries({"m": st.floats(-3, 2), "s": st.floats(0.1, 2)})
races = st.one_of(
    st.tuples(st.just(kind), st.lists(accumulator, min_size=2, max_size=3))
    for kind, accumulator in {pmwg.RDM: diffusion, pmwg.LNR: lognormal_time}.items()
)


@settings(seeded, max_examples=300)
@given(races)
def test_density_and_survival_match_their_definitions(case):
    (kind, accumulators), t = case, np.geomspace(0.005, 20, 40)
    parts = [(wald if kind is pmwg.RDM else lognormal)(t, **x) for x in accumulators]
    densities, survivals = np.transpose(parts, (1, 0, 2))
    exact = densities[0] * survivals[1:].prod(axis=0)
    np.testing.assert_allclose(density(kind, t, 0, accumulators), exact, rtol=1e-6, atol=1e-14)
    model, values = race(kind, accumulators)
    np.testing.assert_allclose(model.survival(t, **values), survivals.prod(axis=0), 1e-6, 1e-14)


@seeded
@given(races)
def test_some_response_is_certain(case):
    kind, accumulators = case
    total = sum(distribution(kind, k, accumulators)[1][-1] for k in range(len(accumulators)))
    assert total == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "common", "differing", "wrong"),
    [
        (pmwg.RDM, {"b": 1.0, "A": 0.8, "s": 1.3}, {"v": [3.0, 1.0, 0.0]}, {"A": 0.87}),
        (pmwg.RDM, {"b": 0.1, "A": 0.0, "s": 1.0}, {"v": [1e-3, 0.2]}, {"b": 0.103}),
        (pmwg.LNR, {"s": 0.6}, {"m": [-1.0, -0.3]}, {"s": 0.63}),
    ],
)
def test_simulator_follows_the_density(kind, common, differing, wrong):
    ((name, own),), count = differing.items(), 100_000
    accumulators = [common | {name: x} for x in own]
    model, values = race(kind, accumulators)
    times, winners = model.simulate(np.random.default_rng(1), t0=np.zeros(count), **values)

    def p_value(assumed):
        """One uniform number a trial: the responses' distributions, laid end to end."""
        places, before = np.empty(count), 0.0
        for k in range(len(assumed)):
            t, chance = distribution(kind, k, assumed)
            places[winners == k] = before + np.interp(times[winners == k], t, chance)
            before += chance[-1]
        return stats.kstest(places, "uniform").pvalue

    assert p_value(accumulators) > 0.001 > p_value([x | wrong for x in accumulators])
