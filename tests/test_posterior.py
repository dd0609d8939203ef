"""Tidy frames from draws: labels travel as columns, whatever they hold."""

import numpy as np
import polars as pl
import pytest
import xarray as xr

from scripts import posterior


def test_truth_is_matched_by_label_and_labels_come_as_typed():
    labels = {"who": ["a,b]", "[c"], "mean": [3, 1]}
    values = np.arange(4.0).reshape(2, 2)
    noise = np.random.default_rng(1).normal(0, 1e-3, (2, 50, 2, 2))
    draws = xr.Dataset({"x": (["chain", "draw", *labels], values + noise)}, labels)
    draws["y"] = ("chain", "draw"), 9 + noise[..., 0, 0]
    backwards = xr.DataArray(values, labels).T[::-1, ::-1]
    found = posterior.with_truth(draws, xr.Dataset({"y": 9, "x": backwards}))
    assert found.select("name", "who", "mean_label", "truth").rows() == [
        ("y", None, None, 9),
        *[("x", "a,b]", 3, 0), ("x", "a,b]", 1, 1), ("x", "[c", 3, 2), ("x", "[c", 1, 3)],
    ]
    assert found["mean"].to_list() == pytest.approx(found["truth"].to_list(), abs=1e-3)


def test_observed_values_get_the_band_of_their_own_replicas():
    replicated = pl.DataFrame({"cell": ["a"] * 101 + ["b"] * 101, "x": [*range(101), *range(101)]})
    replicated = replicated.with_columns(x=pl.when(cell="b").then(2 * pl.col("x")).otherwise("x"))
    found = posterior.beside(pl.DataFrame({"cell": ["b", "a"], "x": [7, 8]}), replicated, "x")
    assert found.rows() == [("b", 7, 10, 100, 190), ("a", 8, 5, 50, 95)]


def test_a_check_seldom_fails_a_true_model_with_correlated_statistics_and_fails_a_false_one():
    rng, studies = np.random.default_rng(1), 200

    def has_failed(shift):
        values = rng.normal(size=(101, 1)) + 0.5 * rng.normal(size=(101, 20))
        rows = pl.DataFrame({"x": values.ravel()}).with_columns(
            replica=pl.row_index() // 20, statistic=pl.row_index() % 20
        )
        observed = rows.filter(replica=0).select("statistic", pl.col("x") + shift)
        return posterior.Bands(observed, rows.filter(pl.col("replica") > 0), "x").has_failed

    level = 6 / 101  # of a test against the most extreme five replicas in a hundred
    most = level + 3 * np.sqrt(level * (1 - level) / studies)
    assert np.mean([has_failed(0) for _ in range(studies)]) < most
    assert np.mean([has_failed(4) for _ in range(20)]) > 0.8
