"""Chapter 4's model recovery with more replicates. Those that a render has cached are reused."""

import polars as pl

from scripts import replicates
from scripts.replicates import model_study

REPLICATES = 100


def compare() -> pl.DataFrame:
    steps, sources = (model_study.simulate, model_study.weigh), {"source": list(model_study.MODELS)}
    return replicates.repeat("04-models", *steps, vary=sources, replicates=REPLICATES, seed=8)
