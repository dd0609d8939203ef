"""One look for every figure and table."""

import polars as pl
from great_tables import GT
from plotnine import element_blank, theme, theme_light, theme_set

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, RED, SKY = PALETTE = [
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9",
]  # fmt: skip
GREY = "#595959"


def use_theme() -> None:
    """Give every later plot the compendium's theme."""
    theme_set(
        theme_light(base_size=11)
        + theme(figure_size=(7, 4), legend_position="top", panel_grid_minor=element_blank())
    )


def table(frame: pl.DataFrame, decimals: int = 2) -> GT:
    """A frame as a table in the compendium's style; chain great-tables' methods for more."""
    floats = [name for name, kind in frame.schema.items() if kind.is_float()]
    return GT(frame).fmt_number(floats, decimals=decimals)
