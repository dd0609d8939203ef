"""The two Stan programs, with their data and settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from scripts.paths import SCRIPTS
from scripts.vowels.terms import CELL, DIMS, coords

ROW_BY_ROW = SCRIPTS / "bm-1.stan"
MARGINAL = SCRIPTS / "bm-1-marginal.stan"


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
        speakers_standard_error = _noise(frame) * (data["P"] / sum(data["n"])) ** 0.5
        data["resolution"] = float(f"{3 * speakers_standard_error:.2g}")
    return data


def _noise(cells: pl.DataFrame) -> float:
    """Roughly the residual SD: that within cells, less a common effect of rate.

    It is rounded, as it enters cache keys.
    """
    tokens, rate_rate, rate_y, y_y = cells["n", "rate_rate", "rate_y", "y_y"].sum().row(0)
    spread = max(y_y - rate_y**2 / (rate_rate or 1), 0)
    return round(float(np.sqrt(spread / tokens)), 3) or 0.1


def free_sd(sds: np.ndarray, data: Mapping[str, Any]) -> np.ndarray:
    """The marginal program's `free_sd` for these speaker SDs, given its data and priors."""
    small, bend = np.minimum(data["prior_sigma_participant"], data["resolution"]), data["P"] ** 0.5
    positive = np.log1p(sds / small)
    free: np.ndarray = positive + np.log(-np.expm1(-bend * positive)) / bend
    return free


def settings(cells: pl.DataFrame) -> dict[str, Any]:
    """What `stan.sample` needs to fit `cells` with the marginal program, as chapter 1 sets out."""
    names = coords(cells)
    few_speakers = len(names["participant"]) <= 100  # every speaker's draws take memory
    return head_start(cells) | {
        "dims": DIMS,
        "coords": names,
        "iter_warmup": 275,
        "iter_sampling": 2000 if few_speakers else 1000,
        "adapt_delta": 0.7,  # `sample` takes smaller steps if these diverge
    }


def head_start(cells: pl.DataFrame) -> dict[str, Any]:
    """Arguments of CmdStanPy's `sample` that let a short warm-up do.

    Warm-up begins with rough posterior variances, and with the coefficients and the noise near
    the data. The speakers' SDs and correlations start at random, so that the chains start apart.
    """
    names = coords(cells)
    languages, mixed, speakers = (len(names[dim]) for dim in ("language", "mixed", "participant"))
    tokens, typical = cells.select(pl.sum("n"), pl.mean("y")).row(0)
    coefficients = np.repeat([0.04, 0.02, 0.003], [languages, languages + 2 * mixed, 1]) / speakers
    sds = [0.5 / tokens, *np.array([0.5, 1, 2, 2, 1]) / speakers]
    correlations = np.full(len(names["pair"]), 0.15)
    return {
        "inits": {
            "intercept": [round(typical, 1)] * languages,  # rounded, as it enters cache keys
            "b_voicing": [0] * languages,
            "b_syllables": [0] * mixed,
            "b_voicing_syllables": [0] * mixed,
            "b_rate": 0,
            "sigma": _noise(cells),
        },
        "inv_metric": np.concat([coefficients, sds, correlations]),
        "adapt_init_phase": 25,
        "adapt_metric_window": 200,
        "step_size": 0.2,
    }
