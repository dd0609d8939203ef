"""The population's log density against SciPy's, and gradients against finite differences."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from scripts import pmwg
from scripts.pmwg import group as population
from scripts.pmwg.priors import GroupPrior, Weights
from scripts.pmwg.sampler.moves.hamiltonian import position_and_force
from scripts.pmwg.sampler.state import State
from scripts.pmwg.sampler.surrogate import fit_cubic, fit_gaussian

seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)
CASES = st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(1, 2), st.integers(0, 1)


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


def at(position, prior):
    """The group and the subject effects that a position stands for."""
    departure, alpha = np.empty((2, len(position), prior.weights.weight.shape[1]))
    population.fill_effects(position, prior, departure, alpha)
    return population.group_at(position, prior), alpha.T


@seeded
@given(*CASES)
def test_the_density_is_huang_and_wands_and_is_normalised(seed, subjects, d, shared):
    prior, group, alpha = example(seed, subjects, d, shared)
    position = population.to_position(group, alpha)

    def as_published(position):
        """mu, their auxiliary a, the covariance's lower triangle and alpha, as one vector."""
        (mu, white, spread, _), alpha = at(position, prior)
        sigma = np.linalg.inv(white.T @ white)
        return np.r_[mu, 2 * prior.df / spread**2, sigma[np.tril_indices(d)], alpha[:, :d].ravel()]

    a, sigma = 2 * prior.df / group.spread**2, np.linalg.inv(group.white.T @ group.white)
    published = (
        stats.norm.logpdf(group.mu, prior.mean, prior.sd).sum()
        + stats.invgamma.logpdf(a, 0.5, scale=prior.scale**-2).sum()
        + stats.invwishart.logpdf(sigma, prior.df + d - 1, np.diag(2 * prior.df / a))
        + np.sum(stats.multivariate_normal.logpdf((alpha - group.means)[:, :d], cov=sigma))
    )
    jacobian = differences(as_published, position, position != 0)
    ours = population.log_density_of_position(group, alpha, prior)
    assert ours == pytest.approx(published + np.linalg.slogdet(jacobian).logabsdet, abs=1e-5)
    np.testing.assert_allclose(at(position, prior)[1], alpha, atol=1e-11)


@seeded
@given(*CASES)
def test_the_force_is_the_gradient_of_the_density_and_a_cubic_likelihood(seed, subjects, d, shared):
    prior, group, alpha = example(seed, subjects, d, shared)

    def cubic(x, trials):  # in natural units, so that its surrogate is exact
        first, *_, last = [*x.values()] * 2
        return trials["rt"] * (first * last**2 - first**3 + sum(x.values()) ** 2)

    links = dict(zip("xyz"[: d + shared], ["log", "identity", "log"], strict=False))
    trials = pl.DataFrame({"subject": range(subjects), "rt": np.linspace(0.1, 0.3, subjects)})
    likelihood = pmwg.Model(links, cubic).bind(trials)
    draws = np.random.default_rng(seed).normal(0, 0.5, (100, subjects, d + shared))
    surrogate = fit_cubic(likelihood, draws, likelihood(draws))

    def log_posterior(position):
        group, alpha = at(position, prior)
        return population.log_density_of_position(group, alpha, prior) + likelihood([alpha]).sum()

    state = State(*group[:3], alpha, alpha[:, 0].copy())
    position, force = position_and_force(state, prior, surrogate)
    entries = position != 0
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
    rng = np.random.default_rng(4)
    prior = GroupPrior(np.zeros(2), np.ones(2), np.full(2, 0.6), 4.0, Weights.of(np.eye(2)[None]))
    sd = np.sqrt([prior.draw(rng)[1][1, 1] for _ in range(3000)])

    def half_t(scale):
        return stats.kstest(sd, lambda x: 2 * stats.t.cdf(x / scale, prior.df) - 1).pvalue

    assert half_t(0.6) > 0.001 > half_t(1.2 * 0.6)
