"""Long and non-Latin labels stay apart, and each character is drawn by a font that has it."""

import io
import sys
from itertools import combinations
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from plotnine import aes, facet_wrap, geom_point, ggplot, theme_minimal
from wcwidth import wcswidth

from scripts import plots
from scripts.lettering import wrapped
from scripts.style import use_theme

SCRIPTS = ["速さを優先する条件", "정확성", "सटीकता", "ความเร็ว", "سرعة", "ፍጥነት", "ʈʂʰɑː"]
LONG = [f"instruction: respond as {x} as you possibly can, block of trials" for x in "abc"]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text("ab _-速é\n", max_size=200), st.integers(8, 40), st.integers(1, 4))
def test_a_label_fits_its_room_and_keeps_all_that_fits(label, width, lines):
    found = wrapped(label, width, lines).split("\n")
    assert len(found) <= lines and max(map(wcswidth, found)) <= width
    if "…" not in "".join(found):
        assert "".join("".join(found).split()) == "".join(label.split())


def test_a_character_that_no_font_has_is_given_by_its_code():
    assert wrapped("a\U0010fff0", 20) == "a<U+10FFF0>"


def points(labels):
    use_theme()
    rows = pl.DataFrame({"label": labels, "x": 1})
    return ggplot(rows, aes("x", "x", colour="label")) + geom_point(), rows["label"]


@pytest.mark.skipif(not Path(sys.prefix, "fonts").exists(), reason="./run installs the fonts")
@pytest.mark.filterwarnings("error")
def test_every_script_has_its_glyphs(caplog):
    plot, labels = points(SCRIPTS)
    plot += [*plots.panels(labels, height=1), *plots.key(labels, "colour")]
    figure = plot.draw()
    for kind in ("png", "pdf"):
        figure.savefig(io.BytesIO(), format=kind)
    assert set(SCRIPTS) <= {text.get_text() for text in figure.findobj(Text)} and not caplog.text
    with pytest.raises(UserWarning, match="missing from font"):
        (plot + theme_minimal()).draw().savefig(io.BytesIO())


def overprinted(plot):
    (figure := plot.draw()).savefig(io.BytesIO())
    boxes = [x.get_window_extent() for x in set(figure.findobj(Text)) if "respond" in x.get_text()]
    is_cut_off = any(box.x0 < 0 or box.x1 > figure.bbox.x1 for box in boxes)
    return is_cut_off or any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_long_labels_do_not_overprint():
    plot, labels = points(LONG)
    assert not overprinted(
        plot + plots.panels(labels, height=2, above=1) + plots.key(labels, "colour")
    )
    assert overprinted(plot + facet_wrap("label"))
