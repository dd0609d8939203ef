"""A quadrature of a cell's trials sums what it should, and stands for the trials' likelihood."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts import pmwg
from scripts.pmwg.models.compiled.quadrature import SHORTEST, counted, gauss_rules
from scripts.pmwg.sampler.state import State
from scripts.pmwg.sampler.surrogates.rough import MOST_MISFIT, roughened

MILLISECONDS = st.lists(st.integers(0, 5000), min_size=1, max_size=60).map(sorted)
DESIGN = pl.DataFrame({"subject": np.repeat([1, 2, 3], 400), "stim": [1, 2] * 600})
LBA = {"responses": [1, 2], "stimulus": "stim"}
MODELS = {
    "LBA": pmwg.LBA(**LBA),
    "DDM": pmwg.DDM(**LBA),
    "no contaminants": pmwg.DDM(**LBA, contaminant=0),
    "deadline and window": pmwg.LBA(**LBA, deadline=1.2, trimmed=(0.3, None)),
    "coarse clock": pmwg.LBA(**LBA, resolution=0.02),
}


@given(st.lists(st.tuples(MILLISECONDS, st.integers(2, 16)), min_size=1, max_size=4))
def test_a_rule_sums_polynomials_and_stays_among_its_cells_times(cells):
    times, nodes = zip(*cells, strict=True)
    cell, rt = np.arange(len(cells)).repeat([*map(len, times)]), np.concat(times) / 1000
    rules = gauss_rules(counted(cell, rt), np.array(nodes))
    for k, count in enumerate(nodes):
        rule, own = rules.where(rules.cell == k), rt[cell == k]
        assert len(rule.rt) == min(count, len(set(own))) and rule.rt[0] == own[0]
        assert (np.diff(np.r_[own[0], rule.rt, own[-1]]) > -1e-9).all()
        x, at_nodes = (np.arcsinh(t / SHORTEST) / 10 for t in (own, rule.rt))
        for power in range(2 * count - 2):
            assert rule.weight @ at_nodes**power == pytest.approx((x**power).sum(), abs=1e-9)


def near_the_truth(model, design=DESIGN):
    """A simulated study's likelihood, and points about as far apart as posterior draws."""
    rng, blank = np.random.default_rng(1), model.bind(design)
    truth = np.array([[-1.5 if name == "t0" else 0.1 for name in blank.parameters]] * 3)
    rt, resp = blank.simulate(rng, truth)
    likelihood = model.bind(design.with_columns(rt=pl.Series(rt).fill_nan(None), resp=resp))
    return likelihood, truth + 0.03 * rng.standard_normal((50, *truth.shape))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_error_vanishes_as_nodes_are_added(model):
    likelihood, alpha = near_the_truth(model)
    errors = likelihood.by_quadrature(np.array([2, 32, 400]))(alpha) - likelihood(alpha)
    few, many, every = np.abs(errors).max(axis=0)
    assert few > 0.1 > many and every < 1e-8


def as_draws(likelihood, alpha):
    return State(alpha, alpha, alpha, alpha, likelihood(alpha))


def test_a_subject_whose_t0_crosses_their_trials_gets_more_nodes():
    likelihood, alpha = near_the_truth(MODELS["LBA"])
    alpha[:, 0, -1] += np.linspace(0, 1.2, len(alpha))
    rough = roughened(likelihood, as_draws(likelihood, alpha))
    assert (rough(alpha) - likelihood(alpha)).var(axis=0).sum() < MOST_MISFIT
    assert rough.cost[0] > 1.5 * rough.cost[1:].max()
    assert rough.cost[1:].max() < likelihood.cost[1:].min() / 3


def test_trials_with_a_covariate_are_left_as_they_are():
    design = DESIGN.with_columns(x=np.linspace(-1, 1, len(DESIGN)))
    likelihood, alpha = near_the_truth(pmwg.DDM(**LBA, formula={"v": "x"}), design)
    assert roughened(likelihood, as_draws(likelihood, alpha)) is likelihood
