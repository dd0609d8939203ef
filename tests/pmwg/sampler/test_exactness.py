"""Every move leaves a known posterior as it is, and the whole sampler returns the prior.

The harness starts many runs from exact, independent posterior draws. After any number of exact
moves the states are still exact draws, so the tolerance is that of independent samples.
"""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numba
import numpy as np
import polars as pl
import pytest
from scipy import stats

from scripts import nuts, pmwg
from scripts.pmwg import Prior
from scripts.pmwg._numerics.lanes import LANES
from scripts.pmwg.models.compiled.cells import CellLikelihood
from scripts.pmwg.models.likelihood import Likelihood
from scripts.pmwg.models.observation import Recording
from scripts.pmwg.sampler.moves.hamiltonian import Dynamics
from scripts.pmwg.sampler.moves.jump import find_clusters
from scripts.pmwg.sampler.moves.partly_centred import partly_centred
from scripts.pmwg.sampler.posterior import posterior_of
from scripts.pmwg.sampler.state import State
from scripts.pmwg.sampler.surrogates.blend import Blend
from scripts.pmwg.sampler.surrogates.quadratic import heights
from scripts.pmwg.sampler.sweep import advance
from scripts.pmwg.sampler.tuning import tune

SUBJECTS, D = 3, 2
PRIOR = Prior(mean=0.3, sd=0.7, scale=0.6, df=4)
NOISE = np.array([[0.25, -0.15, 0.2], [-0.15, 0.36, 0], [0.2, 0, 1.5]])
Y = np.array([[0.9, -0.4, 0.2], [-0.3, 0.6, -0.5], [0.4, 0.1, 0.6]])
RUNS = 3000
Z_LIMIT = 4.2  # about one false alarm in a thousand, for a test of 40 statistics
FLATTENED = 0.5  # times the quadratics, to make them plainly wrong

# How often each move is made when it is tested alone. Subjects and parameters get unlike counts.
ALONE = {
    "gibbs": 5,
    "particle": 5.0,
    "stretch": np.array([10, 4.5, 7]),
    "jump": np.array([5, 2.5, 4]),
    "shared": 5,
    "slide": 5,
    "non_centred": np.array([3, 2.5]),
    "hamiltonian": 5,
}
MOVES = [*ALONE, "partly_centred", "new_momenta"]  # the last two are forms of the Hamiltonian move
NOBODY, SOME, EVERYBODY = np.array([[0, 0, 0], [1, 0, 1], [1, 1, 1]], bool)
SLOW = pytest.mark.slow
DESIGNS = [pytest.param(False, id="plain"), pytest.param(True, id="mixed", marks=SLOW)]


class Gaussian(Likelihood):
    """Each subject's Y is their alpha plus normal noise. One link makes the surrogates inexact.

    In the mixed design, x differs between two groups, and all subjects share a third parameter.
    """

    def __init__(self, is_mixed, power=1.0):
        links = {"x": "log", "y": "identity"} | ({"z": "identity"} if is_mixed else {})
        options = {"vary": {"x": "group"}, "shared": "z"} if is_mixed else {}
        rows = pl.DataFrame({"subject": np.repeat(range(SUBJECTS), len(links))})
        bound = pmwg.Model(links, print, **options).bind(
            rows.with_columns(group=pl.col("subject") % 2)
        )
        super().__init__(bound.design, bound.recording)
        self.y, noise = Y[:, : len(links)], NOISE[: len(links), : len(links)]
        self.white = np.linalg.inv(np.linalg.cholesky(noise / power)).T

    def of_some(self, alpha, subjects):
        return -0.5 * (((self.y - alpha)[:, subjects] @ self.white) ** 2).sum(axis=-1)

    def pointwise(self, alpha):
        return -0.5 * ((self.y - alpha) @ self.white).ravel() ** 2

    def simulate(self, rng, alpha):
        raise NotImplementedError


def prior_states(rng, prior, likelihood, count):
    """Independent draws of everything from the prior, by Huang and Wand's own construction."""
    d, subjects = len(prior.scale), len(likelihood.subjects)
    a = stats.invgamma.rvs(0.5, scale=prior.scale**-2, size=(count, d), random_state=rng)
    spread = np.sqrt(2 * prior.df / a)
    normals = rng.standard_normal((count, d, int(prior.df) + d - 1))
    wishart = np.einsum("nik,njk->nij", normals, normals)  # by its definition
    white = np.linalg.cholesky(wishart).mT[:, ::-1, ::-1] / spread[:, None]
    mu = rng.normal(prior.mean, prior.sd, (count, len(prior.mean)))
    alpha = np.matvec(likelihood.design.means.weights, mu[:, None])
    alpha[..., :d] += np.linalg.solve(white, rng.standard_normal((count, d, subjects))).mT
    return State(mu, white, spread, alpha, np.zeros((count, subjects)))


def features(states, likelihood):
    """Bounded or light-tailed summaries of the means, covariance, spreads and subjects."""
    root = np.linalg.inv(states.white)
    sigma = root @ root.mT
    sd = np.sqrt(sigma.diagonal(axis1=1, axis2=2))
    departure = states.alpha[:, 0] - states.mu @ likelihood.design.means.weights[0].T
    standard = np.matvec(states.white, departure[:, : sd.shape[1]])
    correlation = sigma[:, 0, -1] / sd[:, 0] / sd[:, -1]
    first = np.c_[states.mu, np.log(sd), np.log(states.spread), correlation, standard]
    first = np.c_[first, np.tanh(states.alpha[:, 0]), np.tanh(states.alpha[:, -1])]
    return np.c_[first, first**2, first[:, 0] * first[:, 1], first[:, -1] * first[:, -2]]


@cache
def harness(is_mixed):
    """The likelihood, a rough tuning, and exact posterior draws by rejection from the prior."""
    rng, likelihood = np.random.default_rng(1), Gaussian(is_mixed)
    prior = PRIOR.bind(likelihood)
    kept = []
    while sum(len(batch.mu) for batch in kept) < RUNS + 200:
        states = prior_states(rng, prior, likelihood, 20_000)
        states = states._replace(loglik=likelihood(states.alpha))
        kept.append(states.at(states.loglik.sum(axis=1) > -rng.standard_exponential(20_000)))
    exact = State(*map(np.concatenate, zip(*kept, strict=True)))
    return likelihood, tuned(likelihood, prior, exact.at(slice(-200, None))), exact.at(slice(RUNS))


def tuned(likelihood, prior, draws):
    """With the partly centred turn, however little the group is pinned."""
    with (
        patch("scripts.pmwg.sampler.tuning.PINNED", 0),
        patch("scripts.pmwg.sampler.moves.partly_centred.MAX_STEPS", 100),
    ):
        tuning = tune(likelihood, prior, draws, 2)
    assert tuning.dynamics.group.steps
    return tuning


def largest_drift(likelihood, starts, move):
    """The largest mean change in a feature, in standard errors, and the share that moved."""
    rng, ends = np.random.default_rng(2), starts.at(slice(None))
    for k in range(RUNS):
        move(rng, State(*(part[k] for part in ends)))
    change = features(ends, likelihood) - features(starts, likelihood)
    z = change.mean(axis=0) / (change.std(axis=0) / np.sqrt(RUNS) + 1e-12)
    return np.abs(z).max(), np.mean(np.abs(change).max(axis=1) > 1e-9)


def only(tuning, *moves):
    """Each count keeps its type, since another would compile the sampler again."""
    counts = {move: ALONE[move] * (move in moves) for move in ALONE}
    subjects, group, _ = tuning.dynamics
    if {"partly_centred", "new_momenta"} & {*moves}:
        counts["hamiltonian"] = ALONE["hamiltonian"]
    else:
        group = group._replace(steps=0)
    schedule = tuning.schedule._replace(**counts)
    dynamics = Dynamics(subjects, group, is_persistent="new_momenta" not in moves)
    return tuning._replace(schedule=schedule, dynamics=dynamics)


def alone(tuning, move):
    """A tuning for each sweep. Jumps reach few points from any one, so their clusters change."""
    tuning = only(tuning, move)
    if move != "jump":
        return [tuning]
    parts = np.split(tuning.history.draws[..., :D], 8)
    return [tuning._replace(clusters=find_clusters(part)) for part in parts]


def trusting(tuning, cautious, bold):
    """The tuning with these subjects trusted by each blend, and with flattened quadratics."""
    quadratic = tuning.cautious.quadratic
    quadratic = quadratic._replace(weights=FLATTENED * quadratic.weights)
    return tuning._replace(cautious=Blend(quadratic, cautious), bold=Blend(quadratic, bold))


def drift_under(likelihood, tunings, starts, prior=PRIOR):
    """As `largest_drift` for a sweep with each tuning, after which `loglik` must be up to date."""
    with posterior_of(likelihood, prior.bind(likelihood)) as posterior:

        def move(rng, state):
            for tuning in tunings:
                advance(rng, state, posterior, tuning, 1)
            assert np.abs(state.loglik - likelihood(state.alpha[None])).max() < 1e-9

        return largest_drift(likelihood, starts._replace(loglik=likelihood(starts.alpha)), move)


@pytest.mark.parametrize("is_mixed", DESIGNS)
@pytest.mark.parametrize(
    ("move", "particles"),
    [*((move, 2) for move in MOVES), pytest.param("particle", 30, marks=SLOW)],
)
def test_a_move_leaves_the_posterior_as_it_is(move, particles, is_mixed):
    likelihood, tuning, starts = harness(is_mixed or move == "shared")
    drift, moved = drift_under(
        likelihood, alone(tuning._replace(particles=particles), move), starts
    )
    assert drift < Z_LIMIT
    assert moved > 0.7


@pytest.mark.parametrize("is_mixed", DESIGNS)
@pytest.mark.parametrize(
    "moves", [["hamiltonian"], ["non_centred"], ["partly_centred", "non_centred"]], ids=" and ".join
)
@pytest.mark.parametrize("trusted", [NOBODY, SOME, EVERYBODY], ids=["nobody", "some", "everybody"])
def test_an_excursion_corrects_for_wrong_quadratics(trusted, moves, is_mixed):
    likelihood, tuning, starts = harness(is_mixed)
    tuning = trusting(only(tuning, *moves), trusted, trusted)
    drift, moved = drift_under(likelihood, [tuning] * 2, starts)
    assert drift < Z_LIMIT
    assert moved > 0.7


@SLOW
@pytest.mark.parametrize("is_mixed", DESIGNS)
@pytest.mark.parametrize("power", [1.0, 0.5], ids=["exact", "control: a wrong likelihood"])
def test_the_partly_centred_turn_is_exact_by_itself(power, is_mixed):
    """The other turns would soon mend any harm that it did."""
    _, tuning, starts = harness(is_mixed)
    likelihood, group = Gaussian(is_mixed, power), tuning.dynamics.group
    blend = Blend(tuning.cautious.quadratic, NOBODY)
    with posterior_of(likelihood, PRIOR.bind(likelihood)) as posterior:

        def move(rng, state):
            state.loglik[:] = likelihood(state.alpha[None])[0]
            turn_again(rng, state, posterior, blend, group, rng.standard_normal(len(group.axes)))

        drift, moved = largest_drift(likelihood, starts, move)
    assert (drift < Z_LIMIT) == (power == 1)
    assert moved > 0.9


@numba.njit
def turn_again(rng, state, posterior, blend, tuning, momentum):
    for _ in range(6):
        partly_centred(rng, state, posterior, blend, tuning, momentum)


@pytest.mark.parametrize("move", ["hamiltonian", "non_centred"])
@pytest.mark.parametrize(
    "trusted", [pytest.param(SOME, marks=SLOW), EVERYBODY], ids=["some", "everybody"]
)
def test_control_an_excursion_without_its_correction_fails(trusted, move, monkeypatch):
    """The trusted subjects' likelihoods are their quadratics, so the correction is nothing."""
    likelihood, tuning, starts = harness(False)
    tuning, of_some = trusting(only(tuning, move), trusted, trusted), likelihood.of_some

    def blended(alpha, subjects):
        surrogate = heights(tuning.cautious.quadratic, alpha)[:, subjects]
        return np.where(trusted[subjects], surrogate, of_some(alpha, subjects))

    monkeypatch.setattr(likelihood, "of_some", blended)
    assert drift_under(likelihood, [tuning] * 2, starts)[0] > Z_LIMIT


@pytest.mark.parametrize("is_mixed", DESIGNS)
@pytest.mark.parametrize(
    "trusted", [None, (NOBODY, SOME), (SOME, EVERYBODY)], ids=["as tuned", "wary", "trusting"]
)
def test_a_whole_sweep_leaves_the_posterior_as_it_is(trusted, is_mixed):
    likelihood, tuning, starts = harness(is_mixed)
    if trusted:
        schedule = tuning.schedule._replace(non_centred=ALONE["non_centred"] / 2)
        tuning = trusting(tuning._replace(schedule=schedule), *trusted)
    drift, moved = drift_under(likelihood, [tuning] * 2, starts)
    assert drift < Z_LIMIT
    assert moved == 1


@pytest.mark.parametrize("is_mixed", DESIGNS)
@pytest.mark.parametrize("is_corrected", [True, False], ids=["exact", "control: no correction"])
def test_a_sweep_corrects_for_a_wrong_rough_likelihood(is_corrected, is_mixed):
    """In the control, the likelihood that judges the moves is the rough one itself."""
    likelihood, tuning, starts = harness(is_mixed)
    wrong = Gaussian(is_mixed, power=FLATTENED)
    with posterior_of(wrong, PRIOR.bind(wrong)) as rough:
        tuning = tuning._replace(rough=rough, schedule=tuning.schedule._replace(rough=1.0))
        drift, _ = drift_under(likelihood if is_corrected else wrong, [tuning] * 2, starts)
    assert (drift < Z_LIMIT) == is_corrected


@pytest.mark.parametrize("move", MOVES)
def test_control_each_move_drifts_towards_a_wrong_posterior(move):
    """So each goes far enough for a bias to show. Gibbs draws never see the likelihood."""
    likelihood, tuning, starts = harness(move == "shared")
    if move == "gibbs":
        wrong = {"likelihood": likelihood, "prior": replace(PRIOR, scale=PRIOR.scale / 1.3)}
    else:
        wrong = {"likelihood": Gaussian(move == "shared", power=0.5)}
    assert drift_under(tunings=alone(tuning, move), starts=starts, **wrong)[0] > Z_LIMIT


@pytest.mark.parametrize("centred", [True, False])
def test_control_centring_proposals_on_the_current_particle_fails(centred):
    """Half the proposals come from the group, and half from around the current particle, which
    the weights treat as a fixed point. With a fixed point in its place the same code is exact.

    The bias shrinks as particles are added, so two is the searching case.
    """
    likelihood, _, starts = harness(False)

    def move(rng, state):
        root, width, particles = np.linalg.inv(state.white), 0.15, 2
        for _ in range(3):
            centre = state.alpha if centred else likelihood.y
            z = rng.standard_normal((particles, SUBJECTS, D))
            near = rng.random((particles, SUBJECTS, 1)) < 0.5
            alpha = np.where(near, centre + width * z, state.mu + z @ root.T)
            alpha[0] = state.alpha
            group = -0.5 * (((alpha - state.mu) @ state.white.T) ** 2).sum(axis=-1)
            group += np.log(state.white.diagonal()).sum()
            local = -0.5 * (((alpha - centre) / width) ** 2).sum(axis=-1) - D * np.log(width)
            weights = likelihood(alpha) + group - np.logaddexp(group, local)
            chosen = (weights + rng.gumbel(size=weights.shape)).argmax(axis=0)
            state.alpha[:] = alpha[chosen, range(SUBJECTS)]

    assert (largest_drift(likelihood, starts, move)[0] > Z_LIMIT) == centred


MEANS = {
    pmwg.LBA: {"v1": 0.8, "t0": -1.5},
    pmwg.RDM: {"v1": 0.8, "A": -0.5, "t0": -1.5},
    pmwg.LNR: {"m1": -1.0, "s": -0.5, "t0": -1.5},
    pmwg.DDM: {"a": 0.3, "v": 1.0, "t0": -1.5},
}
PAIRS = pl.DataFrame({"subject": [1, 1, 2, 2], "stim": [1, 2, 1, 2]})
CROWD = pl.DataFrame({"subject": np.repeat(range(LANES + 1), 2), "stim": [1, 2] * (LANES + 1)})
MIXED = pl.DataFrame(  # the last subject lacks a condition
    {"subject": [1, 1, 2, 2, 3, 3, 4, 4], "stim": [1, 2] * 4, "cue": list("ababab" + "aa")}
).with_columns(group=pl.col("subject") % 2, x=np.linspace(-1.5, 1.5, 8) ** 3)
LBA, DDM = pmwg.LBA(responses=[1, 2]), pmwg.DDM(responses=[1, 2], stimulus="stim")
RDM, LNR, FULL = pmwg.RDM(), pmwg.LNR(), replace(DDM, free=["sz", "st0"])
PLAIN = replace(DDM, fixed={"z": 0.5, "sv": 0})
REGRESSION = replace(PLAIN, formula={"a": "cue * group", "v": "x"}, shared="v_x")
NO_GO = replace(DDM, deadline=0.8, withheld=1, resolution=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "design", "fault"),
    [
        pytest.param(replace(LBA, contaminant=0), PAIRS, None, id="LBA"),
        pytest.param(replace(LBA, contaminant=0.3), PAIRS, None, id="LBA, contaminants"),
        pytest.param(replace(DDM, contaminant=0), PAIRS, None, id="DDM"),
        pytest.param(replace(DDM, contaminant=0.3), PAIRS, None, id="DDM, contaminants"),
        pytest.param(RDM, PAIRS, None, id="RDM"),
        pytest.param(LNR, PAIRS, None, id="LNR"),
        pytest.param(FULL, PAIRS, None, id="DDM with sz and st0"),
        pytest.param(replace(FULL, trimmed=(0.45, 1.2)), PAIRS, None, id="the same, trimmed"),
        pytest.param(replace(RDM, deadline=0.7), PAIRS, None, id="RDM, deadline"),
        pytest.param(replace(LBA, contaminant=0), CROWD, None, id="more subjects than lanes"),
        pytest.param(REGRESSION, MIXED, None, id="mixed design with a covariate"),
        pytest.param(replace(LBA, deadline=0.7), PAIRS, None, id="LBA, deadline"),
        pytest.param(replace(DDM, deadline=0.6), PAIRS, None, id="DDM, deadline"),
        pytest.param(replace(LBA, trimmed=(0.4, 1.0)), PAIRS, None, id="LBA, trimmed"),
        pytest.param(replace(DDM, trimmed=(0.35, 0.8)), PAIRS, None, id="DDM, trimmed"),
        pytest.param(NO_GO, PAIRS, None, id="go/no-go on a coarse clock"),
        pytest.param(replace(LBA, contaminant=0), PAIRS, "prior", id="control: a wider prior"),
        pytest.param(
            replace(DDM, contaminant=0.3), PAIRS, {"contaminant": 0.05}, id="control: contaminants"
        ),
        pytest.param(RDM, PAIRS, {"fixed": {"s": 1.3}}, id="control: the RDM's noise"),
        pytest.param(REGRESSION, MIXED, "covariate", id="control: a covariate doubled"),
        pytest.param(replace(DDM, deadline=0.6), PAIRS, {"deadline": 0.9}, id="control: deadline"),
        pytest.param(
            replace(DDM, trimmed=(0.35, 0.8)), PAIRS, {"trimmed": False}, id="control: trimmed"
        ),
    ],
)
def test_simulating_and_sampling_in_turn_returns_the_prior(model, design, fault):
    """Geweke's (2004) joint-distribution test, with a model's own simulator and density.

    Each run begins at an exact draw of its own, so that the runs' means are independent.
    """
    rng, runs, steps, blank = np.random.default_rng(3), 200, 30, model.bind(design)
    means = MEANS[type(model)] | ({"st0": -1.5} if "st0" in blank.parameters else {})
    prior = Prior(mean=means, sd=0.3, scale=0.3, df=4).bind(blank)
    exact = prior_states(rng, prior, blank, 20_000)
    assumed = prior._replace(scale=1.3 * prior.scale) if fault == "prior" else prior
    fitted = replace(model, **fault) if isinstance(fault, dict) else model
    doubled = design.with_columns(pl.col("x") * 2) if fault == "covariate" else design
    layout = fitted.bind(doubled).design

    def observe(alpha):
        """As `bind`, without making the design again."""
        rt, resp = blank.simulate(rng, alpha)
        trials = design.with_columns(rt=rt, resp=resp)
        recording = Recording.of(fitted, trials, None, blank.recording.withheld)
        return CellLikelihood(
            fitted, replace(layout, factors=replace(layout.factors, trials=trials)), recording
        )

    pilot, some = observe(exact.alpha[0]), exact.at(slice(600))
    some = some._replace(loglik=pilot(some.alpha))
    tuning = tuned(pilot, assumed, some.at(np.isfinite(some.loglik).all(axis=1)))
    steps_each = np.full(len(prior.scale), 0.5)  # however little the trials pin
    tuning = tuning._replace(schedule=tuning.schedule._replace(non_centred=steps_each))
    visited = []
    for state in (exact.at(-k) for k in range(1, runs + 1)):
        for _ in range(steps):
            likelihood = observe(state.alpha)
            state.loglik[:] = likelihood(state.alpha[None])[0]
            with posterior_of(likelihood, assumed) as posterior:
                visited.append(advance(rng, state, posterior, tuning, 4, 4)[0])

    chain = features(State(*map(np.concatenate, zip(*visited, strict=True))), blank)
    batches, direct = chain.reshape(runs, steps, -1).mean(axis=1), features(exact, blank)
    error = np.hypot(stats.sem(batches), stats.sem(direct))
    largest_z = np.abs((batches.mean(axis=0) - direct.mean(axis=0)) / error).max()
    assert largest_z > Z_LIMIT if fault else largest_z < Z_LIMIT


@pytest.mark.slow
def test_nuts_finds_the_same_posterior():
    mean = {"b": 0.3, "A": 0.4, "v1": 1.2, "v2": 0.3, "t0": -2}
    prior = Prior(mean=mean, sd=0.25, scale=0.2, df=5)
    design = pl.DataFrame({"subject": np.repeat([1, 2, 3, 4], 30), "condition": [1, 2] * 60})
    truth = pmwg.draw_truth(nuts.MODEL, design, prior=prior, seed=5)
    trials = pmwg.simulate(nuts.MODEL, design, truth["alpha"], seed=6)
    theirs = nuts.fit(trials, prior, seed=7, chains=4, iter_warmup=400, adapt_delta=0.9)
    assert pmwg.diagnose(theirs)["rhat"].max() < 1.01

    def largest_gap(prior):
        ours = pmwg.fit(nuts.MODEL, trials, prior=prior, ess=3000, checkpoint=False)
        gaps = nuts.agreement(nuts.group_statistics(ours), nuts.group_statistics(theirs))
        return gaps["z"].abs().max()

    assert largest_gap(prior) < Z_LIMIT < largest_gap(Prior(mean=mean, sd=0.25, scale=0.25, df=5))
