"""From earlier draws to the proposals of every move. Any tuning leaves the moves exact."""

from typing import NamedTuple

import numpy as np

from ..models.likelihood import Likelihood
from ..priors import GroupPrior
from .moves.hamiltonian import Dynamics
from .moves.jump import Clusters, find_clusters
from .moves.leapfrog import mass_of_likelihoods, tune_leapfrog
from .moves.partly_centred import tune_group_leapfrog
from .moves.stretch import History
from .posterior import Posterior, compiled_posterior
from .record import evenly_spaced
from .schedule import MANY_SUBJECTS, PINNED, Schedule, pinning_of, plan
from .state import State
from .surrogates.blend import Blend, worth_trusting
from .surrogates.gaussian import Gaussian, average_gaussian, fit_gaussian
from .surrogates.quadratic import curvatures, fit_quadratic, heights, slopes, terms
from .surrogates.rough import roughened

POINTS_A_TERM, LEAST_POINTS = 4, 200  # to fit the quadratics: as many draws, and as many strays
STRAY = 0.8  # how far a stray is from its draw, in SDs under the expanded Gaussian
PROBES = 24  # draws at which the curvature is measured
UNSEEN_MISFIT = 0.5  # over the number of draws, since a few cannot show how poor a fit is
CAUTION = 3.0, 0.5  # how many times a misfit counts, in the cautious blend and in the bold one


class Tuning(NamedTuple):
    schedule: Schedule
    particles: int
    rough: Posterior  # with the likelihoods by quadrature
    gaussian: Gaussian
    cautious: Blend  # for the Hamiltonian move
    bold: Blend  # for non-centred moves without it
    dynamics: Dynamics
    history: History
    clusters: Clusters


def tune(likelihood: Likelihood, prior: GroupPrior, draws: State, particles: int) -> Tuning:
    """Proposals that suit a stack of draws."""
    d, of_group = len(prior.scale), draws.white.mT @ draws.white
    precision = fit_gaussian(likelihood, np.median(draws.alpha, axis=0)).precision
    precision += 0.1 * np.diag(likelihood.units**-2)
    precision[:, :d, :d] += np.median(of_group, axis=0)  # now roughly each subject's posterior's

    rough = roughened(likelihood, draws)
    quadratic = fit_quadratic(likelihood, *_training_points(rough, draws, precision))
    misfit = (draws.loglik - heights(quadratic, draws.alpha)).var(axis=0)
    misfit += UNSEEN_MISFIT / len(draws.alpha)
    cautious, bold = (worth_trusting(k * misfit, rough.cost) for k in CAUTION)

    some = evenly_spaced(len(draws.alpha), PROBES)
    probes, own = draws.alpha[some], draws.alpha[..., :d]
    curvature = curvatures(quadratic, probes)
    mass = mass_of_likelihoods(own, precision[:, :d, :d], of_group.mean(axis=0))
    leapfrog = tune_leapfrog(quadratic, mass, curvature[..., :d, :d], of_group[some, None])
    gaussian = average_gaussian(probes, slopes(quadratic, probes), curvature)
    pinning = pinning_of(prior, draws)
    states = [draws.at(k) for k in some[::2]] if pinning.max() > PINNED else []
    group = tune_group_leapfrog(prior, gaussian, leapfrog.batches, states)
    is_partly_centred, has_quadrature = group.steps > 0, rough is not likelihood
    # A large group's turn is often refused, and the subjects' old momenta then lead back.
    is_persistent = not (is_partly_centred and len(misfit) > MANY_SUBJECTS)
    return Tuning(
        schedule=plan(prior, pinning, misfit, len(draws.alpha), is_partly_centred, has_quadrature),
        particles=particles,
        rough=compiled_posterior(rough, prior),
        gaussian=gaussian,
        cautious=Blend(quadratic, cautious),
        bold=Blend(quadratic, bold),
        dynamics=Dynamics(leapfrog, group, is_persistent),
        history=History(draws.alpha, quadratic.is_log),
        clusters=find_clusters(own),
    )


def _training_points(
    likelihood: Likelihood, draws: State, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws, and strays near them, which show where the likelihood falls away.

    Some strays are draws at twice their distance from the mean, which probe along the ridges.
    A stray matters the less, the further it has fallen.
    """
    rng = np.random.default_rng(0)
    count = max(POINTS_A_TERM * len(terms(likelihood)), LEAST_POINTS)
    near = draws.alpha[np.arange(count) * len(draws.alpha) // count]
    root = np.linalg.inv(np.linalg.cholesky(precision))
    noise = rng.standard_normal((len(root), count, root.shape[1])) @ root
    strays = near + STRAY * noise.swapaxes(0, 1)
    strays = np.r_[strays, 2 * near[::2] - near.mean(axis=0)]
    loglik = likelihood(strays)
    fall = (np.quantile(draws.loglik, 0.1, axis=0) - loglik).clip(0, 1e50)
    loglik = np.where(fall < 1e50, loglik, 0)
    some = evenly_spaced(len(draws.alpha), count)
    importance = np.r_[np.ones(draws.loglik[some].shape), (1 + fall**2) ** -2]
    return np.r_[draws.alpha[some], strays], np.r_[draws.loglik[some], loglik], importance
