"""Formulas, groups and shared slopes: their names, their values, and what is refused."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from test_ddm import density as ddm_density
from test_lba import density as lba_density

from scripts import pmwg

ROW = np.arange(8 * 24)
DESIGN = pl.DataFrame(
    {
        "subject": ROW // 24,
        "group": np.where(ROW // 24 % 2, "young", "old"),
        "age": 20.0 + 7 * (ROW // 24) % 11,
        "cue": np.where(ROW % 2, "speed", "accuracy"),
        "level": ROW // 2 % 3,
        "stim": np.where(ROW // 6 % 2, "left", "right"),
        "x": np.random.default_rng(0).normal(size=len(ROW)),
    }
).filter((pl.col("subject") != 0) | (pl.col("cue") == "speed"))  # who so lacks a condition
PLAIN = {"fixed": {"z": 0.5, "sv": 0}}


@pytest.mark.parametrize(
    ("options", "own", "of_group"),
    [
        ({"vary": {"a": "group"}}, "a", "a_old a_young"),
        (
            {"vary": {"a": ["group", "cue"]}},
            "a_accuracy a_speed",
            "a_old_accuracy a_old_speed a_young_accuracy a_young_speed",
        ),
        ({"formula": {"a": "x + level"}}, "a a_x a_level", "a a_x a_level"),
        ({"formula": {"a": "C(Level)"}}, "a a_Level_1 a_Level_2", "a a_Level_1 a_Level_2"),
        (
            {"formula": {"a": "0 + group + center(age)"}},
            "a",
            "a_group_old a_group_young a_center(age)",
        ),
        (
            {"formula": {"a": "group * C(cue, contr.sum)"}},
            "a a_cue_accuracy",
            "a a_group_young a_cue_accuracy a_group_young:cue_accuracy",
        ),
        ({"formula": {"a": "group:x"}}, "a a_x", "a a_group_old:x a_group_young:x"),
    ],
    ids=str,
)
def test_what_is_constant_within_subjects_goes_into_the_groups_mean(options, own, of_group):
    likelihood = pmwg.DDM(**options, **PLAIN).bind(DESIGN)
    assert likelihood.parameters == [*own.split(), "v", "t0"]
    assert likelihood.coefficients == [*of_group.split(), "v", "t0"]


def test_a_races_formulas_may_name_the_accumulator():
    def drifts(formula):
        names = pmwg.LBA(formula={"v": formula}, stimulus="stim").bind(DESIGN).parameters
        return " ".join(names[2:-1])

    assert drifts("match * x") == "v v_match v_x v_match:x"
    assert drifts("0 + resp") == "v_resp_left v_resp_right"
    assert drifts("x") == "v_mismatch v_match v_mismatch:x v_match:x"


TERMS = [
    "group",
    "age",
    "cue",
    "x",
    "group:cue",
    "age:x",
    "group:x",
    "cue:x",
    "age:cue",
    "C(level)",
]


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.sets(st.sampled_from(TERMS), min_size=1, max_size=4), st.booleans())
def test_the_two_levels_multiply_out_to_the_whole_formula(terms, has_intercept):
    from formulaic import model_matrix

    formula = " + ".join([f"{has_intercept:d}", *sorted(terms)])
    whole = np.array(model_matrix(formula, DESIGN.to_pandas()))
    model = pmwg.Model({"m": "identity"}, print, formula={"m": formula})
    if np.linalg.matrix_rank(whole) < whole.shape[1]:
        with pytest.raises(pmwg.DataError, match="cannot be estimated"):
            model.bind(DESIGN)
        return
    design = model.bind(DESIGN).design
    mu = np.random.default_rng(1).normal(size=whole.shape[1])
    alpha = design.means.weights[..., design.means.adjustments :] @ mu
    np.testing.assert_allclose(design.values("m", alpha)[:, 0], whole @ mu, atol=1e-9)


def simulated(model):
    blank = model.bind(DESIGN)
    alpha = np.random.default_rng(1).normal(blank.guesses[0], 0.1)
    trials = pmwg.simulate(model, DESIGN, alpha, seed=2)
    rows = trials.rows(named=True)
    own = [dict(zip(blank.parameters, alpha[row["subject"]], strict=True)) for row in rows]
    return zip(rows, own, strict=True), model.bind(trials).pointwise(alpha)


def test_a_diffusion_regression_row_by_row():
    formula = {"a": "cue", "v": "x * level", "z": "x", "t0": "x"}
    model = pmwg.DDM(
        formula=formula, fixed={"v_level": 0.3}, links={"a": "identity"}, contaminant=0
    )
    rows, ours = simulated(model)
    expected = [
        ddm_density(
            row["rt"],
            row["resp"] == 2,
            p["a"] + p["a_cue_speed"] * (row["cue"] == "speed"),
            p["v"] + 0.3 * row["level"] + row["x"] * (p["v_x"] + p["v_x:level"] * row["level"]),
            expit(p["z"] + p["z_x"] * row["x"]),
            np.exp(p["sv"]),
            np.exp(p["t0"] + p["t0_x"] * row["x"]),
        )[0]
        for row, p in rows
    ]
    np.testing.assert_allclose(ours, np.log(expected), rtol=0, atol=1e-9)


def test_a_race_with_a_covariate_and_negative_drifts_row_by_row():
    options = {"links": {"v": "identity"}, "stimulus": "stim", "contaminant": 0}
    model = pmwg.LBA(formula={"v": "match * I(20 * x)", "sv": "match"}, fixed={"sv": 2}, **options)
    rows, ours = simulated(model)
    expected, drifts = [], []
    for row, p in rows:
        race, x = [], 20 * row["x"]
        for match in (row["stim"] == "left", row["stim"] == "right"):
            drifts.append(
                p["v"] + p["v_I(20 * x)"] * x + match * (p["v_match"] + p["v_match:I(20 * x)"] * x)
            )
            race.append(
                (np.exp(p["A"]), np.exp(p["b"]), drifts[-1], 2 * np.exp(match * p["sv_match"]))
            )
        expected.append(
            lba_density(row["rt"], int(row["resp"] == "right"), race, np.exp(p["t0"]))[0]
        )
    assert min(drifts) < -1
    np.testing.assert_allclose(ours, np.log(expected), rtol=0, atol=1e-9)


def test_a_link_cannot_take_a_parameter_out_of_its_bounds():
    model = pmwg.DDM(links={"a": "identity"}, **PLAIN)
    likelihood = model.bind(pmwg.simulate(model, DESIGN, [[1.5, 1, -1]] * 8))
    totals = likelihood([[[1.5, 1, -1]] * 7 + [[-1.5, 1, -1]]])
    assert np.isfinite(totals[0]).tolist() == [True] * 7 + [False]


def test_a_readers_model_gets_an_array_only_where_a_value_differs_by_trial():
    seen = []

    def log_density(p, trials):
        seen.append(p)
        return 0 * trials["rt"]

    links = {"m": "identity", "s": "log"}
    model = pmwg.Model(links, log_density, formula={"m": "x"}, vary={"s": "group"})
    model.bind(DESIGN.with_columns(rt=1.0, resp=1)).pointwise(np.tile([1.0, 2.0, 0.0], (8, 1)))
    assert seen[-1]["s"] == pytest.approx(1) and np.ndim(seen[-1]["s"]) == 0
    np.testing.assert_allclose(seen[-1]["m"], 1 + 2 * DESIGN.filter(subject=7)["x"])


def test_a_slopes_prior_does_not_depend_on_its_covariates_units():
    model, prior = pmwg.DDM(formula={"t0": "x"}, **PLAIN), pmwg.Prior(mean={"t0": -1})
    one, thousand = (
        prior.bind(model.bind(DESIGN.with_columns(pl.col("x") * k))) for k in (1, 1000)
    )
    assert one.mean.tolist() == thousand.mean.tolist() == [0, 0, -1, 0]
    np.testing.assert_allclose(one.sd / thousand.sd, [1, 1, 1, 1000])
    np.testing.assert_allclose(one.scale / thousand.scale, [1, 1, 1, 1000])
    assert pmwg.Prior(sd={"t0_x": 5}).bind(model.bind(DESIGN)).sd[-1] == 5


MORE = DESIGN.with_columns(
    site=pl.col("group").str.head(1),
    slip=pl.when(pl.row_index() == 5).then(pl.lit("young")).otherwise("group"),
    noisy=pl.col("age") + 1e-12 * pl.col("x"),
    person=pl.col("subject"),
    year=2000 + pl.col("age") / 10,
    both=pl.col("group") + pl.col("cue"),
    typo=pl.col("level").cast(str).replace("2", "?"),
    later=(pl.col("group") == "old") & (pl.col("cue") == "speed"),
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": {"a": "group + site"}}, "a_site_y, of the term 'site', .* from 'group'"),
        ({"formula": {"a": "group * later"}}, "'group:later', applies to no trial"),
        ({"formula": {"a": "x + I(2 * x + 1)"}}, "from the intercept and 'x'"),
        ({"vary": {"a": "person"}}, "8 subjects leave nothing over, after a0, a1"),
        ({"vary": {"a": "slip"}}, "subject 0 has both 'old' and, in trial 6, 'young'"),
        ({"formula": {"a": "noisy"}}, "nearly constant"),
        ({"vary": {"a": "both"}}, "as two columns"),
        ({"formula": {"a": "year"}}, "Centre it"),
        ({"formula": {"a": "typo"}}, r"'\?' among its numbers"),
        ({"formula": {"a": "C(x)"}}, "180 levels"),
        ({"formula": {"a": "log(x)"}}, r"log\(x\)"),
        ({"formula": {"a": "center(agee)"}}, "Did you mean 'age'"),
        ({"formula": {"a": "rt"}}, "rt"),
        ({"formula": {"a": "a ~ x"}}, "right-hand side"),
        ({"formula": {"a": "x + (1 | subject)"}}, "`shared`"),
        ({"formula": {"a": "x +* cue"}}, "cannot be read"),
        ({"formula": {"a": "I(__import__('os').getcwd())"}}, "may hold only"),
        ({"formula": {"a": "I(x.__class__)"}}, "may hold only"),
        ({"formula": {"a": "x"}, "vary": {"a": "cue"}}, "both vary and formula"),
        ({"formula": {"a": "group"}, "fixed": {"a": 1}}, "cannot be fixed"),
        ({"formula": {"a": "x"}, "shared": "a_y"}, "shared names 'a_y'"),
        ({"shared": ["a", "v", "z", "sv", "t0"]}, "At least one must vary"),
        ({"links": {"a": "probit"}}, "probit"),
    ],
    ids=str,
)
def test_a_design_that_cannot_be_fitted_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        pmwg.Prior().bind(pmwg.DDM(**options).bind(MORE))
