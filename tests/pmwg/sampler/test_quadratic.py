"""The quadratic surrogate fits what it can fit exactly, and its several forms agree."""

import numpy as np
import polars as pl
import pytest

from scripts import pmwg
from scripts.pmwg.sampler.surrogates import quadratic as surrogate

SUBJECTS, LINKS = 3, {"x": "log", "y": "identity", "z": "log"}
ALPHA = np.random.default_rng(1).normal(0, 0.5, (300, SUBJECTS, len(LINKS)))
FRESH = np.random.default_rng(2).normal(0, 0.4, (20, SUBJECTS, len(LINKS)))


def in_the_features(x, trials):
    return trials["rt"] * (x["x"] * x["y"] ** 2 - x["y"] ** 4 - (x["x"] - x["z"]) ** 2 + x["y"])


def beyond_the_features(x, trials):
    return in_the_features(x, trials) + trials["rt"] * x["x"] * x["y"] * x["z"]


def bound(density):
    trials = pl.DataFrame({"subject": range(SUBJECTS), "rt": [0.5, 1.0, 1.5]})
    return pmwg.Model(LINKS, density).bind(trials)


@pytest.fixture(scope="module")
def quadratic():
    """One in which every weight counts."""
    rng, d = np.random.default_rng(3), len(LINKS)
    weights = rng.normal(size=(SUBJECTS, 2 * d + 1, 2 * d + 1))
    centre, scale = rng.normal(0, 0.3, (SUBJECTS, d)), rng.uniform(0.5, 2, (SUBJECTS, d))
    return surrogate.Quadratic(centre, scale, weights + weights.mT, np.array([True, False, True]))


def differences(function):
    """Its derivatives at FRESH by each parameter, along the last axis."""
    nudges = 1e-4 * np.eye(len(LINKS))
    return np.stack([function(FRESH + x) - function(FRESH - x) for x in nudges], axis=-1) / 2e-4


def test_slopes_and_curvatures_are_the_derivatives_of_heights(quadratic):
    slopes = differences(lambda alpha: surrogate.heights(quadratic, alpha))
    np.testing.assert_allclose(surrogate.slopes(quadratic, FRESH), slopes, rtol=1e-5, atol=1e-5)
    second = differences(lambda alpha: surrogate.slopes(quadratic, alpha))
    np.testing.assert_allclose(surrogate.curvatures(quadratic, FRESH), -second, 1e-3, 1e-3)


def test_the_compiled_height_is_the_same(quadratic):
    room = np.empty(2 * len(LINKS))
    ours = [[surrogate.height(quadratic, s, x[s], room) for s in range(SUBJECTS)] for x in FRESH]
    np.testing.assert_allclose(ours, surrogate.heights(quadratic, FRESH), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("i", range(len(LINKS)), ids=list(LINKS))
def test_the_height_along_one_parameter_differs_by_a_constant(quadratic, i):
    rows = surrogate.along_one(quadratic, FRESH[0], i)
    alpha = np.where(np.arange(len(LINKS)) == i, FRESH, FRESH[0])
    ours = [surrogate.height_along(rows, quadratic.is_log[i], x[:, i].copy()) for x in alpha]
    assert np.ptp(ours - surrogate.heights(quadratic, alpha).sum(axis=1)) < 1e-8


@pytest.mark.parametrize("density", [in_the_features, beyond_the_features])
def test_a_quadratic_in_the_features_is_recovered(density):
    """The ridge penalty leaves a small error. The control has a product of three parameters."""
    likelihood = bound(density)
    fitted = surrogate.fit_quadratic(likelihood, ALPHA, likelihood(ALPHA), np.ones(ALPHA.shape[:2]))
    truth = likelihood(FRESH)
    error = (surrogate.heights(fitted, FRESH) - truth).std(axis=0) / truth.std(axis=0)
    assert error.max() < 0.01 if density is in_the_features else error.min() > 0.01


def test_points_of_no_importance_do_not_count():
    likelihood = bound(in_the_features)
    importance = np.ones(ALPHA.shape[:2])
    importance[::3] = 0
    clean, spoilt = (
        surrogate.fit_quadratic(likelihood, ALPHA, likelihood(ALPHA) + shift, importance)
        for shift in (0, 50 * (1 - importance))
    )
    np.testing.assert_allclose(spoilt.weights, clean.weights)
