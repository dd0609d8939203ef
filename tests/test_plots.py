"""The shared plots show the numbers that they are given."""

import numpy as np
import polars as pl
import pytest
import xarray as xr
from matplotlib.text import Text

from scripts import plots, posterior
from scripts.style import use_theme

pytestmark = pytest.mark.filterwarnings("error::plotnine.exceptions.PlotnineWarning")


def words(plot):
    use_theme()
    return [text.get_text() for text in plot.draw().findobj(Text)]


def test_a_half_eye_has_its_intervals_and_its_labels_as_typed():
    grid = np.linspace(0, 100, 101)
    draws = pl.DataFrame({"x": [*grid, *grid + 50], "who": ["$x$"] * 101 + ["<b>"] * 101})
    plot = plots.half_eye(draws, "x", "who")
    bars = pl.DataFrame(plot.layers[1].geom.data).select("low", "x", "high")
    np.testing.assert_allclose(bars, [[5, 50, 95], [20, 50, 80], [55, 100, 145], [70, 100, 130]])
    assert {"$x$", "<b>"} <= set(words(plot))


def test_truth_is_matched_by_label_and_misses_are_marked():
    noise = np.random.default_rng(1).normal(0, 0.1, (2, 200, 2))
    draws = xr.Dataset({"a": (["chain", "draw", "k"], noise + [1, 5])}, {"k": ["p", "q"]})
    truth = xr.Dataset({"a": ("k", [9, 1])}, {"k": ["q", "p"]})
    summary = posterior.with_truth(draws, truth)
    assert summary.select("variable", "truth").rows() == [("a[p]", 1), ("a[q]", 9)]
    plot = plots.recovery(summary, by="name")
    assert list(plot.data["verdict"]) == ["covers the truth", "misses it"]
    assert "misses it" in words(plot)
