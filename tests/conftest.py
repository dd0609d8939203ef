"""What several test files share: no download, and a small stand-in for the whole compendium."""

import os
import shutil
import subprocess

import pytest
import yaml
from documented import ROOT, Shown

os.environ["SFR_DATA_URL"] = "off"

FRAME = [".gitignore", "CITATION.cff", "LICENSE", "docs/references.bib", "docs/theme"]
HOME_PAGE = """---
title: Home
seeds: "7 for nothing"
---

A kumquat weighs $e^x$ [@innes2021]. See [the how-to](docs/own-durations.qmd#total).

```python
print("copy me")
```
"""
HOW_TO_PAGE = """---
title: How to
---

```{python}
#| tags: [parameters]
data = ""
column = "ms"
label = "none"
model = None
```

```{python}
import polars as pl

from scripts import report
from scripts.helpers import cached, save_result
from scripts.style import table, text

file = report.source(data)
rows = pl.read_csv(file) if file else pl.DataFrame({"who": ["simulated"], "ms": [1.0]})
```

## Total

Given `{python} text((label, model))`.

The first is `{python} text(rows["who"][0])`, with $y_1$. Go [home](../index.qmd).

```{python}
#| label: tbl-total
#| tbl-cap: "Unrounded: [total.csv](../data/results/total.csv)."
def fit(rows, column):
    with open(".quarto/fits", "a") as log:
        print("fitted", file=log)
    return rows.select(pl.first("who"), pl.sum(column))

total = cached("total", fit, rows, column)
save_result(total, "total")
table(total)
```
"""
STRAYS = [
    "mine.csv",
    "Mine.XLSX",
    "mine.txt",
    "data/raw/mine.csv",
    "data/results/mine.csv",
    "data/cache/mine-0.pkl",
    "reports/mine/report.html",
    "_site/mine.html",
    "docs/mine.qmd",
    "scripts/mine.py",
    "data/derived/mine.csv",
]
after_a_render = pytest.mark.skipif(
    not (ROOT / "_site/render.json").exists(), reason="the site has not been rendered"
)


def run(project, *command, check=True):
    """`./run COMMAND` in a project, with its standard error folded into its output."""
    done = subprocess.run(
        [project / "run", *command],
        cwd=project,
        env=os.environ | {"PWD": str(project)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not (check and done.returncode), done.stdout
    return done


def shell(project, line, check=True):
    """A command as it would be typed in a project's folder."""
    return run(project, "bash", "-c", line, check=check)


def copy_of(folder, *names):
    """A project with these parts of ours, and all that any command needs."""
    for name in ("scripts", "run", ".python-version", "requirements.txt", *names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    return folder


def files(folder):
    """The bytes of each file under a folder."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def commit_all(folder):
    """Make a folder a git repository that holds whatever git does not ignore."""
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "-A"], ["commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *command], check=True, capture_output=True)


@pytest.fixture
def shown(request):
    """The commands and examples that the manual says are tested by this test."""
    failures = request.session.testsfailed
    shown = Shown(f"{request.path.relative_to(ROOT)}::{request.node.originalname}")
    yield shown
    has_passed = request.session.testsfailed == failures
    assert not (has_passed and shown.waiting), f"documented, but not run: {shown.waiting}"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ["google-chrome", "chromium", "chromium-browser"]))
    if not (path := next(found, None)):
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def checkpoints(monkeypatch, tmp_path):
    """The folder of automatic checkpoints, away from the user's own."""
    monkeypatch.setattr(
        "scripts.pmwg.sampler.checkpoint.user_cache_path", lambda name: tmp_path / name
    )
    return tmp_path / "pmwg"


@pytest.fixture(scope="session")
def small():
    """A finished fit of three subjects."""
    from few_trials import FEW, quick

    return quick(FEW, checkpoint=False)


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """The real frame and scripts around two small pages, rendered among a reader's stray files."""
    project = copy_of(tmp_path_factory.mktemp("stand-in") / "my compendium", *FRAME)
    pages = {"docs/own-durations.qmd": HOW_TO_PAGE, "index.qmd": HOME_PAGE}
    settings = yaml.safe_load((ROOT / "_quarto.yml").read_text())
    settings["project"]["render"] = [f"/{page}" for page in pages]
    settings["website"]["sidebar"]["contents"] = list(pages)
    for name, text in (pages | {"_quarto.yml": yaml.safe_dump(settings)}).items():
        (project / name).write_text(text)
    commit_all(project)
    for name in STRAYS:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("confidential\n")
    run(project, "quarto", "render")
    return project


@pytest.fixture
def compendium(rendered, tmp_path):
    """A copy of the stand-in, to change at will."""
    return shutil.copytree(rendered, tmp_path / "my copy")
