"""The population's log density against SciPy's, and gradients against finite differences."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from scripts import pmwg
from scripts.pmwg import group as population
from scripts.pmwg.group import Group, GroupPrior
from scripts.pmwg.sampler.moves.hamiltonian import position_and_force
from scripts.pmwg.sampler.state import State
from scripts.pmwg.sampler.surrogate import fit_cubic, fit_gaussian

seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)
CASES = st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(1, 3)


def example(seed, subjects, d):
    rng = np.random.default_rng(seed)
    sd, scale, spread, diagonal = rng.uniform(0.5, 2, (4, d))
    prior = GroupPrior(rng.normal(size=d), sd, scale, rng.uniform(1, 8))
    white = np.tril(rng.normal(0, 0.5, (d, d)), -1) + np.diag(diagonal)
    return prior, Group(rng.normal(0, 0.5, d), white, spread), rng.normal(0, 0.5, (subjects, d))


def differences(function, x, entries):
    """The derivatives of a function by some entries of an array, along the first axis."""
    nudges = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)[entries.ravel()]
    return np.array([function(x + nudge) - function(x - nudge) for nudge in nudges]) / 2e-6


def at(position):
    """The group and the subject effects that a position stands for."""
    d = len(position)
    departure, alpha = np.empty((2, d, position.shape[1] - d - 2))
    population.fill_effects(position, departure, alpha)
    return population.group_at(position), alpha.T


def coordinates(subjects, d):
    """Which entries of a position are coordinates: all but those above B's diagonal."""
    return np.c_[np.ones((d, subjects)), np.tri(d), np.ones((d, 2))].astype(bool)


@seeded
@given(*CASES)
def test_the_density_is_huang_and_wands_and_is_normalised(seed, subjects, d):
    prior, group, alpha = example(seed, subjects, d)
    position = population.to_position(group, alpha)

    def as_published(position):
        """mu, their auxiliary a, the covariance's lower triangle and alpha, as one vector."""
        (mu, white, spread), alpha = at(position)
        sigma = np.linalg.inv(white.T @ white)
        return np.r_[mu, 2 * prior.df / spread**2, sigma[np.tril_indices(d)], alpha.ravel()]

    a, sigma = 2 * prior.df / group.spread**2, np.linalg.inv(group.white.T @ group.white)
    published = (
        stats.norm.logpdf(group.mu, prior.mean, prior.sd).sum()
        + stats.invgamma.logpdf(a, 0.5, scale=prior.scale**-2).sum()
        + stats.invwishart.logpdf(sigma, prior.df + d - 1, np.diag(2 * prior.df / a))
        + np.sum(stats.multivariate_normal.logpdf(alpha, group.mu, sigma))
    )
    jacobian = differences(as_published, position, coordinates(subjects, d))
    ours = population.log_density_of_position(group, alpha, prior)
    assert ours == pytest.approx(published + np.linalg.slogdet(jacobian).logabsdet, abs=1e-5)
    np.testing.assert_allclose(at(position)[1], alpha, atol=1e-11)


@seeded
@given(*CASES)
def test_the_force_is_the_gradient_of_the_density_and_of_a_cubic_likelihood(seed, subjects, d):
    prior, group, alpha = example(seed, subjects, d)

    def cubic(x, trials):  # in natural units, so that its surrogate is exact
        first, *_, last = [*x.values()] * 2
        return trials["rt"] * (first * last**2 - first**3 + sum(x.values()) ** 2)

    links = dict(zip("xyz"[:d], ["log", "identity", "log"], strict=False))
    trials = pl.DataFrame({"subject": range(subjects), "rt": np.linspace(0.1, 0.3, subjects)})
    likelihood = pmwg.Model(links, cubic).bind(trials)
    draws = np.random.default_rng(seed).normal(0, 0.5, (100, subjects, d))
    surrogate = fit_cubic(likelihood, draws, likelihood(draws))

    def log_posterior(position):
        group, alpha = at(position)
        return population.log_density_of_position(group, alpha, prior) + likelihood([alpha]).sum()

    position, force = position_and_force(State(*group, alpha, alpha[:, 0].copy()), prior, surrogate)
    entries = coordinates(subjects, d)
    expected = differences(log_posterior, position, entries)
    np.testing.assert_allclose(force[entries], expected, rtol=1e-4, atol=1e-4)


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
    rng, prior = np.random.default_rng(4), GroupPrior(np.zeros(2), np.ones(2), np.full(2, 0.6), 4.0)
    sd = np.sqrt([prior.draw(rng)[1][1, 1] for _ in range(3000)])

    def half_t(scale):
        return stats.kstest(sd, lambda x: 2 * stats.t.cdf(x / scale, prior.df) - 1).pvalue

    assert half_t(0.6) > 0.001 > half_t(1.2 * 0.6)
