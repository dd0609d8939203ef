"""From priors to parameters, from parameters to tokens, and the density of those tokens."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts.vowels.terms import CELL, COEFFICIENTS, DIMS, FORMULA, TERMS, coords


def design(
    speakers: Mapping[str, int], repeats: int, rng: np.random.Generator, mixed: tuple[str, ...] = ()
) -> pl.DataFrame:
    """Tokens with no y yet: `speakers` of each language, `repeats` in each of their conditions.

    Only the `mixed` languages have monosyllables. Speech rates are standard normal.
    """
    cells = [
        (language, f"{language} {speaker + 1}", syllables, voicing)
        for language, count in speakers.items()
        for speaker in range(count)
        for syllables in range(1 + (language in mixed))
        for voicing in (0, 1)
    ]
    tokens = pl.DataFrame(cells, CELL, orient="row")[np.arange(len(cells)).repeat(repeats)]
    return tokens.with_columns(rate=rng.normal(size=len(tokens)))


def draw_prior(
    priors: Mapping[str, Any], frame: pl.DataFrame, rng: np.random.Generator, draws: int = 1
) -> xr.Dataset:
    """Every parameter for `frame`'s speakers, drawn from the priors, along a dimension `draw`."""
    names = coords(frame)
    normals = zip(COEFFICIENTS, priors["prior_mean"], priors["prior_sd"], strict=True)
    values = {
        name: rng.normal(mean, sd, (draws, *(len(names[dim]) for dim in DIMS[name])))
        for name, mean, sd in normals
    }
    half_t = np.abs(rng.standard_t(priors["prior_df"], (draws, len(TERMS) + 1)))
    values["sigma"] = priors["prior_sigma"] * half_t[:, -1]
    values["sigma_participant"] = priors["prior_sigma_participant"] * half_t[:, :-1]
    values["corr_participant"] = draw_correlations(priors["prior_lkj"], len(TERMS), rng, draws)
    population = xr.Dataset({name: (["draw", *DIMS[name]], x) for name, x in values.items()}, names)
    return recruit(population, frame, rng)


def recruit(population: xr.Dataset, frame: pl.DataFrame, rng: np.random.Generator) -> xr.Dataset:
    """Add effects for `frame`'s speakers, new to the model, to each draw of the population."""
    sds = population["sigma_participant"].transpose(..., "term")
    correlations = population["corr_participant"].transpose(..., "pair")
    speakers = coords(frame)["participant"]
    effects = draw_effects(sds.values, correlations.values, len(speakers), rng)
    dims = (*sds.dims[:-1], *DIMS["r_participant"])
    return population.assign(r_participant=(dims, effects)).assign_coords(participant=speakers)


def draw_correlations(shape: float, size: int, rng: np.random.Generator, draws: int) -> np.ndarray:
    """The entries below the diagonal of matrices from the LKJ distribution.

    That is the correlation of a Wishart matrix with 2 shape + size - 1 degrees of freedom.
    """
    root = np.tril(rng.normal(size=(draws, size, size)), -1)
    freedom = 2 * shape + size - 1 - np.arange(size)
    root[:, range(size), range(size)] = np.sqrt(rng.chisquare(freedom, (draws, size)))
    root /= np.linalg.norm(root, axis=2, keepdims=True)
    return (root @ root.mT)[:, *np.tril_indices(size, -1)]


def draw_effects(
    sds: np.ndarray, correlations: np.ndarray, speakers: int, rng: np.random.Generator
) -> np.ndarray:
    """Correlated effects, by speaker and term, for each set of SDs and correlations."""
    *draws, size = sds.shape
    lower = np.zeros((*draws, size, size))
    lower[..., *np.tril_indices(size, -1)] = correlations
    root = sds[..., None] * np.linalg.cholesky(lower + lower.mT + np.eye(size))
    return rng.normal(size=(*draws, speakers, size)) @ root.mT


def _terms(parameters: xr.Dataset, frame: pl.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each term, its predictor in each row of `frame` and that row's speaker's coefficient.

    A coefficient has the dimensions of `sigma`, which count the draws, and then the rows.
    """

    def place(column: str, dim: str) -> np.ndarray:  # -1 for a language that is not mixed
        known = parameters[dim].values.tolist() if dim in parameters.coords else []
        return frame[column].replace_strict(known, range(len(known)), default=-1).to_numpy()

    at = {dim: place("language", dim) for dim in ("language", "mixed")}
    who = place("participant", "participant")
    if min(who.min(), at["language"].min()) < 0:
        raise ValueError("The parameters lack one of these speakers or languages.")
    draws = parameters["sigma"].dims
    own = parameters["r_participant"].sel(term=TERMS).transpose("term", *draws, ...).values
    is_mixed = at["mixed"] >= 0  # else the intercept is for the one length that there is
    frame = frame.select("voicing", "rate", syllables=frame["syllables"].to_numpy() * is_mixed)
    predictors = np.asarray(FORMULA.get_model_matrix(frame, output="numpy", na_action="raise")).T
    for name, x, departure in zip(COEFFICIENTS, predictors, own, strict=True):
        if DIMS[name] != ["mixed"] or frame["syllables"].sum():
            beta = parameters[name].transpose(*draws, ...).values
            shared = beta[..., at[DIMS[name][0]]] if DIMS[name] else beta[..., None]
            yield x, shared + departure[..., who]


def predict(parameters: xr.Dataset, tokens: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A copy of `tokens` with new values of y for each draw, numbered in a column `draw`."""
    mean = sum(x * coefficient for x, coefficient in _terms(parameters, tokens))
    y = rng.normal(mean, parameters["sigma"].values[..., None])
    draw, row = np.divmod(np.arange(y.size), len(tokens))
    return tokens[row].with_columns(y=y.ravel(), draw=draw)


def log_likelihood(parameters: xr.Dataset, cells: pl.DataFrame) -> xr.DataArray:
    """The log density of all the tokens behind `cells`, given the speaker effects, in each draw."""
    terms = list(_terms(parameters, cells))
    mean, slope = sum(x * coefficient for x, coefficient in terms), terms[-1][1]
    n, y, rate_rate, rate_y, y_y = cells["n", "y", "rate_rate", "rate_y", "y_y"].to_numpy().T
    squares = (n * (y - mean) ** 2 + y_y - 2 * slope * rate_y + slope**2 * rate_rate).sum(-1)
    variance = parameters["sigma"].values ** 2
    total = -0.5 * (n.sum() * np.log(2 * np.pi * variance) + squares / variance)
    return parameters["sigma"].copy(data=total).rename("log_likelihood")
