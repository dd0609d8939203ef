"""The group's free coordinates have the population's density, and its force is their gradient."""

import numba
import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

from scripts import pmwg
from scripts.pmwg import unconstrained
from scripts.pmwg._numerics.lanes import LANES
from scripts.pmwg.group import make_group
from scripts.pmwg.sampler.moves.batches import in_lanes, make_batches
from scripts.pmwg.sampler.moves.group_force import Surrogates, group_force
from scripts.pmwg.sampler.moves.partly_centred import log_density_of_places
from scripts.pmwg.sampler.proposal import from_standard, make_proposals
from scripts.pmwg.sampler.surrogates.gaussian import Gaussian
from scripts.pmwg.sampler.surrogates.quadratic import Quadratic, heights

SUBJECTS, D, COUNT = LANES + 2, 3, 4  # the last parameter is shared
LINKS = {"x": "log", "y": "identity", "z": "log", "w": "identity"}
ROWS = pl.DataFrame({"subject": range(SUBJECTS)}).with_columns(group=pl.col("subject") % 2)
PRIOR = pmwg.Prior(mean=0.3, sd=0.7, scale={"x": 0.6, "y": 2}, df=3).bind(
    pmwg.Model(LINKS, print, vary={"x": "group"}, shared="w").bind(ROWS)
)


def some_group(rng):
    white = np.tril(rng.normal(0, 0.5, (D, D)), -1) + np.diag(rng.uniform(1, 3, D))
    return make_group(rng.normal(0, 0.3, len(PRIOR.mean)), white, np.ones(D), PRIOR.weights)


def derivatives(function, group):
    """Of a function of the group, by each entry of its position."""
    position = unconstrained.position_of(group, PRIOR)

    def at(position):
        return function(unconstrained.group_at(position, group, PRIOR))

    nudges = 1e-6 * np.eye(len(position))
    return np.array([at(position + nudge) - at(position - nudge) for nudge in nudges]) / 2e-6


def covariance(group):
    return np.linalg.inv(group.white.T @ group.white)


@pytest.mark.parametrize("seed", range(5))
def test_a_position_leads_back_to_its_group(seed):
    group = some_group(np.random.default_rng(seed))
    back = unconstrained.group_at(unconstrained.position_of(group, PRIOR), group, PRIOR)
    for ours, expected in zip(back, group, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_the_density_is_huang_and_wands_with_the_spreads_integrated_out():
    def gap(group):
        sigma, df = covariance(group), PRIOR.df + D - 1
        published = stats.norm.logpdf(group.mu, PRIOR.mean, PRIOR.sd).sum()
        published += SUBJECTS * stats.multivariate_normal.logpdf(np.zeros(D), cov=sigma)
        at_ones = stats.invwishart.logpdf(sigma, df, np.eye(D))
        for i in range(D):  # the inverse Wishart is a product over the spreads

            def joint(spread, i=i):
                scale = np.diag(np.where(np.arange(D) == i, spread**2, 1))
                prior = stats.halfnorm.pdf(spread, scale=np.sqrt(PRIOR.df) * PRIOR.scale[i])
                return prior * np.exp(stats.invwishart.logpdf(sigma, df, scale) - at_ones)

            published += np.log(integrate.quad(joint, 0, 10)[0])
        free = len(group.mu) - PRIOR.weights.shared
        jacobian = derivatives(
            lambda g: np.r_[g.mu[:free], covariance(g)[np.tril_indices(D)]], group
        )
        published += at_ones + np.linalg.slogdet(jacobian).logabsdet
        return published - unconstrained.log_density(group, PRIOR)

    assert np.ptp([gap(some_group(np.random.default_rng(seed))) for seed in range(4)]) < 1e-5


compiled_force = numba.njit(lambda *arguments: group_force(*arguments))


@pytest.mark.parametrize("seed", range(3))
def test_the_force_is_the_gradient_with_the_places_held(seed):
    rng = np.random.default_rng(seed)
    group, z = some_group(rng), rng.normal(size=(SUBJECTS, D))
    weights = rng.normal(size=(SUBJECTS, 2 * COUNT + 1, 2 * COUNT + 1))
    centre, scale = rng.normal(0, 0.3, (SUBJECTS, COUNT)), rng.uniform(0.5, 1, (SUBJECTS, COUNT))
    quadratic = Quadratic(centre, scale, weights + weights.mT, np.arange(COUNT) % 2 == 0)
    root = rng.normal(size=(SUBJECTS, COUNT, COUNT))
    gaussian = Gaussian(rng.normal(size=(SUBJECTS, COUNT)), root @ root.mT)
    batches = make_batches(quadratic, rng.permutation(SUBJECTS))
    surrogates = Surrogates(batches, *(in_lanes(part, batches.subjects) for part in gaussian))

    def height(group):
        proposals = make_proposals(group, gaussian)
        alpha = from_standard(proposals, z)
        ours = log_density_of_places(group, proposals, alpha, PRIOR)
        return ours + heights(quadratic, alpha[None]).sum()

    force = compiled_force(group, z, PRIOR, surrogates)
    np.testing.assert_allclose(force, derivatives(height, group), rtol=1e-5, atol=1e-5)
