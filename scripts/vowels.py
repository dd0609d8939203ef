"""The vowel model from Python: its priors, its data as Stan wants them, and simulation.

A frame of tokens has the columns language and participant (labels), voicing (1 if voiced),
syllables (1 if a monosyllable), rate, and y (log ms). A frame of cells is `condense` of that.
Parameters travel as an xarray Dataset, named and shaped as in a fit's posterior.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from numpy.typing import NDArray

type Array = NDArray[Any]

ROW_BY_ROW = Path(__file__).with_name("bm-1.stan")
MARGINAL = Path(__file__).with_name("bm-1-marginal.stan")

TERMS = ["intercept", "voicing", "syllables", "voicing × syllables", "rate"]
LOWER = np.tril_indices(5, -1)
CELL = ["language", "participant", "syllables", "voicing"]
WORDS = {"voicing": ["voiceless", "voiced"], "syllables": ["disyllable", "monosyllable"]}
DIMS = {
    "intercept": ["language"],
    "b_voicing": ["language"],
    "b_syllables": ["mixed"],  # the languages with words of both lengths
    "b_voicing_syllables": ["mixed"],
    "b_rate": [],
    "sigma": [],
    "sigma_participant": ["term"],
    "corr_participant": ["pair"],
    "r_participant": ["participant", "term"],
}
COEFFICIENTS = list(DIMS)[:5]
POPULATION = list(DIMS)[:-1]

# Vectors follow TERMS. SDs are half-t with `prior_df` degrees of freedom and the given scales.
PRIORS: dict[str, Any] = {  # Coretta's
    "prior_mean": [4, 0, 0, 0, 0],
    "prior_sd": [2, 2, 2, 2, 1],
    "prior_df": 1,
    "prior_sigma_participant": [2, 2, 2, 2, 2],
    "prior_sigma": 2,
    "prior_lkj": 2,
}
TIGHTER_PRIORS: dict[str, Any] = {  # on the scale of speech
    "prior_mean": [4.6, 0, 0, 0, 0],
    "prior_sd": [0.4, 0.2, 0.2, 0.1, 0.1],
    "prior_df": 10,
    "prior_sigma_participant": [0.2, 0.1, 0.1, 0.05, 0.05],
    "prior_sigma": 0.2,
    "prior_lkj": 2,
}


def in_words(frame: pl.DataFrame) -> pl.DataFrame:
    """The 0/1 codes as words, and a `context`: the language, with the length of word if need be."""
    context = pl.format("{} {}s", "language", "syllables")
    return frame.with_columns(
        pl.col("voicing").replace_strict([0, 1], WORDS["voicing"]).cast(pl.Enum(WORDS["voicing"])),
        pl.col("syllables").replace_strict([0, 1], WORDS["syllables"]),
    ).with_columns(context=context if frame["syllables"].sum() else pl.col("language"))


def condense(tokens: pl.DataFrame) -> pl.DataFrame:
    """One row a cell: its count, its means, and its sums of products about the means.

    Sums run in a fixed order and are rounded, so the same tokens give the same cache key.
    """
    rate, y = (pl.col(name) - pl.col(name).mean().over(CELL) for name in ("rate", "y"))
    return (
        tokens.sort(*CELL, "rate", "y")
        .with_columns(rate_rate=rate * rate, rate_y=rate * y, y_y=y * y)
        .group_by(CELL, maintain_order=True)
        .agg(
            pl.len().cast(pl.Int64).alias("n"),
            pl.col("rate", "y").mean().round(10),
            pl.col("rate_rate", "rate_y", "y_y").sum().round(10),
        )
    )


def counts(cells: pl.DataFrame) -> pl.DataFrame:
    """Speakers and tokens in each context, with headings for a reader."""
    return (
        in_words(cells.sort("language", "syllables"))
        .group_by(Context="context", maintain_order=True)
        .agg(
            Speakers=pl.col("participant").n_unique(),
            Voiceless=pl.col("n").filter(voicing="voiceless").sum(),
            Voiced=pl.col("n").filter(voicing="voiced").sum(),
        )
    )


def expand(cells: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Tokens to predict for, with no y: as many as each cell had, with its mean and SD of rate."""
    tokens = cells[np.arange(len(cells)).repeat(cells["n"])]
    z = pl.col("z") - pl.col("z").mean().over(CELL)
    stretch = (pl.col("rate_rate") / (z * z).sum().over(CELL)).sqrt()
    shift = pl.when(pl.col("n") > 1).then(z * stretch).otherwise(0)
    return tokens.with_columns(z=rng.normal(size=len(tokens))).select(*CELL, pl.col("rate") + shift)


def quantiles(tokens: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Quantiles of duration (`ms`, at each `percent`) in each condition, and each value of `by`."""
    keys = [*by, "language", "syllables", "voicing"]
    at = {str(p): pl.col("y").exp().quantile(p / 100, "linear") for p in (5, 25, 50, 75, 95)}
    return (
        tokens.group_by(keys)
        .agg(**at)
        .unpivot(index=keys, variable_name="percent", value_name="ms")
        .with_columns(pl.col("percent").cast(pl.Int64), pl.col("ms").round(10))
        .sort(*keys, "percent")
    )


def coords(frame: pl.DataFrame) -> dict[str, list[Any]]:
    """The labels along each dimension of the parameters, for a frame of tokens or cells."""
    mixed = frame.filter(pl.col("syllables").n_unique().over("language") > 1)
    return {
        "language": frame["language"].unique().sort().to_list(),
        "mixed": mixed["language"].unique().sort().to_list(),
        "participant": frame["participant"].unique().sort().to_list(),
        "term": TERMS,
        "pair": [f"{TERMS[j]} & {TERMS[i]}" for i, j in zip(*LOWER, strict=True)],
    }


def stan_data(frame: pl.DataFrame) -> dict[str, Any]:
    """Tokens as data for the row-by-row program, or cells for the marginal one. Add priors.

    A language with words of one length has no syllable terms: its intercept is for that length.
    """
    if frame.n_unique(["language", "participant"]) > frame["participant"].n_unique():
        raise ValueError("A participant has two languages: give each speaker a label of their own.")
    if "n" in frame.columns and frame.n_unique(CELL) < len(frame):
        raise ValueError("A participant has two cells for one condition.")
    labels = coords(frame)
    columns = frame.select(
        pl.col("language", "participant").rank("dense"),
        pl.col("syllables") * pl.col("language").is_in(labels["mixed"]),
        pl.col("^(voicing|rate|y|n|rate_rate|rate_y|y_y)$"),
    )
    data: dict[str, Any] = {
        "N": len(frame),
        "P": len(labels["participant"]),
        "L": len(labels["language"]),
        "M": len(labels["mixed"]),
        "mixed": [labels["language"].index(name) + 1 for name in labels["mixed"]],
        "draw_effects": 1,
    } | columns.to_dict(as_series=False)
    if "n" in frame.columns:  # it shapes the scale that Stan samples on, and not the posterior
        data["resolution"] = float(f"{3 * _noise(frame) * (data['P'] / sum(data['n'])) ** 0.5:.2g}")
    return data


def _noise(cells: pl.DataFrame) -> float:
    """Roughly the residual SD: that within cells, less a common effect of rate.

    It is rounded, as it enters cache keys.
    """
    tokens, rate_rate, rate_y, y_y = cells["n", "rate_rate", "rate_y", "y_y"].sum().row(0)
    spread = max(y_y - rate_y**2 / (rate_rate or 1), 0)
    return round(float(np.sqrt(spread / tokens)), 3) or 0.1


def free_sd(sds: Array, data: Mapping[str, Any]) -> Array:
    """The marginal program's `free_sd` for these speaker SDs, given its data and priors."""
    small, bend = np.minimum(data["prior_sigma_participant"], data["resolution"]), data["P"] ** 0.5
    positive = np.log1p(sds / small)
    free: Array = positive + np.log(-np.expm1(-bend * positive)) / bend
    return free


def settings(cells: pl.DataFrame) -> dict[str, Any]:
    """What `stan.sample` needs to fit `cells` with the marginal program: labels, and a head start.

    Warm-up begins with rough posterior variances, and with the coefficients and the noise near
    the data. The speakers' SDs and correlations start at random, so that the chains start apart.
    """
    names = coords(cells)
    languages, mixed, speakers = (len(names[dim]) for dim in ("language", "mixed", "participant"))
    tokens, typical = cells.select(pl.sum("n"), pl.mean("y")).row(0)
    coefficients = np.repeat([0.04, 0.02, 0.003], [languages, languages + 2 * mixed, 1]) / speakers
    sds = [0.5 / tokens, *np.array([0.5, 1, 2, 2, 1]) / speakers]
    return {
        "dims": DIMS,
        "coords": names,
        "inits": {
            "intercept": [round(typical, 1)] * languages,  # rounded, as it enters cache keys
            "b_voicing": [0] * languages,
            "b_syllables": [0] * mixed,
            "b_voicing_syllables": [0] * mixed,
            "b_rate": 0,
            "sigma": _noise(cells),
        },
        "inv_metric": np.concat([coefficients, sds, np.full(10, 0.15)]),
        "iter_warmup": 275,
        "adapt_init_phase": 25,
        "adapt_metric_window": 200,
        "step_size": 0.2,
        "adapt_delta": 0.7,  # `sample` takes smaller steps if these diverge
        "iter_sampling": 2000 if speakers <= 100 else 1000,  # every speaker's draws take memory
    }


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
    half_t = np.abs(rng.standard_t(priors["prior_df"], (draws, 6)))
    values["sigma"] = priors["prior_sigma"] * half_t[:, 5]
    values["sigma_participant"] = priors["prior_sigma_participant"] * half_t[:, :5]

    # LKJ(eta) is the correlation of a Wishart matrix with 2 eta + 4 degrees of freedom.
    root = np.tril(rng.normal(size=(draws, 5, 5)), -1)
    freedom = 2 * priors["prior_lkj"] + 4 - np.arange(5)
    root[:, range(5), range(5)] = np.sqrt(rng.chisquare(freedom, (draws, 5)))
    root /= np.linalg.norm(root, axis=2, keepdims=True)
    values["corr_participant"] = (root @ root.mT)[:, *LOWER]
    population = xr.Dataset({name: (["draw", *DIMS[name]], x) for name, x in values.items()}, names)
    return recruit(population, frame, rng)


def recruit(population: xr.Dataset, frame: pl.DataFrame, rng: np.random.Generator) -> xr.Dataset:
    """Add effects for `frame`'s speakers, new to the model, to each draw of the population."""
    sds = population["sigma_participant"].transpose(..., "term")
    lower = np.zeros((*sds.shape, 5))
    lower[..., *LOWER] = population["corr_participant"].transpose(..., "pair")
    root = sds.values[..., None] * np.linalg.cholesky(lower + lower.mT + np.eye(5))
    speakers = coords(frame)["participant"]
    effects = rng.normal(size=(*sds.shape[:-1], len(speakers), 5)) @ root.mT
    dims = (*sds.dims[:-1], *DIMS["r_participant"])
    return population.assign(r_participant=(dims, effects)).assign_coords(participant=speakers)


def _terms(parameters: xr.Dataset, frame: pl.DataFrame) -> Iterator[tuple[Array, Array]]:
    """For each term, its predictor in each row of `frame` and that row's speaker's coefficient.

    A coefficient has the dimensions of `sigma`, which count the draws, and then the rows.
    """

    def place(column: str, dim: str) -> Array:  # -1 for a language that is not mixed
        known = parameters[dim].values.tolist() if dim in parameters.coords else []
        return frame[column].replace_strict(known, range(len(known)), default=-1).to_numpy()

    at = {dim: place("language", dim) for dim in ("language", "mixed")}
    who = place("participant", "participant")
    if min(who.min(), at["language"].min()) < 0:
        raise ValueError("The parameters lack one of these speakers or languages.")
    draws = parameters["sigma"].dims
    own = parameters["r_participant"].sel(term=TERMS).transpose("term", *draws, ...).values
    v, s = frame["voicing"].to_numpy(), frame["syllables"].to_numpy() * (at["mixed"] >= 0)
    predictors = [np.ones(len(frame)), v, s, v * s, frame["rate"].to_numpy()]
    for name, x, departure in zip(COEFFICIENTS, predictors, own, strict=True):
        if DIMS[name] != ["mixed"] or s.any():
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


def predictive_check(observed: pl.DataFrame, replicas: pl.DataFrame) -> pl.DataFrame:
    """Observed `quantiles`, with the replicas' median (`predicted`) and 90% (`low`, `high`)."""
    keys, ms = ["language", "syllables", "voicing", "percent"], pl.col("ms")
    bands = (
        quantiles(replicas, "draw")
        .group_by(keys)
        .agg(low=ms.quantile(0.05), predicted=ms.median(), high=ms.quantile(0.95))
    )
    return observed.join(bands, keys, maintain_order="left")


def voiceless(parameters: xr.Dataset, frame: pl.DataFrame) -> xr.DataArray:
    """Median ms before a voiceless stop, at rate zero, in each `context` of `frame`."""
    return _by_context(parameters, frame, "intercept", "b_syllables").rename("ms")


def ratios(parameters: xr.Dataset, frame: pl.DataFrame) -> xr.DataArray:
    """Voiced over voiceless duration in each `context` of `frame`."""
    return _by_context(parameters, frame, "b_voicing", "b_voicing_syllables").rename("ratio")


def _by_context(parameters: xr.Dataset, frame: pl.DataFrame, base: str, extra: str) -> xr.DataArray:
    """The exponential of a language's coefficient, plus `extra` in a mixed one's monosyllables."""
    contexts = frame.select("language", "syllables", voicing=0).unique().sort(pl.all())
    mixed, logs = coords(frame)["mixed"], []
    for language, syllables, _ in contexts.rows():
        log = parameters[base].sel(language=language, drop=True)
        if syllables and language in mixed:
            log = log + parameters[extra].sel(mixed=language, drop=True)
        logs.append(log)
    values: xr.DataArray = xr.ufuncs.exp(xr.concat(logs, "context"))
    return values.assign_coords(context=in_words(contexts)["context"].to_list())


def own_ratios(parameters: xr.Dataset, frame: pl.DataFrame) -> xr.DataArray:
    """Each `participant`'s ratio: in disyllables, unless their language has only monosyllables."""
    speakers = frame.select("language", "participant").unique().sort("participant")
    speaks = xr.DataArray(
        speakers["language"].to_list(), {"participant": speakers["participant"].to_list()}
    )
    own = parameters["r_participant"].sel(term="voicing", drop=True)
    ratio: xr.DataArray = xr.ufuncs.exp(parameters["b_voicing"].sel(language=speaks) + own)
    return ratio.rename("ratio")


def lengthening(ratio: xr.DataArray) -> pl.DataFrame:
    """Draws of ratios as per cent longer: the labels, then median, q5 and q95."""
    limits = (100 * (ratio - 1)).quantile([0.5, 0.05, 0.95], ["chain", "draw"])
    (dim,) = set(ratio.dims) - {"chain", "draw"}
    names = {str(name): label.values.tolist() for name, label in ratio[dim].coords.items()}
    return pl.DataFrame(names | dict(zip(["median", "q5", "q95"], limits.values, strict=True)))
