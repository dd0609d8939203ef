"""The special functions that a compiled loop can vectorise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from scripts.pmwg._numerics import special

seeded = settings(derandomize=True, deadline=None, max_examples=200)


@seeded
@given(st.floats(-700, 700), st.floats(-10, 10))
def test_special_functions_match_scipy(x, z):
    assert special.exp(x) == pytest.approx(np.exp(x), rel=2e-13, abs=0)
    exact = (stats.norm.pdf(z), stats.norm.sf(abs(z)))
    assert special.normal(z) == pytest.approx(exact, rel=1e-11, abs=0)


@seeded
@given(st.floats(1e-300, 1e300) | st.floats(0.5, 3))
def test_the_logarithm_matches_numpy(x):
    assert special.log(x) == pytest.approx(np.log(x), rel=1e-15, abs=1e-13)


@seeded
@given(st.floats(1e-300, 0.5))
def test_the_sine_keeps_its_digits_near_zero(z):
    exact = np.sin(np.pi * z), np.sin(np.pi * (0.5 - z))
    assert special.sin_cos_pi(z) == pytest.approx(exact, rel=1e-13, abs=0)


@pytest.mark.parametrize("size", [0, 1, 999, 1000, 5001])
def test_sum_of_logs(size):
    x = np.exp(np.random.default_rng(size).uniform(-23, 300, size))
    assert special.sum_of_logs(x) == pytest.approx(np.log(x).sum(), rel=1e-13)
    assert special.sum_of_logs(np.full(size, 1.999)) == pytest.approx(size * np.log(1.999))
