"""The DDM with sz and st0: its density against a plain double integral, and its simulator."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import roots_sh_legendre

from scripts import pmwg

MODEL = pmwg.DDM(free=["sz", "st0"], contaminant=0, responses=[0, 1])
BY_TRIAL = MODEL.by_trial()
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)
cases = st.fixed_dictionaries(
    {
        "a": st.floats(0.4, 4),
        "v": st.floats(-7, 7),
        "z": st.floats(0.15, 0.85),
        "sv": st.floats(0, 3),
        "sz": st.floats(0, 0.98),
        "st0": st.floats(0, 0.6),
        "t0": st.just(0.2),
    }
)


def at_the_lower_boundary(t, a, v, z, sv):
    """By many more terms of each series than the model takes, changing over at another time."""
    scaled, k = t / a**2, np.arange(1, 8)[:, None, None]
    images = z + 2 * (k - 4)
    early = (images * np.exp(-(images**2) / (2 * scaled))).sum(0) / np.sqrt(2 * np.pi * scaled**3)
    late = np.pi * (k * np.sin(k * np.pi * z) * np.exp(-((k * np.pi) ** 2) * scaled / 2)).sum(0)
    inflation = 1 + sv**2 * t
    drift = np.exp(((sv * a * z) ** 2 - 2 * a * v * z - v**2 * t) / (2 * inflation))
    return np.where(scaled < 0.4, early, late) * drift / np.sqrt(inflation) / a**2


def exact(rt, upper, a, v, z, sv, sz, st0, t0):
    """Gauss's rule in the start point and in the log of the decision time."""
    (x, x_weights), (y, y_weights) = roots_sh_legendre(100), roots_sh_legendre(150)
    v, z = (-v, 1 - z) if upper else (v, z)
    starts = z + sz * min(z, 1 - z) * (2 * x - 1)
    last, st0 = rt - t0, max(st0, 1e-20)
    span = -np.log1p(-min(st0 / last, 1 - 1e-9))
    t = last * np.exp(-span * y)
    heights = at_the_lower_boundary(t[:, None], a, v, starts, sv)
    return (y_weights * t * span / st0) @ heights @ x_weights


def together(rt, upper, **values):
    """As a fit computes them, for trials that share their values."""
    v = values.pop("v")
    model = pmwg.DDM(fixed=values, contaminant=0, responses=[0, 1])
    trials = pl.DataFrame({"subject": 1, "rt": rt, "resp": int(upper)})
    return np.exp(model.bind(trials).pointwise(np.array([[v]])))


def apart(rt, upper, **values):
    return np.exp(BY_TRIAL.log_density(rt, np.full(len(rt), upper), **values))


def distribution(upper, **values):
    """Times, and the chance of this response by each. The density has a kink at t0 + st0."""
    steps, (x, weights) = np.geomspace(1e-10, 1, 400), roots_sh_legendre(4)
    rt = values["t0"] + np.r_[0, values["st0"] * steps, values["st0"] + 200 * steps]
    nodes = rt[:-1, None] + np.diff(rt)[:, None] * x
    heights = apart(nodes.ravel(), upper, **values).reshape(nodes.shape)
    return rt[1:], np.cumsum(np.diff(rt) * (heights @ weights))


@settings(seeded, max_examples=60)
@given(cases, st.booleans())
def test_density_matches_the_double_integral(values, upper):
    rt = values["t0"] + np.geomspace(0.004, 6, 12)
    expected = np.array([exact(time, upper, **values) for time in rt])
    for found in (apart(rt, upper, **values), together(rt, upper, **values)):
        assert (np.abs(found - expected) <= np.maximum(1e-6 * expected, 1e-10)).all()


@seeded
@given(cases)
def test_density_integrates_to_one_and_survival_is_what_it_leaves(values):
    (rt, below), (_, above) = (distribution(upper, **values) for upper in (False, True))
    assert below[-1] + above[-1] == pytest.approx(1, abs=1e-6)
    left = 1 - (below + above)[::10]
    np.testing.assert_allclose(BY_TRIAL.survival(rt[::10], **values), left, rtol=0, atol=1e-7)


@pytest.mark.parametrize("wrong", [{"sz": 0.72}, {"st0": 0.21}], ids=str)
def test_simulator_follows_the_density(wrong):
    values = {"a": 1.3, "v": 1.0, "z": 0.4, "sv": 0.8, "sz": 0.8, "st0": 0.2, "t0": 0.2}
    many = values | {"a": np.full(400_000, values["a"])}
    times, upper = BY_TRIAL.simulate(np.random.default_rng(1), **many)

    def p_value(assumed):
        (t, below), (_, above) = distribution(False, **assumed), distribution(True, **assumed)
        ranks = np.where(upper, below[-1] + np.interp(times, t, above), np.interp(times, t, below))
        return stats.kstest(ranks, "uniform").pvalue

    assert p_value(values) > 0.001 > p_value(values | wrong)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "a v z sv t0"),
        ({"fixed": {"sz": 0, "st0": 0.1}}, "a v z sv t0"),
        ({"free": "st0"}, "a v z sv st0 t0"),
        ({"vary": {"sz": "cue"}}, "a v z sv sz1 sz2 t0"),
    ],
)
def test_they_are_off_unless_asked_for(options, names):
    model, design = pmwg.DDM(**options), pl.DataFrame({"subject": 1, "cue": [1, 2]})
    assert model.bind(design).parameters == names.split()
    assert model.is_full == bool(options)
