"""A third process, written outside the package, is a race like ours and nothing else."""

import math
import pickle

import numpy as np
import polars as pl
import pytest

from scripts import helpers, paths, pmwg
from scripts.pmwg._numerics.compilation import inlined
from scripts.pmwg.models import lba
from scripts.pmwg.models.process import NON_DECISION_TIME, Parameter
from scripts.pmwg.models.race import Race

PER_SECOND = 1.0


@inlined
def prepare(values):
    return values[0] * PER_SECOND


@inlined
def survival(t, rate):
    return math.exp(-rate * t)


@inlined
def pdf(t, rate):
    return rate * survival(t, rate)


def arrival_times(rng, rate):
    return rng.exponential(1 / rate)


class Exponential(Race):
    PARAMETERS = {"rate": Parameter("Rate", follows_response=True), "t0": NON_DECISION_TIME}
    prepare, pdf, survival, arrival_times = prepare, pdf, survival, arrival_times

    def guess(self, decision_time):
        return {"rate": -np.log(decision_time)}


MODEL = Exponential(responses=[1, 2, 3], fixed={"t0": 0.2}, contaminant=0, trimmed=False)
RATES = np.array([1.0, 2.0, 4.0])
TRIALS = pmwg.simulate(MODEL, pl.DataFrame({"subject": [1, 2, 3] * 2000}), np.log([RATES] * 3))


def known_log_density(per_second):
    rates = per_second * RATES
    return np.log(rates[TRIALS["resp"] - 1]) - rates.sum() * (TRIALS["rt"].to_numpy() - 0.2)


def test_it_has_the_known_density_and_is_recovered():
    ours = MODEL.bind(TRIALS).pointwise(np.log([RATES] * 3))
    np.testing.assert_allclose(ours, known_log_density(1), rtol=1e-10)

    alpha = pmwg.fit(MODEL, TRIALS, checkpoint=False).posterior["alpha"]
    mean, sd = alpha.mean(["chain", "draw"]), alpha.std(["chain", "draw"])
    true, wrong = (abs((mean - np.log(factor * RATES)) / sd).max() for factor in (1, 1.2))
    assert true < 4 < wrong


def test_the_cache_compiles_it_again_when_a_value_in_it_changes(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "CACHE", tmp_path)

    def pointwise(model):
        return model.bind(TRIALS).pointwise(np.log([RATES] * 3))

    for per_second in (0.5, 1.0):
        monkeypatch.setitem(globals(), "PER_SECOND", per_second)
        found = helpers.cached("race", pointwise, MODEL)
        np.testing.assert_allclose(found, known_log_density(per_second), rtol=1e-10)


def test_a_likelihood_travels_in_read_only_memory():
    likelihood, buffers = pmwg.LBA().bind(TRIALS), []
    packed = pickle.dumps(likelihood, 5, buffer_callback=buffers.append)
    travelled = pickle.loads(packed, buffers=[bytes(buffer) for buffer in buffers])
    assert (travelled(likelihood.guesses) == likelihood(likelihood.guesses)).all()


@pytest.mark.parametrize("vary", [{}, {"b": "resp"}], ids=["mirrored", "biased"])
def test_trials_share_a_cell_only_if_their_accumulators_are_alike(vary):
    rng, model = np.random.default_rng(1), pmwg.LBA(vary=vary, stimulus="stim")
    stim, resp = np.indices((3, 3)).reshape(2, -1).repeat(2, axis=1)
    trials = pl.DataFrame({"stim": stim, "resp": resp, "rt": rng.uniform(0.5, 1, len(stim))})
    together = model.bind(trials.with_columns(subject=1))
    alpha = rng.normal(-1, 0.3, (1, len(together.parameters)))
    p = dict(zip(together.parameters, np.exp(alpha[0]), strict=True))

    def accumulator(k, stim):
        v = p["v_match" if k == stim else "v_mismatch"]
        return lba.prepare(np.array([p[f"b{k}" if vary else "b"], p["A"], v, 1.0]))

    def density(stim, resp, rt):
        t = rt - p["t0"]
        losers = [lba.survival(t, accumulator(k, stim)) for k in range(3) if k != resp]
        stray = model.contaminant / (1 + rt) ** 2 / 3
        return (1 - model.contaminant) * lba.pdf(t, accumulator(resp, stim)) * np.prod(
            losers
        ) + stray

    assert together.pointwise(alpha) == pytest.approx(np.log([density(*x) for x in trials.rows()]))
    assert len(together.cells.response) == (9 if vary else 2)
