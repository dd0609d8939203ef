"""The model's terms and priors, and the labels along each dimension of its parameters."""

from typing import Any

import numpy as np
import polars as pl
from formulaic import Formula

FORMULA = Formula("1 + voicing + syllables + voicing:syllables + rate", _ordering="none")
TERMS = ["intercept", "voicing", "syllables", "voicing × syllables", "rate"]
LOWER = np.tril_indices(len(TERMS), -1)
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


def correlation_names(terms: list[str]) -> list[str]:
    """A label for each entry below the diagonal of these terms' correlation matrix, row by row."""
    return [f"{earlier} & {term}" for i, term in enumerate(terms) for earlier in terms[:i]]


def coords(frame: pl.DataFrame) -> dict[str, list[Any]]:
    """The labels along each dimension of the parameters, for a frame of tokens or cells."""
    mixed = frame.filter(pl.col("syllables").n_unique().over("language") > 1)
    return {
        "language": frame["language"].unique().sort().to_list(),
        "mixed": mixed["language"].unique().sort().to_list(),
        "participant": frame["participant"].unique().sort().to_list(),
        "term": TERMS,
        "pair": correlation_names(TERMS),
    }
