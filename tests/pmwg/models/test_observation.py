"""Deadlines, windows, clocks and go/no-go: each likelihood against integrals and its simulator."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

from scripts import pmwg

ROWS = 60_000
DESIGN = pl.DataFrame(
    {
        "subject": np.repeat([1, 2], ROWS // 2),
        "stim": ["go", "nogo"] * (ROWS // 2),
        "x": np.random.default_rng(0).normal(size=ROWS),
        "end": np.tile([0.7, 0.7, 1.1, None], ROWS // 4).tolist(),
    }
)
VALUES = {"b": -0.2, "A": -0.4, "v_match": 1.0, "v_mismatch": 0.2, "t0": -1.6}
VALUES |= {"a": 0.4, "v": 1.0, "z": 0.2, "sv": -0.3, "t0_x": 0.1, "a_x": 0.1, "b_x": 0.1}
RECORDINGS = [
    {"deadline": 0.8},
    {"deadline": "end"},
    {"trimmed": (0.4, 0.9)},
    {"trimmed": (None, "end")},
    {"trimmed": (0.4, "end"), "deadline": 1.0},
    {"resolution": 0.1},
    {"resolution": 0.1, "trimmed": (0.4, None), "deadline": 1.02},
    {"withheld": "nogo", "deadline": 0.9},
    {"withheld": "nogo", "deadline": 1.2, "trimmed": (0.4, 1.0)},
]
Z_LIMIT = 4.2  # about one false alarm in 200 runs of all these tests


def effects(likelihood):
    return np.array([[VALUES[name] for name in likelihood.parameters]] * len(likelihood.subjects))


def largest_mean_score(likelihood):
    """In standard errors. It is near zero only where simulator and likelihood agree."""
    alpha = effects(likelihood)
    steps = 1e-5 * np.eye(alpha.shape[1])
    scores = [likelihood.pointwise(alpha + h) - likelihood.pointwise(alpha - h) for h in steps]
    return np.abs(np.mean(scores, axis=1) / stats.sem(scores, axis=1)).max()


@pytest.mark.parametrize("recording", RECORDINGS, ids=str)
@pytest.mark.parametrize(
    "model",
    [
        pmwg.LBA(),
        pmwg.DDM(),
        pytest.param(pmwg.LBA(formula={"b": "x", "t0": "x"}), marks=pytest.mark.slow),
        pytest.param(pmwg.DDM(formula={"a": "x", "t0": "x"}), marks=pytest.mark.slow),
    ],
    ids=["LBA", "DDM", "LBA by trial", "DDM by trial"],
)
def test_recorded_trials_have_zero_mean_score(model, recording):
    naive = replace(model, stimulus="stim", contaminant=0.1, responses=["nogo", "go"])
    model = replace(naive, **recording)
    trials = pmwg.simulate(model, DESIGN, effects(model.bind(DESIGN)), seed=1)
    assert largest_mean_score(model.bind(trials)) < Z_LIMIT
    assert largest_mean_score(naive.bind(trials.drop_nulls("resp"))) > Z_LIMIT


def chance(model, resp, low, high):
    """Of a response between two times, by adaptive quadrature of the plain density."""
    plain = type(model)(stimulus="stim", responses=model.responses, contaminant=model.contaminant)
    rt = np.geomspace(max(low, 1e-7), min(high, 1e7), 20_001)
    likelihood = plain.bind(pl.DataFrame({"rt": rt}).with_columns(subject=1, stim=1, resp=resp))
    density = np.exp(likelihood.pointwise(effects(likelihood)))
    return integrate.simpson(np.where(density > 1.01e-10, density, 0) * rt, x=np.log(rt))


@pytest.mark.parametrize("kind", [pmwg.LBA, pmwg.DDM])
def test_each_likelihood_is_an_integral_of_the_density(kind):
    model = kind(stimulus="stim", responses=[1, 2], contaminant=0.05)
    trials = pl.DataFrame({"subject": 1, "stim": 1, "rt": [0.3, 0.6, None], "resp": [2, 2, None]})

    def likelihoods(rows, **options):
        likelihood = replace(model, **options).bind(trials[:rows])
        return np.exp(likelihood.pointwise(effects(likelihood)))

    def either(low, high):
        return chance(model, 1, low, high) + chance(model, 2, low, high)

    close = {"rel": 1e-5}
    assert likelihoods(3, deadline=1)[2] == pytest.approx(1 - either(0, 1), **close)
    no_go = likelihoods(3, deadline=1, withheld=1)[2]
    assert no_go == pytest.approx(1 - chance(model, 2, 0, 1), **close)
    conditioned = likelihoods(2) / either(0.28, 0.9)
    assert likelihoods(2, trimmed=(0.28, 0.9)) == pytest.approx(conditioned, **close)
    steps = np.array([chance(model, 2, rt - 0.05, rt + 0.05) for rt in (0.3, 0.6)])
    readable = 1 - either(0, 0.05)  # a time that rounds to zero is no time
    assert 0.1 * likelihoods(2, resolution=0.1) == pytest.approx(steps / readable, rel=1e-4)


@pytest.mark.parametrize("contaminant", [0, 0.01])
@pytest.mark.parametrize("kind", [pmwg.LBA, pmwg.DDM])
@pytest.mark.parametrize("recording", RECORDINGS[2::2], ids=str)
def test_wild_parameters_never_gain_from_a_small_denominator(kind, recording, contaminant):
    model, design = kind(stimulus="stim", contaminant=contaminant, **recording), DESIGN[:200]
    alpha = effects(model.bind(design))
    likelihood = model.bind(pmwg.simulate(model, design, alpha))
    rng, shape = np.random.default_rng(3), (20_000, *alpha.shape)
    wild = likelihood(rng.standard_normal(shape) * 10 ** rng.uniform(0, 3, shape))
    assert not np.isnan(wild).any() and (wild < likelihood(alpha[None]) + 15).all()


def test_a_missed_trial_counts_the_same_however_it_was_recorded():
    model = pmwg.DDM(deadline=1.5)
    rt, resp = [0.5, 0.7, None, 1.5, 1.51, 999.0], ["a", "b", None, "a", "late", None]
    likelihood = model.bind(pl.DataFrame({"subject": 1, "rt": rt, "resp": resp}))
    assert len(set(likelihood.pointwise(effects(likelihood))[2:])) == 1


def test_a_clock_may_tick_between_whole_steps():
    model = pmwg.DDM(resolution=0.1, contaminant=0)
    alpha = effects(model.bind(DESIGN[:500]))
    trials = pmwg.simulate(model, DESIGN[:500], alpha)
    later, delayed = trials.with_columns(pl.col("rt") + 0.05), alpha.copy()
    delayed[:, -1] = np.log(np.exp(alpha[:, -1]) + 0.05)
    np.testing.assert_allclose(model.bind(later)(delayed[None]), model.bind(trials)(alpha[None]))


def exponential(**options):
    return pmwg.Model(
        {"v": "log"},
        lambda p, trials: np.log(p["v"]) - p["v"] * trials["rt"],
        lambda rng, p, trials: (rng.exponential(1 / p["v"], len(trials["x"])), trials["stim"]),
        survival=lambda p, trials: np.exp(-p["v"] * trials["rt"]),
        **options,
    )


@pytest.mark.parametrize("recording", [*RECORDINGS[:5], RECORDINGS[6]], ids=str)
def test_a_readers_own_model_is_recorded_in_the_same_ways(recording):
    trials = pmwg.simulate(model := exponential(**recording), DESIGN[:4000], [[1.0]], seed=1)
    assert largest_mean_score(model.bind(trials)) < Z_LIMIT
    assert largest_mean_score(exponential().bind(trials.drop_nulls("resp"))) > Z_LIMIT


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deadline": 0}, "positive number of seconds"),
        ({"deadline": True}, "positive number of seconds"),
        ({"deadline": 1500}, "seem to be in ms"),
        ({"deadline": "stim"}, "cannot be a limit"),
        ({"deadline": "ending"}, "no column 'ending'"),
        ({}, "Trial 3 has no response, and no deadline"),
        ({"deadline": 2, "trimmed": 0.2}, r"\(earliest, latest\)"),
        ({"deadline": 2, "trimmed": (0.9, 0.2)}, "begin before it ends"),
        ({"deadline": 2, "trimmed": (0.6, None)}, "Trial 1, at 0.5 s, is one of 1 outside"),
        ({"resolution": 100}, "in seconds"),
        ({"withheld": "b"}, "`deadline` too"),
    ],
)
def test_a_mistaken_limit_is_named(options, message):
    trials = pl.DataFrame({"subject": 1, "stim": "a", "rt": [0.5, 0.7, None]})
    with pytest.raises(ValueError, match=message):
        pmwg.DDM(**options).bind(trials.with_columns(resp=pl.Series(["a", "b", None])))


def test_a_window_that_the_process_never_reaches_is_refused():
    model = pmwg.DDM(trimmed=(None, 0.1), contaminant=0)
    with pytest.raises(ValueError, match="hardly ever"):
        pmwg.simulate(model, DESIGN[:3], effects(model.bind(DESIGN[:3])))
