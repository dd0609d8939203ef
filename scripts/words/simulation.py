"""From priors to parameters, from parameters to tokens, and the density of those tokens."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import xarray as xr

from scripts.vowels.simulation import draw_correlations, draw_effects
from scripts.words.model import DIMS, POPULATION, Design


def word_list(speakers: Mapping[str, int], pairs: int, repeats: int) -> pl.DataFrame:
    """Tokens with no y yet. Each language has its own minimal pairs, which all its speakers say."""
    people = [(name, f"{name} {i + 1}") for name, count in speakers.items() for i in range(count)]
    said = pl.DataFrame(people, ["language", "participant"], orient="row")
    for name, count in {"pair": pairs, "voicing": 2, "repeat": repeats}.items():
        said = said.join(
            pl.DataFrame({name: range(count)}), how="cross", maintain_order="left_right"
        )
    pair = pl.format("{} {}", "language", pl.col("pair") + 1)
    ending = pl.col("voicing").replace_strict([0, 1], ["t", "d"])
    return said.with_columns(pair=pair, word=pair + ending).drop("repeat")


def draw_prior(design: Design, rng: np.random.Generator) -> xr.Dataset:
    """Every parameter, drawn once from the model's priors."""
    priors = design.priors

    def half_t(name: str) -> np.ndarray:
        scale = priors[f"prior_{name}"]
        return scale * np.abs(rng.standard_t(priors["prior_df"], np.shape(scale)))

    values = {
        "beta": rng.normal(priors["prior_mean"], priors["prior_sd"]),
        "sigma": half_t("sigma"),
        "sd_speaker": half_t("speaker"),
        "corr_speaker": draw_correlations(priors["prior_lkj"], len(design.own.names), rng, 1)[0],
    } | {f"sd_{name}": half_t(name) for name in design.variances}
    population = xr.Dataset({name: (DIMS[name], x) for name, x in values.items()}, design.coords)
    return recruit(population, design, rng)


def recruit(population: xr.Dataset, design: Design, rng: np.random.Generator) -> xr.Dataset:
    """Add new effects for the design's speakers, words and pairs to one set of parameters."""
    speakers = len(design.speakers)
    sds, correlations = population["sd_speaker"].values, population["corr_speaker"].values
    effects = {"r_speaker": draw_effects(sds, correlations, speakers, rng)}
    counts = {"word": len(design.words), "pair": len(design.pairs), "noise": speakers}
    for name in design.variances:
        effects[f"r_{name}"] = rng.normal(0, float(population[f"sd_{name}"]), counts[name])
    if design.pairs:
        effects["r_word"] += effects["r_pair"][design.pair]
    kept = population[[name for name in POPULATION if name in population]]
    labelled = {name: (DIMS[name], x) for name, x in effects.items()}
    return kept.assign(labelled).assign_coords(design.coords)


def predict(
    parameters: xr.Dataset, design: Design, rng: np.random.Generator, rows: np.ndarray | None = None
) -> pl.DataFrame:
    """The design's tokens, or some `rows`, with new values of y for each `draw`."""
    rows = np.arange(len(design.tokens)) if rows is None else rows
    y = rng.normal(*_mean_and_noise(parameters, design, rows))
    draw, place = np.divmod(np.arange(y.size), len(rows))
    return design.tokens[rows[place]].with_columns(y=y.ravel(), draw=draw)


def log_likelihood(parameters: xr.Dataset, design: Design) -> xr.DataArray:
    """The log density of the design's tokens, given every effect, in each draw."""
    mean, noise = _mean_and_noise(parameters, design, np.arange(len(design.tokens)))
    error = (design.tokens["y"].to_numpy() - mean) / noise
    total = -0.5 * (error**2 + np.log(2 * np.pi * noise**2)).sum(axis=1)
    return parameters["sigma"].copy(data=total.reshape(parameters["sigma"].shape))


def _mean_and_noise(
    parameters: xr.Dataset, design: Design, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each draw, along however many dimensions `sigma` has, and each of these tokens."""
    sigma = parameters["sigma"]

    def by_draw(name: str, *dims: str) -> np.ndarray:
        labelled = parameters[name].sel({dim: design.coords[dim] for dim in dims})
        return labelled.transpose(*sigma.dims, *dims).values.reshape(sigma.size, -1)

    mean = design.fixed.matrix[rows] @ by_draw("beta", "coefficient").T
    mean += design.by_speaker()[rows] @ by_draw("r_speaker", "term", "participant").T
    if design.words:
        mean += design.by_word()[rows] @ by_draw("r_word", "word").T
    noise = sigma.values.reshape(-1, 1)
    if design.model.own_noise:
        noise = noise * np.exp(by_draw("r_noise", "participant"))[:, design.speaker[rows]]
    return mean.T, noise
