"""One look for every figure and table, in which a reader's labels stay plain text."""

from typing import Any

import matplotlib as mpl
import polars as pl
from great_tables import GT
from mizani.palettes import cmap_d_pal
from plotnine import (
    element_blank,
    element_line,
    element_text,
    scale_color_hue,
    theme,
    theme_minimal,
    theme_set,
)

from scripts import lettering
from scripts.prose import Prose, text  # noqa: F401 (pages take them from here too)

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, RED, SKY = PALETTE = [
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9",
]  # fmt: skip
GREY = "#595959"
LIGHT_GREY = "#DDE1E5"
INK = "#1F2429"


def colours(n: int) -> list[str]:
    """The palette's first `n` colours, or steps of viridis if it has too few."""
    return PALETTE[:n] if n <= len(PALETTE) else list(cmap_d_pal("viridis")(n))


# plotnine finds its default scales by class name, so defining these four replaces them.
class scale_color_discrete(scale_color_hue):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.palette = colours  # type: ignore[method-assign]


class scale_fill_discrete(scale_color_discrete):
    _aesthetics = ["fill"]  # type: ignore[list-item]


class scale_color_ordinal(scale_color_discrete):
    pass


class scale_fill_ordinal(scale_fill_discrete):
    pass


class _Theme(theme_minimal):
    def apply(self) -> None:
        """The last step in drawing a plot."""
        super().apply()
        lettering.add_fonts(self.figure)


def use_theme() -> None:
    """Give every later plot the compendium's theme. Write symbols in Unicode: `$` is literal."""
    mpl.rcParams["text.parse_math"] = False
    theme_set(
        _Theme(base_size=12, base_family=lettering.FAMILY)
        + theme(
            figure_size=(7, 4),
            text=element_text(color=INK),
            axis_text=element_text(color=GREY, size=10),
            axis_title=element_text(size=11),
            strip_text=element_text(size=10.5, weight="bold"),
            legend_title=element_text(size=10.5),
            legend_text=element_text(size=10.5),
            legend_position="top",
            panel_grid_major=element_line(color=LIGHT_GREY, size=0.5),
            panel_grid_minor=element_blank(),
            panel_spacing=0.025,
        )
    )


class _Table(GT):
    def _repr_html_(self) -> str:
        """The bare table, with no style sheet or random id: the site styles every table alike."""
        html = self.as_raw_html()
        return html[html.index("<table") : html.rindex("</div>")]


def table(frame: pl.DataFrame, decimals: int = 2, **layout: str) -> GT:
    """A frame as a table in the compendium's style; chain great-tables' methods for more.

    `layout` goes to `GT`, as in `groupname_col="language"`.
    """
    floats = [name for name, kind in frame.schema.items() if kind.is_float()]
    return (
        _Table(frame, **layout)  # type: ignore[arg-type]
        .fmt_number(floats, decimals=decimals)
        .sub_missing(missing_text="–")
        .cols_align("left", [name for name, kind in frame.schema.items() if not kind.is_numeric()])
    )
