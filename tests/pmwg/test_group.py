"""The population's log density against SciPy's, and its regressions against that density."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from scripts import pmwg
from scripts.pmwg import group as population
from scripts.pmwg.priors import GroupPrior, Weights
from scripts.pmwg.regression import log_prior, regression_of, with_regression
from scripts.pmwg.sampler.surrogates.gaussian import fit_gaussian

seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)
CASES = st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(1, 3), st.integers(0, 1)


def example(seed, subjects, d, shared):
    """A prior, a group and its subjects, with any weights on up to five coefficients."""
    rng = np.random.default_rng(seed)
    count, (scale, spread, diagonal) = rng.integers(1, 6), rng.uniform(0.5, 2, (3, d))
    dense = rng.normal(size=(subjects, d + shared, count)) * (rng.random((d + shared, count)) < 0.7)
    dense[:, 0, 0] = 1
    mean, sd = rng.normal(size=count), rng.uniform(0.5, 2, count)
    prior = GroupPrior(mean, sd, scale, rng.uniform(1, 8), Weights.of(dense))
    white = np.tril(rng.normal(0, 0.5, (d, d)), -1) + np.diag(diagonal)
    group = population.make_group(rng.normal(0, 0.3, count), white, spread, prior.weights)
    np.testing.assert_allclose(group.means, dense @ group.mu, atol=1e-12)
    return (
        prior,
        group,
        group.means + np.pad(rng.normal(0, 0.5, (subjects, d)), [(0, 0), (0, shared)]),
    )


def differences(function, x, entries):
    """The derivatives of a function by some entries of an array, along the first axis."""
    nudges = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)[entries.ravel()]
    return np.array([function(x + nudge) - function(x - nudge) for nudge in nudges]) / 2e-6


def covariance(group):
    return np.linalg.inv(group.white.T @ group.white)


def log_jacobian(function, group, prior):
    """Of a function of the group, by mu, the log spreads, and B with its diagonal logged."""
    d, bartlett = len(group.spread), group.white * group.spread
    below = np.tril_indices(d, -1)
    position = np.r_[np.log(group.spread), np.log(bartlett.diagonal()), bartlett[below], group.mu]

    def at(position):
        log_spread, log_diagonal, rest, mu = np.split(position, np.cumsum([d, d, len(below[0])]))
        spread, bartlett = np.exp(log_spread), np.diag(np.exp(log_diagonal))
        bartlett[below] = rest
        return function(population.make_group(mu, bartlett / spread, spread, prior.weights))

    return np.linalg.slogdet(differences(at, position, np.ones(len(position), bool))).logabsdet


@seeded
@given(*CASES)
def test_the_density_is_huang_and_wands_and_is_normalised(seed, subjects, d, shared):
    prior, group, alpha = example(seed, subjects, d, shared)

    def as_published(group):
        """mu, their auxiliary a and the covariance's lower triangle, as one vector."""
        return np.r_[
            group.mu, 2 * prior.df / group.spread**2, covariance(group)[np.tril_indices(d)]
        ]

    a, sigma = 2 * prior.df / group.spread**2, covariance(group)
    published = (
        stats.norm.logpdf(group.mu, prior.mean, prior.sd).sum()
        + stats.invgamma.logpdf(a, 0.5, scale=prior.scale**-2).sum()
        + stats.invwishart.logpdf(sigma, prior.df + d - 1, np.diag(2 * prior.df / a))
        + np.sum(stats.multivariate_normal.logpdf((alpha - group.means)[:, :d], cov=sigma))
    )
    expected = published + log_jacobian(as_published, group, prior)
    assert population.log_density(group, alpha, prior) == pytest.approx(expected, abs=1e-5)


def stepped(seed, coefficients, sd):
    rng = np.random.default_rng([seed, 1])
    return coefficients + rng.normal(0, 0.4, len(coefficients)), sd * rng.lognormal(0, 0.4)


@seeded
@given(*CASES)
def test_a_regression_is_read_back_as_it_was_put_in(seed, subjects, d, shared):
    prior, group, alpha = example(seed, subjects, d, shared)
    for i in range(d):
        regression, coefficients, fitted, sd = regression_of(group, alpha, prior, i)
        new, new_sd = stepped(seed, coefficients, sd)
        moved = with_regression(group, prior, regression, new, new_sd)
        same, found, new_fitted, found_sd = regression_of(moved, alpha, prior, i)
        np.testing.assert_allclose(np.r_[found, found_sd], np.r_[new, new_sd], atol=1e-9)
        shift = (new - coefficients) @ regression.predictors
        np.testing.assert_allclose(new_fitted, fitted + shift, atol=1e-9)
        back = with_regression(moved, prior, same, coefficients, sd)
        for ours, expected in [*zip(same, regression, strict=True), *zip(back, group, strict=True)]:
            np.testing.assert_allclose(ours, expected, atol=1e-9)


@seeded
@given(*CASES)
def test_a_regression_is_all_of_the_density_that_changes_with_it(seed, subjects, d, shared):
    prior, group, alpha = example(seed, subjects, d, shared)

    def gap(group, i):
        """The joint density in the regression's coordinates, less the regression's own."""
        others = np.delete(range(d), i)

        def coordinates(group):
            sigma = covariance(group)
            rest = sigma[np.ix_(others, others)]
            slopes = np.linalg.solve(rest, sigma[others, i])
            sd = np.sqrt(sigma[i, i] - slopes @ sigma[others, i])
            logs = np.log(np.r_[sd, group.spread[i] / sd, group.spread[others]])
            return np.r_[group.mu, slopes, logs, rest[np.tril_indices(d - 1)]]

        regression, coefficients, fitted, sd = regression_of(group, alpha, prior, i)
        own = log_prior(regression, coefficients, sd)
        own += stats.norm.logpdf(alpha[:, i], fitted, sd).sum()
        joint = population.log_density(group, alpha, prior)
        return joint - log_jacobian(coordinates, group, prior) - own

    for i in range(d):
        regression, coefficients, _, sd = regression_of(group, alpha, prior, i)
        moved = with_regression(group, prior, regression, *stepped(seed, coefficients, sd))
        assert gap(moved, i) == pytest.approx(gap(group, i), abs=1e-5)


def test_a_coefficient_that_bears_on_two_parameters_is_in_neithers_regression():
    weights = Weights.of(np.array([[[1.0, 0, x], [0, 1, x]] for x in (-1, 0.5, 2)]))
    prior = GroupPrior(np.zeros(3), np.ones(3), np.ones(2), 4.0, weights)
    group = population.make_group(np.array([0.1, 0.2, 0.3]), np.tri(2), np.ones(2), weights)
    for i in range(2):
        regression, coefficients, _, sd = regression_of(group, np.zeros((3, 2)), prior, i)
        moved = with_regression(group, prior, regression, coefficients + 1, sd)
        np.testing.assert_allclose(moved.mu - group.mu, np.eye(3)[i])


@pytest.mark.parametrize("kind", [pmwg.LBA, pmwg.DDM])
def test_the_gaussian_surrogate_has_the_likelihoods_gradient(kind):
    design = pl.DataFrame({"subject": [1, 2] * 50})
    alpha = kind().bind(design).guesses[0]
    likelihood = kind().bind(pmwg.simulate(kind(), design, alpha))
    gaussian = fit_gaussian(likelihood, alpha)
    expected = differences(lambda x: likelihood(x[None]).sum(), alpha, np.ones(alpha.shape, bool))
    slope = gaussian.shift - np.matvec(gaussian.precision, alpha)
    np.testing.assert_allclose(slope.ravel(), expected, rtol=1e-2, atol=1e-2)


def test_the_priors_simulator_follows_huang_and_wand():
    rng = np.random.default_rng(4)
    prior = GroupPrior(np.zeros(2), np.ones(2), np.full(2, 0.6), 4.0, Weights.of(np.eye(2)[None]))
    sd = np.sqrt([prior.draw(rng)[1][1, 1] for _ in range(3000)])

    def half_t(scale):
        return stats.kstest(sd, lambda x: 2 * stats.t.cdf(x / scale, prior.df) - 1).pvalue

    assert half_t(0.6) > 0.001 > half_t(1.2 * 0.6)
