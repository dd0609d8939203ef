"""Effects in natural units are those that the likelihood itself gives the median subject."""

import numpy as np
import polars as pl
import pytest
import xarray as xr

from scripts import pmwg, response_times
from scripts.response_times.design_effects import find, tabulate

ROW = pl.int_range(pl.len())
DESIGN = pl.select(subject=pl.int_range(360) // 60).with_columns(
    group=(pl.col("subject") % 2).replace_strict([0, 1], ["old", "young"]),
    cue=ROW % 3,
    stim=(ROW // 3 % 2).replace_strict([0, 1], ["left", "right"]),
    theta=ROW // 6 % 5 + 1.0,  # with the quartiles 2 and 4
)


def drawn(model):
    """A stand-in for a fit, with random coefficients, and the values that each trial then has."""
    likelihood = model.bind(DESIGN)
    means = likelihood.design.means
    mu = np.random.default_rng(1).normal(0, 0.3, (1, 7, len(means.named)))
    posterior = xr.Dataset(
        {"theta_mu": (["chain", "draw", "coefficient"], mu)},
        {"coefficient": likelihood.coefficients},
    )
    fit = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"converged": 1}), "posterior": posterior})
    alphas = [means.weights[..., means.adjustments :] @ one for one in mu[0]]

    def value(family, **at):
        """By draw, for the first trial and accumulator that are as `at` says."""
        accumulator = at.pop("match", None), at.pop("resp", None)
        row = DESIGN.with_row_index().filter(**at or {"subject": 0}).row(0, named=True)
        is_right = (
            accumulator[1] == "right"
            or accumulator[0] == ["mismatch", "match"][row["stim"] == "right"]
        )
        return np.array(
            [likelihood.design.values(family, x)[row["index"], int(is_right)] for x in alphas]
        )

    return find(fit, model, likelihood), value


@pytest.mark.parametrize(
    ("model", "simple", "interactions"),
    [
        (pmwg.LBA(vary={"b": "cue", "v": "group"}, stimulus="stim"), 5, 0),
        (
            pmwg.LBA(vary={"b": "resp", "sv": "match"}, fixed={"sv_mismatch": 1}, stimulus="stim"),
            2,
            0,
        ),
        (pmwg.LBA(vary={"b": "cue"}, fixed={"b0": 1, "b1": 2}), 2, 0),
        (pmwg.LNR(formula={"m": "match * C(cue, contr.sum)"}, stimulus="stim"), 6, 0),
        (pmwg.DDM(vary={"a": ["cue", "group"]}), 9, 3),
        (pmwg.DDM(formula={"a": "log(theta) * group", "z": "stim"}), 5, 1),
        (pmwg.DDM(formula={"t0": "abs(theta - 3)"}), 2, 0),
    ],
)
def test_each_effect_is_the_likelihoods_own(model, simple, interactions):
    effects, value = drawn(model)

    def ends(effect, **more):
        labels = effect.change.baseline, effect.change.level
        return [
            value(effect.family, **effect.within, **more, **{effect.change.column: x})
            for x in labels
        ]

    for effect in effects:
        if other := effect.moderator:
            sides = (ends(effect, **{other.column: x}) for x in (other.baseline, other.level))
            expected = [after - before for before, after in sides]
        else:
            expected = ends(effect)
        np.testing.assert_allclose([effect.before, effect.after], expected, atol=1e-9)
    moderated = sum(effect.moderator is not None for effect in effects)
    assert (len(effects) - moderated, moderated) == (simple, interactions)


def test_an_effect_is_averaged_over_what_it_is_not_crossed_with():
    effects, value = drawn(pmwg.DDM(formula={"a": "group + stim + theta"}))
    (effect,) = (effect for effect in effects if effect.change.column == "group")
    both = [value("a", group="old", stim=stim, theta=3) for stim in ("left", "right")]
    np.testing.assert_allclose(effect.before, np.mean(both, axis=0))
    assert tabulate(effects, 0.9)["column", "baseline", "level"].rows() == [
        ("group", "old", "young"),
        ("stim", "left", "right"),
        ("theta", "2", "4"),
    ]


def test_a_fit_alone_gives_its_effects_and_its_pictures(small):
    assert response_times.effects(small).columns[-4:] == ["median", "low", "high", "p_positive"]
    check = response_times.check(small, draws=20)
    curves, trials = check.distributions.table, check.observed
    for row in curves.gather_every(17).rows(named=True):
        own = trials.filter(cell=row["cell"])
        ended = own.filter(pl.col("rt") <= row["rt"], outcome=row["outcome"])
        assert row["share"] == pytest.approx(len(ended) / len(own))
    totals = check.proportions.table.group_by("cell").agg(pl.sum("share"))
    assert totals["share"].to_numpy() == pytest.approx(1)
    for plot in (response_times.plot_distributions, response_times.plot_quantile_probability):
        assert any(axes.collections for axes in plot(check).draw().axes)
