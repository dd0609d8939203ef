"""The built-in processes with a value for each trial, as a reader's model calls them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from scripts import pmwg

RESPONSES = ["left", "right"]
DESIGN = pl.DataFrame({"subject": 1, "x": np.random.default_rng(1).normal(size=150)})
MODELS = [pmwg.LBA(), pmwg.RDM(), pmwg.LNR(), pmwg.DDM(), pmwg.DDM(free=["sz", "st0"])]


@pytest.mark.parametrize("plain", MODELS, ids=["LBA", "RDM", "LNR", "DDM", "full DDM"])
def test_a_model_made_from_it_has_the_built_in_likelihood(plain):
    """With a covariate on t0, contaminants, a deadline and a window."""
    plain, limits = replace(plain, responses=RESPONSES), {"deadline": 0.8, "trimmed": (0.3, None)}
    built_in, process = replace(plain, formula={"t0": "x"}, **limits), plain.by_trial()
    blank = built_in.bind(DESIGN)
    alpha = np.random.default_rng(2).normal(blank.guesses[0] - 0.3, 0.1)
    trials = pmwg.simulate(built_in, DESIGN, alpha)
    assert 0 < trials["rt"].null_count() < len(trials)

    def values(_):
        found = {family: blank.design.values(family, alpha) for family in blank.design.codings}
        return {family: tuple(x.T) for family, x in found.items()}

    own = pmwg.Model(
        ["unused"],
        lambda p, trials: process.log_density(trials["rt"], trials["resp"], **values(p)),
        survival=lambda p, trials: process.survival(trials["rt"], **values(p)),
        **limits,
    )
    expected = built_in.bind(trials).pointwise(alpha)
    np.testing.assert_allclose(own.bind(trials).pointwise(np.zeros((1, 1))), expected, atol=1e-7)


def test_each_trial_is_simulated_from_its_own_values():
    ddm = pmwg.DDM(fixed={"z": 0.5, "sv": 0}, responses=RESPONSES, contaminant=0).by_trial()
    rt, resp = ddm.simulate(np.random.default_rng(1), a=2, v=[-40, 40] * 5, t0=np.arange(10))
    assert resp.tolist() == RESPONSES * 5 and rt.astype(int).tolist() == list(range(10))
    assert len(ddm.simulate(np.random.default_rng(1), a=2, v=1, t0=0.2)[0]) == 1


def test_impossible_values_have_no_density_and_cannot_be_simulated():
    rdm, values = pmwg.RDM().by_trial(), {"b": [1, 1, -1, 1], "A": 0.5, "t0": 0.2}
    found = rdm.log_density([0.5] * 4, [1] * 4, v=(2, [1, -1, 1, np.nan]), **values)
    assert np.isfinite(found[0]) and (found[1:] == -np.inf).all()
    assert np.isnan(rdm.survival([0.5] * 4, v=1, **values)).tolist() == [False, False, True, False]
    with pytest.raises(ValueError, match="take b outside"):
        rdm.simulate(np.random.default_rng(1), v=1, **values)


@pytest.mark.parametrize(
    ("resp", "changes", "message"),
    [
        ([0, 1], {}, r"one of the responses \[1, 2\]"),
        (["1", "2"], {}, "one of the responses"),
        ([1, 2], {"sz": 0.1}, "in its `free`"),
        ([1, 2], {"v": [1, 2, 3]}, "each of the 2 trials"),
        ([1, 2], {"v": (1, 2)}, "In a race"),
    ],
)
def test_a_mistake_is_named(resp, changes, message):
    values = {"a": 1, "v": 1, "z": 0.5, "sv": 0, "t0": 0.2} | changes
    with pytest.raises(ValueError, match=message):
        pmwg.DDM().by_trial().log_density([0.5, 0.6], resp, **values)


def test_an_option_that_it_would_ignore_is_refused():
    with pytest.raises(ValueError, match="not stimulus"):
        pmwg.DDM(stimulus="stim").by_trial()
