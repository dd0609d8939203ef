"""Chapter 4 follows its replicate counts, and the longer run goes on with its very studies."""

import polars as pl
import pytest
import yaml
from conftest import ROOT, copy_of, shell

from benchmarks.calibration import describe

PAGE = "04-calibration.qmd"
FEW = "-P vowel_recovery:2 -P lba_recovery:2 -P vowel_design:2 -P lba_design:2"
FEW += " -P model_recovery:1"


@pytest.mark.slow
def test_the_page_follows_its_parameters_and_the_longer_run_adds_to_it(tmp_path, shown):
    parts = [PAGE, "benchmarks", "data/derived", "docs/theme", "docs/references.bib"]
    project = copy_of(tmp_path, *parts)
    settings = yaml.safe_load((ROOT / "_quarto.yml").read_text())
    settings["project"]["render"] = settings["website"]["sidebar"]["contents"] = [PAGE]
    (project / "_quarto.yml").write_text(yaml.safe_dump(settings))

    shell(project, f"{shown.next({':400': ':4'})} {FEW}")
    coverage = pl.read_csv(project / "data/results/04-coverage.csv")
    assert set(coverage["model"]) == {"vowels", "LBA"} and set(coverage["replicates"]) == {4}
    assert set(coverage["coverage90"]) <= {0, 0.25, 0.5, 0.75, 1}
    outcomes = pl.read_csv(project / "data/results/04-outcomes.csv")
    assert outcomes["replicates"].to_list() == [4, 2, 2, 12, 4, 2, 12]
    assert outcomes["failed"].sum() == 0
    assert len(pl.read_csv(project / "data/results/04-models.csv").drop_nulls("se")) == 9
    page = " ".join((project / "_site" / PAGE).with_suffix(".html").read_text().split())
    answer = page.index("of the time over 4 simulated vowel studies")
    assert answer < page.index('<section id="are-the-posteriors-right"')

    before = set(project.glob("data/cache/*.pkl"))
    shell(project, f"{shown.next()} --replicates 5", check=False)
    assert len(set(project.glob("data/cache/*.pkl")) - before) == 2  # the rest were the page's
    table = pl.read_csv(project / "benchmarks/results/calibration.csv")
    assert table["variable"].equals(coverage["variable"]) and set(table["replicates"]) == {5}
    assert "### LBA: 5 replicates" in (project / "benchmarks/results/calibration.md").read_text()


def test_the_longer_run_reports_a_failure_as_one():
    checks = pl.DataFrame({"variable": ["x", "y"], "p": [0.5, 0.001], "uniform": [True, False]})
    checks = checks.with_columns(model=pl.lit("toy"), coverage90=0.9, coverage90_se=0.01)
    outcomes = pl.DataFrame([("toy", 10, 7, 2, 1)], orient="row")
    assert "**not uniform** for y." in describe(checks, outcomes)
    assert "**uniform**" in describe(checks.head(1), outcomes)
    assert "7 converged, 2 did not and 1 failed" in describe(checks, outcomes)
