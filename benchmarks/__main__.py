"""Run the comparisons, each side by side in one go, and write their tables to results/."""

import argparse
import datetime
import os
import platform
from collections.abc import Callable
from functools import partial

import polars as pl
from llvmlite.binding import get_host_cpu_name

from benchmarks import (
    cases,
    designs,
    fits,
    likelihood,
    processes,
    published,
    ranks,
    screening,
    vowel_ranks,
    vowels,
    words,
)
from benchmarks.choice import evidence, recovery
from benchmarks.real import diffusion, own_model
from benchmarks.real import fits as real
from benchmarks.timing import HERE

COMPARISONS: dict[str, Callable[[], pl.DataFrame]] = {
    "likelihood": likelihood.compare,
    "startup": processes.startup,
    "cores": processes.cores,
    "cases": cases.compare,
    "real": real.compare,
    "subsets": real.subsets,
    "diffusion": diffusion.compare,
    "own-model": own_model.compare,
    "forstmann-models": evidence.of_each_model,
    "evidence": evidence.repeated,
    "model-recovery": recovery.compare,
    "designs": designs.compare,
    "screening": screening.compare,
    "published": published.compare,
    "ranks": ranks.compare,
    "model-ranks": partial(ranks.compare, ranks.OTHER_MODELS),
    "lba-ranks": ranks.new_lba_studies,
    "thinning": vowel_ranks.thinning,
    "word-ranks": vowel_ranks.with_words,
    "null-studies": vowel_ranks.null_studies,
    "vowels": vowels.compare,
    "words": words.compare,
    "special-case": words.special_case,
    "corpora": words.corpora,
    "fits": fits.compare,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=COMPARISONS, help="default: all, in seven hours"
    )
    machine = f"{os.process_cpu_count()} cores of {get_host_cpu_name()}, {platform.system()}"
    (HERE / "results").mkdir(exist_ok=True)
    for name in parser.parse_args().names or COMPARISONS:
        table = COMPARISONS[name]()
        with pl.Config(
            tbl_rows=60, tbl_cols=-1, tbl_width_chars=-1, fmt_str_lengths=80, float_precision=3
        ):
            print(name, table)
        table = table.with_columns(machine=pl.lit(machine), date=datetime.date.today())
        table.write_csv(HERE / "results" / f"{name}.csv", float_precision=5)


if __name__ == "__main__":
    main()
