"""Write the README's results and figure from a render: `./run python -m scripts.site.readme`.

A render leaves both alone, since its draws differ a little from one processor to another.
`stale` says when they differ by more than that, and CI asks it after every render.
"""

import hashlib
import re
import sys
from pathlib import Path
from string import Formatter
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL import Image, ImageFilter
from PIL.PngImagePlugin import PngInfo

from scripts import coretta, plots
from scripts.archive import Refused, checked_record
from scripts.paths import ROOT

FIGURE = "docs/recovery.png"
RENDERED_FIGURE = "_site/index_files/figure-html/fig-people-output-1.png"
FIGURE_SLACK = 25  # out of 255, once blurred; Monte Carlo error alone gives up to about 15
SECTION = re.compile(r"(?<=^## Results\n\n).*?(?=^## )", re.MULTILINE | re.DOTALL)
RESULTS = """\
<!-- `./run python -m scripts.site.readme` writes this section and the figure from a render. -->

- **Vowels.** Coretta's published coefficients and ratios are reproduced to within {gap}. In
  disyllables, a vowel is about {en_di}% longer before a voiced stop in English, {it_di}% in
  Italian and {po_di}% in Polish. The data leave open whether those differ.
- **Words.** Allowing for the choice of words makes those intervals about {widening} times as
  wide, and all stay above zero. More speakers alone are unlikely to settle whether English is
  ahead: an 80% chance takes about {speakers} speakers and {pairs} minimal pairs of each language.
- **Response times.** With {subjects} subjects of {trials} trials, {covered} of the group's
  {intervals} intervals hold the truth. A person's drift towards the correct response correlates
  with the truth at {v1}, but their drift towards the wrong one at only {v2}, the worst of their
  {parameters} parameters (above).
- **Calibration.** Over {studies} simulated studies, the vowel model passes the test of
  [simulation-based calibration](docs/validation.qmd) for {vowels} quantities. The LBA passes it
  for {lba}, and for {lba_again} on {more} more.

"""


class Number(NamedTuple):
    """An estimate as it is written, and how far another processor's draws may move it."""

    value: float
    form: str
    slack: float


def values(root: Path) -> dict[str, Number | str]:
    """What goes into `RESULTS`. Text has to be matched exactly."""

    def result(name: str) -> pl.DataFrame:
        return pl.read_csv(root / f"data/results/{name}.csv")

    def passes(checks: pl.DataFrame) -> str:
        return f"{checks['uniform'].sum()} of {len(checks)}"

    gap = max(coretta.compare(result(name), name)[1] for name in ("02-summary", "02-ratios"))
    ratios = dict(result("02-ratios").select("variable", "median").rows())
    effects = result("05-effects").filter(pl.col("context").str.contains("disyllables"))
    without_words, with_words = (
        (e["q95"] - e["q5"]).to_numpy() for e in effects.partition_by("model")
    )
    plan, design = result("05-plan").row(0, named=True), result("03-design").row(0, named=True)
    group = result("03-summary")
    r = dict(result("03-subjects").group_by("parameter").agg(pl.corr("mean", "truth")).rows())
    if min(r.values()) != r["v2"]:
        raise ValueError("The README says that the wrong response's drift is recovered worst.")
    # The site shows these long runs from the tables that the benchmarks keep.
    longer = pl.read_csv(root / "benchmarks/results/calibration.csv")
    again = pl.read_csv(root / "benchmarks/results/lba-ranks.csv")
    return {
        "gap": Number(np.ceil(1000 * gap) / 1000, ".3f", 0.005),
        **{c: Number(100 * (ratios[c] - 1), ".0f", 1) for c in ("en_di", "it_di", "po_di")},
        "widening": Number((with_words / without_words).mean(), ".1f", 0.2),
        "speakers": Number(plan["speakers"], "d", 0.15 * plan["speakers"]),
        "pairs": Number(plan["pairs"], "d", 0.15 * plan["pairs"]),
        "subjects": str(design["subjects"]),
        "trials": str(design["trials"]),
        "covered": Number(len(group.filter(plots.COVERED)), "d", 1),
        "intervals": str(len(group)),
        "v1": Number(r["v1"], ".2f", 0.01),
        "v2": Number(r["v2"], ".2f", 0.03),
        "parameters": str(len(r)),
        "studies": f"{longer['replicates'][0]:,}",
        "vowels": passes(longer.filter(model="vowels")),
        "lba": passes(longer.filter(model="LBA")),
        "lba_again": passes(again),
        "more": f"{again['replicates'][0]:,}",
    }


def write(root: Path) -> None:
    """Put the render's results and figure in place."""
    written = {
        name: format(value.value, value.form) if isinstance(value, Number) else value
        for name, value in values(root).items()
    }
    readme = root / "README.md"
    readme.write_text(SECTION.sub(RESULTS.format(**written), readme.read_text()))
    note = PngInfo()
    note.add_text("draws", _draws(root))
    Image.open(root / RENDERED_FIGURE).save(root / FIGURE, pnginfo=note)


def stale(root: Path) -> list[str]:
    """What the README has that does not follow from the render: its wording, values or figure."""
    pattern = "".join(
        re.escape(words) + (f"(?P<{name}>.+?)" if name else "")
        for words, name, _, _ in Formatter().parse(RESULTS)
    )
    if not (said := re.search(f"## Results\n\n{pattern}## ", (root / "README.md").read_text())):
        return ["wording"]
    names = [name for name, value in values(root).items() if not _agrees(said[name], value)]
    return names if _figure_agrees(root) else [*names, "figure"]


def _agrees(said: str, value: Number | str) -> bool:
    if isinstance(value, Number):
        return abs(float(said) - value.value) <= value.slack
    return said == value


def _figure_agrees(root: Path) -> bool:
    """The same draws must give the same picture, and others one that is alike when blurred."""
    ours, rendered = Image.open(root / FIGURE), Image.open(root / RENDERED_FIGURE)
    slack = 0 if ours.info.get("draws") == _draws(root) else FIGURE_SLACK
    one, other = (
        np.asarray(picture.convert("RGB").filter(ImageFilter.GaussianBlur(20)), float)
        for picture in (ours, rendered)
    )
    return one.shape == other.shape and abs(one - other).max() <= slack


def _draws(root: Path) -> str:
    """A digest of the table that the figure shows."""
    return hashlib.sha256((root / "data/results/03-subjects.csv").read_bytes()).hexdigest()


if __name__ == "__main__":
    try:
        checked_record(ROOT)
    except Refused as reason:
        sys.exit(f"The README was not changed. {reason}")
    write(ROOT)
    print(f"Wrote the README's results and {FIGURE}")
