"""A reader's table of vowel durations, simulated."""

import numpy as np
import polars as pl

from scripts import vowels


def simulated(speakers, mixed):
    """Durations whose every voicing effect is 20%."""
    rng = np.random.default_rng(1)
    tokens = vowels.design(speakers, 15, rng, mixed)
    noise = rng.normal(0, 0.1, len(tokens))
    y = 4.6 + np.log(1.2) * pl.col("voicing") + pl.col("participant").rank("dense") % 3 / 10 + noise
    return tokens.select(
        "language", "voicing", "syllables", "rate",
        speaker=pl.col("participant").str.extract(r"(\d+)$"), duration=y.exp().round(1),
    )  # fmt: skip
