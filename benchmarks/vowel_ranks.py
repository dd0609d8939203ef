"""Many simulated vowel studies: what autocorrelation does to ranks, and the model with words."""

from functools import partial

import numpy as np
import polars as pl
import xarray as xr

from scripts import calibration, replicates, stan, vowels, words
from scripts.durations import read_durations
from scripts.replicates import vowel_study, word_study
from scripts.replicates.runner import RANKED
from scripts.report.tokens.study import Study


def long_chain(cells: pl.DataFrame, seed: int) -> xr.DataTree:
    """Every 15th draw, where a short chain's ranks take every third."""
    data = vowels.stan_data(cells) | vowels.TIGHTER_PRIORS
    settings = vowel_study.one_short_chain(cells, data, seed)
    settings |= {"iter_sampling": 1500, "thin": 5, "iter_warmup": 150}
    return stan.sample(
        vowels.MARGINAL, data, derive=lambda x: vowel_study.everything(x, cells), **settings
    )


def thinning() -> pl.DataFrame:
    """Whether the small p-values in chapter 4's longer run come from autocorrelated draws."""
    run = partial(replicates.run, "04-vowels", vowel_study.simulate)
    return _checked(
        {  # the first seed is that of benchmarks/calibration.py
            "same data, long chains": run(long_chain, replicates=1000, seed=1),
            "new data, short chains": run(vowel_study.fit, replicates=2000, seed=2),
        }
    )


def with_words(count: int = 1000, controls: int = 100) -> pl.DataFrame:
    """Simulation-based calibration. The control denies that the words of a pair differ."""
    run = partial(replicates.run, "word-ranks", word_study.simulate, seed=1)
    return _checked(
        {
            "the model": run(word_study.fit, replicates=count),
            "its control": run(partial(word_study.fit, word=1e-3), replicates=controls),
        }
    )


def _checked(studies: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """With the share of ranks `at_ends`, which is 2% unless autocorrelation piles them up there."""
    tables, at_ends = [], pl.col("rank").is_in([0, RANKED]).mean()
    for name, ranks in studies.items():
        counts = calibration.outcomes(ranks).select("converged", study=pl.lit(name))
        checks = calibration.check(ranks).join(
            ranks.group_by("variable").agg(at_ends=at_ends), "variable", maintain_order="left"
        )
        tables.append(counts.join(checks, how="cross"))
    return pl.concat(tables)


def null_studies(count: int = 200) -> pl.DataFrame:
    """How often the report finds an effect that is not there, with the words and without."""
    rows = []
    for name, word in {"with words": "word", "speakers only": None}.items():
        fit = partial(_as_the_report, word=word)
        results = replicates.run("null-studies", _no_effect, fit, replicates=count, seed=1)
        found = results.select(calibration.share(~pl.lit(0).is_between("q5", "q95"), "excluded"))
        rows.append(calibration.outcomes(results).hstack(found).with_columns(model=pl.lit(name)))
    return pl.concat(rows)


def _no_effect(rng: np.random.Generator) -> tuple[xr.Dataset, pl.DataFrame]:
    """Twenty speakers say twelve unpaired words three times."""
    speaker, word, _ = np.indices((20, 12, 3)).reshape(3, -1)
    mean = 4.7 + rng.normal(0, 0.15, 20)[speaker] + rng.normal(0, 0.1, 12)[word]
    duration = np.exp(rng.normal(mean, 0.1)).round(1)
    said = {"speaker": speaker, "word": word, "voicing": word % 2, "duration": duration}
    return xr.Dataset({"effect": 0.0}), pl.DataFrame(said)


def _as_the_report(said: pl.DataFrame, seed: int, word: str | None) -> xr.DataTree:
    study = Study(read_durations(said, word=word))
    fit = words.fit(study.model, study.tokens, seed=seed, show=False)
    effect = xr.ufuncs.log(study.ratios(fit["posterior"].to_dataset())).isel(context=0, drop=True)
    return xr.DataTree.from_dict({"posterior": effect.to_dataset(name="effect")})
