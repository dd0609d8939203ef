"""The reports that the manual's commands make, from awkward files."""

import hashlib
import html
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xarray as xr
from conftest import copy_of, shell
from few_tokens import simulated

from scripts import pmwg, words

pytestmark = pytest.mark.slow

LABELS = ["<b>x</b>", "$x$", "=1+1"]
LONG = "slow, with a label that runs on for far longer than any panel is wide"
ROW = pl.int_range(pl.len())


@pytest.fixture
def project(tmp_path):
    return copy_of(tmp_path / "my compendium", "docs", "_quarto.yml")


def make(project, command):
    """A report's folder of results, and its page as plain text."""
    report = Path(shell(project, command).stdout.removeprefix("The report is ").strip())
    main = report.read_text().split("<main")[1].split("</main>")[0]
    assert "<b>x</b>" not in main and "cell-output-stderr" not in main
    assert "chapter" not in main.lower() and not re.search(r'href="(?!#|data:|https:)', main)
    assert len(list(report.parent.glob("figures/*.pdf"))) == main.count("<img") > 3
    assert "posterior" in xr.open_datatree(report.parent / "fit.nc")
    assert not {"data", "_site"} & {path.name for path in project.iterdir()}
    return report.parent / "results", " ".join(html.unescape(re.sub(r"<[^>]+>", "", main)).split())


def test_reports_on_durations(project, shown):
    tokens = simulated(dict.fromkeys(LABELS, 2), ("$x$",))
    tokens.write_csv(project / "vowels.csv")
    plain, _ = make(project, shown.next())

    tokens.select(
        "language",
        "syllables",
        Speaker=pl.col("speaker").replace({"1": "$y$ é"}),
        c2=pl.col("voicing").replace_strict({1: "[+slack]", 0: "b:"}),
        rate=pl.lit("unmeasured"),
        v1=pl.when(ROW != 3).then(pl.col("duration") / 1000),
    ).write_excel(project / "vowels.xlsx")
    more = "-P voicing:c2 -P 'voiced:[+slack]' -P voiceless:b: -P rate:null"
    awkward, prose = make(project, f"{shown.next()} {more}")
    assert "voiceless consonant (where “c2” is “b:”)" in prose
    assert "voiced consonant (where “c2” is “[+slack]”)" in prose
    assert "a monosyllable where “syllables” is “1”" in prose
    assert all(f"{label} disyllables: " in prose for label in LABELS)
    assert "1 left out because “v1” is missing: row 5" in prose
    for results in (plain, awkward):
        effects = pl.read_csv(results / "durations-effects.csv")
        assert "'=1+1 disyllables" in effects["context"]
        assert ((effects["q5"] > 0) & (effects["q95"] > 15)).all()
        assert len(pl.read_csv(results / "durations-speakers.csv")) == 6
    assert "This holds for these words alone." in prose

    said = words.word_list({"A": 6, "B": 6}, pairs=9, repeats=2)
    number = pl.col("word").rank("dense")
    stop = (number % 3).replace_strict(range(3), LABELS)
    noise = np.random.default_rng(1).normal(0, 0.05, len(said))
    y = 4.6 + 0.3 * (stop == "=1+1") * (pl.col("language") == "A") + 0.1 * (ROW % 2) + noise
    said.select(
        "language", "word", stop=stop, speaker="participant", duration=y.exp(),
        vowel=number % 2, Style=(ROW % 2).replace_strict([0, 1], ["<i>", "slow"]),
    ).write_csv(project / "stops.csv")  # fmt: skip
    results, prose = make(project, shown.next())
    assert "where “stop” is “$x$”, one where it is “=1+1” is:" in prose
    assert "No pairs were read." in prose and "“Style”, slow, against <i>: +1" in prose
    assert len(pl.read_csv(results / "durations-effects.csv")) == 6
    gap = pl.read_csv(results / "durations-differences.csv").row(1, named=True)
    assert gap["q5"] > 25 and gap["p_positive"] == 1 and gap["level"] == "'=1+1"


def test_reports_on_response_times(project, shown):
    design = pl.DataFrame(
        {
            "subject": np.repeat(["007", "7", "=é"], 480),
            "condition": LABELS * 480,
            "stim": ["left", "right"] * 720,
            "contrast": ["high", "high", "low", "low"] * 360,
        }
    )
    lba = pmwg.LBA(vary={"b": "condition"}, stimulus="stim")  # $x$ comes first
    alpha = np.log([[0.5, 1.5, 1.5, 0.7, 3, 1.2, 0.2]] * 3)
    trials = pmwg.simulate(lba, design, alpha).rename({"condition": "Replica"})  # as one of ours
    trials.write_csv(project / "trials.csv")
    more = "-P 'vary:{b: replica}' -P condition:null -P 'prior:{sd: 1}' -P contaminant:1e-2"
    results, prose = make(project, f"{shown.next()} {more}")
    assert re.search(r"is “<b>x</b>”, against “\$x\$”[^•]*?The threshold is [\d.]+ higher", prose)
    assert hashlib.sha256((project / "trials.csv").read_bytes()).hexdigest() in prose
    each = pl.read_csv(results / "response-times-subjects.csv", infer_schema=False)
    assert set(each["subject"]) == {"007", "7", "'=é"}

    ddm = pmwg.DDM(vary={"a": "condition", "v": "contrast"}, stimulus="stim")
    alpha = [[0.0, 0.5, 0.5, 2.5, 1.0, 0.0, -0.5, -1.3]] * 3
    pmwg.simulate(ddm, design, alpha).select(
        "subject",
        "resp",
        "contrast",
        Cue=pl.when(ROW != 9).then("condition"),
        Stim="stim",
        RT=pl.when(ROW != 3).then(pl.col("rt") * 1000),
    ).write_excel(project / "trials.xlsx")
    _, prose = make(project, shown.next())
    assert re.search(r"The boundary separation is [\d.]+ higher", prose)
    assert re.search(r"The drift towards the correct response is [\d.]+ lower", prose)
    assert "1 left out because “RT” is missing: row 5" in prose
    assert "1 left out because “Cue” is missing: row 11" in prose

    (project / "raw").mkdir()
    lba = pmwg.LBA(vary={"v": "condition"}, stimulus="stim")
    design = design.with_columns(condition=pl.Series([LONG, LONG, "速い", "速い"] * 360))
    trials = pmwg.simulate(lba, design, np.log([[1, 0.7, 2.2, 1.2, 3.5, 1.2, 0.2]] * 3))
    spare = {f"spare{number}": pl.lit(number) for number in range(90)}
    for (name,), own in trials.group_by("subject"):
        block = pl.when(ROW < 20).then(pl.lit("practice")).otherwise(pl.lit("main"))
        own.drop("subject").with_columns(block=block, **spare).write_csv(
            project / f"raw/{name}.csv"
        )
    command = f"{shown.next()} -P 'title:$x$ & <i>' -P interval:80"
    stopped = shell(project, f"{command} -P unit:ms", check=False).stdout
    assert stopped.startswith("007.csv, column 'rt'")
    assert stopped.endswith("Add this to the command:\n  -P unit:s\n\nNo report was made.\n")
    results, prose = make(project, command)
    assert "$x$ & <i>" in prose and "-P data:raw -P \"where:block != 'practice'\"" in prose
    assert "60 left out because “block != 'practice'” is not true" in prose
    assert "The other 92 columns were not used." in prose
    assert "No design was named" in prose and "clearly favour LBA (b by condition; v by" in prose
    assert re.search(r"correct response is [\d.]+ higher \(80% interval", prose)
    effects = pl.read_csv(results / "response-times-effects.csv")
    assert effects["parameter"].to_list() == ["b", "v", "v"]


def test_a_report_on_groups_with_a_covariate_and_missed_trials(project):
    design = pl.select(subject=pl.int_range(2400) // 200).with_columns(
        group=pl.when(pl.col("subject") < 6).then(pl.lit("old")).otherwise(pl.lit("young")),
        stim=ROW % 2,
        theta=np.random.default_rng(0).normal(size=2400),
    )
    options = {"vary": {"a": "group"}, "formula": {"v": "theta"}, "fixed": {"z": 0.5, "sv": 0}}
    ddm = pmwg.DDM(**options, stimulus="stim", deadline=1.5)
    truth = pmwg.draw_truth(ddm, design, mu=[0.7, 0.3, 1, 0.4, -1.2], sigma=0.003 * np.eye(4))
    trials = pmwg.simulate(ddm, design, truth["alpha"])
    trials.with_columns(pl.col("resp").cast(str).fill_null("TIMEOUT")).write_csv(project / "a.csv")
    typed = " ".join(f'-P "{name}:{value}"' for name, value in options.items())
    page = "./run quarto render docs/own-response-times.qmd -P data:a.csv -P model:DDM"
    results, prose = make(project, f"{page} {typed}")
    assert "so they count as missed" in prose and "As “theta” rises from" in prose
    found = pl.read_csv(results / "response-times-contrasts.csv")
    assert found["contrast"].to_list() == ["a_old - a_young", "v_theta"]
    assert ((found["mean"] - 0.4).abs() < 4 * found["sd"]).all() and (found["q5"] > 0).all()
