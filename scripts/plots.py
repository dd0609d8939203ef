"""Plots that several pages draw: half-eyes, traces, recovery, predicted quantiles, and power."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from arviz_stats import kde
from matplotlib.ticker import MaxNLocator
from plotnine import (
    aes,
    coord_cartesian,
    element_text,
    facet_wrap,
    geom_abline,
    geom_line,
    geom_linerange,
    geom_point,
    geom_ribbon,
    geom_segment,
    geom_text,
    ggplot,
    guide_legend,
    guides,
    labs,
    scale_colour_manual,
    scale_shape_manual,
    scale_size_identity,
    scale_x_continuous,
    scale_x_log10,
    scale_y_continuous,
    scale_y_log10,
    theme,
)
from wcwidth import wcswidth

from scripts.lettering import wrapped
from scripts.pmwg.diagnostics import elements, slowness
from scripts.style import BLUE, GREY, RED, SKY, scale_color_discrete, scale_fill_discrete

COVERED = pl.col("truth").is_between("q5", "q95")
LETTERS = 66  # that fit across a figure
LINE = 0.18  # inches
TALLEST = 24
MOST_TRACES, TRACED_DRAWS = 18, 250


def long(draws: xr.DataArray) -> pl.DataFrame:
    """A named array as a frame: a column for each coordinate, and one for the values."""
    return pl.from_pandas(draws.to_dataframe().reset_index())


def few_ticks(most: int) -> Callable[[tuple[float, float]], list[float]]:
    """Axis breaks that fit a narrow panel."""
    return lambda limits: list(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(*limits))


def panels(
    labels: pl.Series, height: float, columns: int = 3, above: float = 0, scales: Any = "fixed"
) -> list[Any]:
    """A panel for each label of this column, so many inches high, and a figure that holds them.

    A long label takes several lines. `above` is the room for a key.
    """
    distinct = labels.unique()
    columns = min(columns, len(distinct))

    def heading(label: object) -> str:
        return wrapped(label, LETTERS // columns)

    lines = max(heading(label).count("\n") for label in distinct)
    total = 0.8 + above + (height + LINE * lines) * math.ceil(len(distinct) / columns)
    return [
        facet_wrap(labels.name, ncol=columns, scales=scales, labeller=heading),  # type: ignore[arg-type]
        theme(figure_size=(7, min(total, TALLEST)), panel_spacing_x=0.035),
    ]


def key(labels: pl.Series, *aesthetics: str) -> list[Any]:
    """A legend of these labels in as many columns as fit, for "colour", "fill" or "shape"."""
    shapes = partial(scale_shape_manual, list("o^sDv<>pXh"))
    scales: dict[str, Any] = {
        "colour": scale_color_discrete,
        "fill": scale_fill_discrete,
        "shape": shapes,
    }
    legends = {name: guide_legend(ncol=_key_columns(labels), byrow=True) for name in aesthetics}
    return [
        *(scales[name](labels=lambda breaks: list(map(_in_key, breaks))) for name in aesthetics),
        guides(**legends),
        labs(**dict.fromkeys(aesthetics, "")),
        theme(legend_text=element_text(ma="left")),
    ]


def key_height(labels: pl.Series) -> float:
    """In inches."""
    lines = 1 + max(_in_key(label).count("\n") for label in labels.unique())
    return (0.08 + LINE * lines) * math.ceil(labels.n_unique() / _key_columns(labels))


def _in_key(label: object) -> str:
    return wrapped(label, LETTERS, lines=2)


def _key_columns(labels: pl.Series) -> int:
    widest = max(wcswidth(line) for x in labels.unique() for line in _in_key(x).split("\n"))
    return max(min(LETTERS // (widest + 5), labels.n_unique()), 1)


def traces(*variables: xr.DataArray) -> ggplot:
    """Each chain's path through these variables of a posterior, as in `fit.posterior["theta_mu"]`.

    Of more than 18 quantities it shows those that move most slowly.
    """
    labels, blocks = zip(*map(elements, variables), strict=True)
    names, values = np.concat(labels), np.concat(blocks)
    shown = np.sort(np.argsort(-slowness(values), kind="stable")[:MOST_TRACES])
    step = math.ceil(values.shape[2] / TRACED_DRAWS)
    coords = {
        "quantity": names[shown],
        "chain": [str(chain + 1) for chain in range(values.shape[1])],
        "draw": np.arange(1, values.shape[2] + 1, step),
    }
    rows = long(xr.DataArray(values[shown, :, ::step], coords, name="value"))
    rows = rows.cast({"quantity": pl.Enum(names[shown].tolist())})
    columns = 3 if max(map(wcswidth, names[shown])) <= LETTERS // 3 else 2
    return (
        ggplot(rows, aes("draw", "value", colour="chain"))
        + geom_line(size=0.25, alpha=0.8)
        + panels(rows["quantity"], height=1.15, columns=columns, above=0.4, scales="free_y")
        + scale_x_continuous(breaks=few_ticks(3))
        + scale_y_continuous(breaks=few_ticks(3))
        + guides(colour=guide_legend(override_aes={"size": 1.5}))
        + labs(x="Draw", y="", colour="Chain")
    )


def half_eye(
    draws: pl.DataFrame,
    x: str,
    y: str,
    fill: str | None = None,
    widths: Sequence[float] = (0.6, 0.9),
) -> ggplot:
    """The density of `x` for each label in `y`, over its median and central intervals.

    Labels run down the page in the order in which they first appear.
    """
    groups = draws.partition_by(y, maintain_order=True)
    slabs, bars = [], []
    for place, group in enumerate(groups):
        values = group[x].to_numpy()
        grid, density, _ = kde(values, bw="silverman", bw_fct=1.5)
        shade = pl.lit(group[fill][0] if fill else None)
        slab = pl.DataFrame(
            {"x": grid, "base": -place, "top": 0.8 * density / density.max() - place}
        )
        slabs.append(slab.with_columns(shade=shade))
        for rank, width in enumerate(sorted(widths, reverse=True)):
            low, median, high = np.quantile(values, [0.5 - width / 2, 0.5, 0.5 + width / 2])
            bars.append({"base": -place, "low": low, "x": median, "high": high, "size": 0.6 + rank})
    outline = aes(ymin="base", ymax="top", group="base")
    return (
        ggplot(pl.concat(slabs), aes("x", "base"))
        + (
            geom_ribbon(outline, fill=SKY, alpha=0.8)
            if fill is None
            else geom_ribbon(aes(**outline, fill="shade"), alpha=0.8)
        )
        + geom_segment(aes("low", xend="high", yend="base", size="size"), pl.DataFrame(bars))
        + geom_point(data=pl.DataFrame(bars), size=2.5, fill="white", stroke=0.8)
        + scale_size_identity()
        + scale_y_continuous(
            breaks=[-place for place in range(len(groups))],
            labels=[_beside_axis(group[y][0]) for group in groups],
        )
        + labs(x=x, y="", fill=fill or "")
    )


def _beside_axis(label: object) -> str:
    return "\n".join(wrapped(line, LETTERS // 2, lines=2) for line in str(label).split("\n"))


def recovery(summary: pl.DataFrame, by: str | None = None, ncol: int | None = None) -> ggplot:
    """Posterior means and 90% intervals against the truth, in a panel for each value of `by`.

    `summary` has the columns truth, mean, q5 and q95, as from `posterior.with_truth`.
    Panels keep its order.
    """
    verdicts = ["covers the truth", "misses it"]
    points = summary.with_columns(
        verdict=pl.when(COVERED).then(pl.lit(verdicts[0])).otherwise(pl.lit(verdicts[1]))
    )
    if by:
        order = pl.Enum(summary[by].cast(pl.String).unique(maintain_order=True))
        points = points.with_columns(pl.col(by).cast(pl.String).cast(order))
    plot = (
        ggplot(points, aes("truth", "mean", ymin="q5", ymax="q95", colour="verdict"))
        + geom_abline(colour=GREY, linetype="dashed")
        + geom_linerange(alpha=0.6)
        + geom_point(aes(shape="verdict"), size=1.6)
        + scale_x_continuous(breaks=few_ticks(4 if by else 6))
        + scale_colour_manual(dict(zip(verdicts, (BLUE, RED), strict=True)))
        + labs(x="True value", y="Posterior mean", colour="90% interval", shape="90% interval")
    )
    return plot + facet_wrap(by, ncol=ncol, scales="free") if by else plot


def quantile_check(check: pl.DataFrame) -> ggplot:
    """`vowels.predictive_check`, `in_words`: observed quantiles over the predicted bands."""
    room = key_height(check["voicing"])
    return (
        ggplot(check, aes("percent", "ms", colour="voicing", fill="voicing", shape="voicing"))
        + geom_ribbon(aes(ymin="low", ymax="high"), colour="none", alpha=0.3)
        + geom_point(size=2)
        + panels(check["context"], height=2.1, columns=2, above=room, scales="free_y")
        + key(check["voicing"], "colour", "fill", "shape")
        + scale_x_continuous(breaks=check["percent"].unique().sort().to_list())
        + labs(x="Quantile (%)", y="Vowel duration (ms)")
    )


def frontier(curves: pl.DataFrame) -> ggplot:
    """The fewest `pairs` that give each `power` with so many `speakers`, shaded above."""
    curves = curves.with_columns(label=pl.format("{}% power", (100 * pl.col("power")).cast(int)))
    labels = curves.filter(pl.col("speakers") <= 130).sort("speakers").group_by("label").last()
    ticks = [5, 10, 20, 50, 100, 200]
    return (
        ggplot(curves, aes("speakers", "pairs"))
        + geom_ribbon(aes(ymin="pairs", ymax=400, group="label"), fill=BLUE, alpha=0.13)
        + geom_line(aes(group="label"), colour=BLUE, size=0.9)
        + geom_text(
            aes(x=190, y="1.05 * pairs", label="label"),
            labels.sort("power"),
            ha="right",
            va="bottom",
            size=10,
        )
        + scale_x_log10(breaks=ticks)
        + scale_y_log10(breaks=ticks)
        + coord_cartesian(xlim=(5, 200), ylim=(4.5, 250), expand=False)
        + labs(x="Speakers of each language", y="Minimal pairs in each language")
        + theme(figure_size=(7, 4.6))
    )
