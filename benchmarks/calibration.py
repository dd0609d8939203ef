"""Chapter 4's simulation-based calibration with more replicates, as a table for the manual.

It runs the chapter's studies with the chapter's seeds, so replicates that a render has cached are
not computed again.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import polars as pl

from scripts import calibration, replicates
from scripts.paths import ROOT
from scripts.replicates import lba_study, vowel_study


def calibrate(count: int, scheduler: str | None) -> pl.DataFrame:
    """The replicates of both models."""
    run = partial(replicates.run, replicates=count, scheduler=scheduler)
    studies = {
        "vowels": run("04-vowels", vowel_study.simulate, vowel_study.fit, seed=1),
        "LBA": run("04-lba", lba_study.simulate, lba_study.fit, lba_study.quantities, seed=2),
    }
    return pl.concat(rows.with_columns(model=pl.lit(name)) for name, rows in studies.items())


def describe(checks: pl.DataFrame, outcomes: pl.DataFrame) -> str:
    """The result in Markdown: a verdict and a table for each model."""
    lines = []
    for model, total, converged, unconverged, failed in outcomes.rows():
        rows = checks.filter(model=model)
        failing = rows.filter(~pl.col("uniform"))["variable"].to_list()
        verdict = f"**not uniform** for {'; '.join(failing)}" if failing else "**uniform**"
        lines += [
            f"### {model[0].upper()}{model[1:]}: {total:,} replicates\n",
            f"The ranks are {verdict}. The smallest of the {len(rows)} p-values is "
            f"{rows['p'].sort()[0]:.4f}, where {(1 - calibration.BAND) / len(rows):.4f} or less "
            f"would fail. Of the fits, {converged:,} converged, {unconverged:,} did not and "
            f"{failed:,} failed.\n",
            "| Quantity | 90% coverage | Its Monte Carlo error | p for uniform ranks |",
            "|:-----|---:|---:|---:|",
            *(
                "| {variable} | {coverage90:.1%} | {coverage90_se:.1%} | {p:.3f} |".format(**row)
                for row in rows.rows(named=True)
            ),
            "",
        ]
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000, help="of each model")
    parser.add_argument("--scheduler", help="a Dask address (default: this machine's cores)")
    parser.add_argument("--output", type=Path, default=ROOT / "benchmarks" / "results")
    options = parser.parse_args()

    results = calibrate(options.replicates, options.scheduler)
    checks, outcomes = calibration.check(results, "model"), calibration.outcomes(results, "model")
    options.output.mkdir(parents=True, exist_ok=True)
    counted = checks.join(outcomes.drop("replicates"), "model", maintain_order="left")
    counted.write_csv(options.output / "calibration.csv", float_precision=5)
    (options.output / "calibration.md").write_text(description := describe(checks, outcomes))
    print(description)
    return 0 if checks["uniform"].all() else 1


if __name__ == "__main__":
    sys.exit(main())
