"""What the parameters say about vowels: durations, and the ratio of voiced to voiceless."""

from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts.vowels.terms import coords, in_words


def voiceless(parameters: xr.Dataset, frame: pl.DataFrame) -> xr.DataArray:
    """Median ms before a voiceless stop, at rate zero, in each `context` of `frame`."""
    log_ms = by_context(frame, parameters["intercept"], plus=parameters.get("b_syllables"))
    return xr.ufuncs.exp(log_ms).rename("ms")


def ratios(parameters: xr.Dataset, frame: pl.DataFrame) -> xr.DataArray:
    """Voiced over voiceless duration in each `context` of `frame`."""
    in_monosyllables = parameters.get("b_voicing_syllables")
    log_ratio = by_context(frame, parameters["b_voicing"], plus=in_monosyllables)
    return xr.ufuncs.exp(log_ratio).rename("ratio")


def by_context(frame: pl.DataFrame, coefficient: xr.DataArray, plus: Any) -> xr.DataArray:
    """Each language's coefficient, `plus` another for the monosyllables of a mixed language."""
    contexts = frame.select("language", "syllables", voicing=0).unique().sort(pl.all())
    mixed, values = coords(frame)["mixed"], []
    for language, is_monosyllable, _ in contexts.rows():
        value = coefficient.sel(language=language, drop=True)
        if is_monosyllable and language in mixed:
            value = value + plus.sel(mixed=language, drop=True)
        values.append(value)
    names = in_words(contexts)["context"].to_list()
    return xr.concat(values, "context").assign_coords(context=names)


def own_ratios(parameters: xr.Dataset, frame: pl.DataFrame) -> xr.DataArray:
    """Each `participant`'s ratio: in disyllables, unless their language has only monosyllables."""
    speakers = frame.select("language", "participant").unique().sort("participant")
    speaks = xr.DataArray(
        speakers["language"].to_list(), {"participant": speakers["participant"].to_list()}
    )
    own = parameters["r_participant"].sel(term="voicing", drop=True)
    ratio: xr.DataArray = xr.ufuncs.exp(parameters["b_voicing"].sel(language=speaks) + own)
    return ratio.rename("ratio")


def summary_quantiles(width: float | None) -> dict[str, float]:
    ends = {"low": 0.5 - width / 2, "high": 0.5 + width / 2} if width else {}
    return {"median": 0.5, "q5": 0.05, "q95": 0.95} | ends


def lengthening(ratio: xr.DataArray, width: float | None = None) -> pl.DataFrame:
    """Draws of ratios as per cent longer: the labels, then median, q5 and q95.

    A central interval of another `width`, such as 0.95, follows as low and high.
    """
    quantiles = summary_quantiles(width)
    limits = (100 * (ratio - 1)).quantile(list(quantiles.values()), ["chain", "draw"])
    (dim,) = set(ratio.dims) - {"chain", "draw"}
    names = {str(name): label.values.tolist() for name, label in ratio[dim].coords.items()}
    return pl.DataFrame(names | dict(zip(quantiles, limits.values, strict=True)))


def differences(ratio: xr.DataArray, width: float | None = None) -> pl.DataFrame:
    """Each `context` less each `other` that follows it, in points of per cent.

    The columns after those two are as from `lengthening`, and p_positive.
    """
    labels = ratio["context"].values.tolist()
    percent = 100 * ratio.transpose("context", ...).values.reshape(len(labels), -1)
    rows, quantiles = [], summary_quantiles(width)
    for one, other in combinations(range(len(labels)), 2):
        gap = percent[one] - percent[other]
        limits = np.quantile(gap, list(quantiles.values()))
        rows.append((labels[one], labels[other], *limits, (gap > 0).mean()))
    figures = dict.fromkeys([*quantiles, "p_positive"], float)
    return pl.DataFrame(rows, {"context": str, "other": str} | figures, orient="row")
