"""How often `fit` sees a deadline, a window or a clock in studies with one, and without."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from scripts import pmwg
from scripts.pmwg.screening import screen

CLEAN, SPOILT = 1000, 100  # studies of each kind
RT = pl.col("rt")


def study(rng: np.random.Generator) -> tuple[Any, pl.DataFrame]:
    """Either model, 1 to 60 subjects with 40 to 600 trials, and times to the ms or unrounded."""
    subjects, count = (int(np.exp(rng.uniform(*np.log(ends)))) for ends in ((1, 61), (40, 601)))
    row, conditions = np.arange(subjects * count), rng.integers(1, 4)
    design = pl.DataFrame({"subject": row // count, "condition": row // 4 % conditions})
    options: dict[str, Any] = {"stimulus": "stim", "contaminant": rng.choice([0, 0.01, 0.05])}
    model: Any
    if rng.random() < 0.5:
        model = pmwg.LBA(vary={"b": "condition"}, **options)
        design = design.with_columns(stim=row % rng.choice([2, 2, 3, 4]))
        medians = {"b": 0.8, "A": 0.7, "v_match": 3, "v_mismatch": 1.2, "t0": 0.22}
        mean = {name: np.log(value) for name, value in medians.items()}
    else:
        model = pmwg.DDM(vary={"a": "condition"}, **options)
        design = design.with_columns(stim=row % 2)
        mean = {"a": np.log(1.5), "v": rng.uniform(0.3, 3), "sv": -0.5, "t0": np.log(0.3)}
    prior = pmwg.Prior(mean=mean, sd=0.3, scale=0.2, df=10)
    truth = pmwg.draw_truth(model, design, prior=prior, seed=rng)
    trials = pmwg.simulate(model, design, truth["alpha"], seed=rng)
    trials = trials.with_columns(RT.round(int(rng.choice([3, 9])))).filter(RT > 0)
    return replace(model, contaminant=0.01), trials


def late(share: float) -> pl.Expr:
    return RT.quantile(1 - share).round(2)


SPOILERS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "None": lambda trials: trials,
    "The slowest 5% removed": lambda trials: trials.filter(late(0.05) >= RT),
    "The slowest 1% removed": lambda trials: trials.filter(late(0.01) >= RT),
    "The fastest 5% removed": lambda trials: trials.filter(late(0.95) <= RT),
    "Each subject's slowest 5% removed": lambda trials: trials.filter(
        late(0.05).over("subject") >= RT
    ),
    "The slowest 5% blank": lambda trials: trials.with_columns(
        pl.when(late(0.05) > RT).then(pl.col("rt", "resp"))
    ),
    "The slowest 5% given the deadline": lambda trials: trials.with_columns(
        RT.clip(upper_bound=late(0.05))
    ),
    "Rounded to 0.1 s": lambda trials: trials.with_columns(RT.round(1)).filter(RT > 0),
}


def outcome(model: Any, trials: pl.DataFrame) -> str:
    try:
        return "modelled" if screen(model, trials).model != model else "passed"
    except pmwg.DataError:
        return "stopped"


def compare() -> pl.DataFrame:
    rows = []
    for number in range(CLEAN):
        model, trials = study(np.random.default_rng([1, number]))
        for name, spoil in SPOILERS.items():
            if name == "None" or number < SPOILT:
                rows.append((name, len(trials), outcome(model, spoil(trials))))
    outcomes = pl.DataFrame(rows, ["fault", "trials", "outcome"], orient="row")
    is_ = {name: pl.col("outcome") == name for name in ("passed", "modelled", "stopped")}
    return outcomes.group_by("fault", maintain_order=True).agg(
        studies=pl.len(),
        **{name: condition.sum() for name, condition in is_.items()},
        median_trials_passed=pl.col("trials").filter(is_["passed"]).median(),
    )
