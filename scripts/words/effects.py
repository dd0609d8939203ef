"""What the parameters say about vowels, whatever the formula and however its terms are coded.

Each function sets some columns of every token to given values, and averages what the model then
expects, in log ms, over the tokens with each label in the column `by`, or else over all. The
result is NaN where the tokens cannot determine it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from scipy import sparse

from scripts.pmwg.io.labels import codes, levels
from scripts.words.model import Design, Terms, indicators

type Values = Mapping[str, Any]  # for each column a label, a number or a polars expression
type Posterior = Mapping[Any, Any]  # a fit's group of that name, or the same as a Dataset


def expected(
    posterior: Posterior, design: Design, at: Values, by: str | None = None
) -> xr.DataArray:
    """The log duration for a typical speaker and word."""
    rows = _mean_rows(design.fixed, design.tokens, at, by)
    return _weighted(posterior["beta"], design.fixed.weights(rows), design.tokens, by)


def contrast(
    posterior: Posterior, design: Design, at: Values, baseline: Values, by: str | None = None
) -> xr.DataArray:
    """The log ratio of two durations, for speakers and words in general."""
    weights = contrast_weights(design.fixed, design.tokens, at, baseline, by)
    return _weighted(posterior["beta"], weights, design.tokens, by)


def own_contrast(
    posterior: Posterior,
    design: Design,
    at: Values,
    baseline: Values,
    tokens: pl.DataFrame | None = None,
) -> xr.DataArray:
    """`contrast` for each `participant`, with their own effects, over all the tokens or these."""
    tokens = design.tokens if tokens is None else tokens
    asked = tokens, at, baseline, "participant"
    shared = _weighted(
        posterior["beta"], contrast_weights(design.fixed, *asked), tokens, "participant"
    )
    speakers = posterior["r_speaker"].sel(participant=shared["participant"])
    weights = xr.DataArray(contrast_weights(design.own, *asked), dims=["participant", "term"])
    return shared + speakers.dot(weights, "term")


def words_share(
    posterior: Posterior, design: Design, at: Values, baseline: Values, by: str | None = None
) -> xr.DataArray:
    """What the words that were recorded add to `contrast`, by being longer or shorter than most."""

    def mean_words(values: Values) -> np.ndarray:
        has_values = pl.all_horizontal(pl.col(name) == value for name, value in values.items())
        among = design.tokens.select(has_values).to_series().to_numpy()
        return _means(design.by_word(), design.tokens, by, among)

    return _weighted(posterior["r_word"], mean_words(at) - mean_words(baseline), design.tokens, by)


def contrast_weights(
    terms: Terms, tokens: pl.DataFrame, at: Values, baseline: Values, by: str | None
) -> np.ndarray:
    """For each label, the weights that make the contrast out of the terms' coefficients."""
    difference = _mean_rows(terms, tokens, at, by) - _mean_rows(terms, tokens, baseline, by)
    return terms.weights(difference)


def _mean_rows(terms: Terms, tokens: pl.DataFrame, at: Values, by: str | None) -> np.ndarray:
    changed = {
        name: value if isinstance(value, pl.Expr) else pl.lit(value, tokens[name].dtype)
        for name, value in at.items()
    }
    return _means(terms.every_column(tokens.with_columns(**changed)), tokens, by)


def _means(
    rows: sparse.csr_array, tokens: pl.DataFrame, by: str | None, among: np.ndarray | float = 1
) -> np.ndarray:
    group = codes(tokens[by], levels(tokens[by])) if by else np.zeros(len(tokens), int)
    members = indicators(group, group.max() + 1).T * among
    with np.errstate(invalid="ignore"):
        return np.asarray((members @ rows).toarray() / members.sum(axis=1)[:, None])


def _weighted(
    draws: xr.DataArray, weights: np.ndarray, tokens: pl.DataFrame, by: str | None
) -> xr.DataArray:
    (dim,) = {"coefficient", "word"} & set(draws.dims)
    if not by:
        return draws.dot(xr.DataArray(weights[0], dims=dim), dim)
    return draws.dot(xr.DataArray(weights, {by: levels(tokens[by])}, [by, dim]), dim)
