"""Every example and command in the README and the manual is run, here or by a test that it names.

A page's `python` blocks run in order, in one process and an empty folder that holds `trials.csv`.
A line of an `sh` block is run too, unless `.ci/run` has it. On the line before a block,
`<!-- tested by tests/FILE::TEST -->` hands it to that test, and `<!-- untested -->` excuses it if
the page says so. The render runs `{python}` chunks.
"""

import os
import re
import subprocess
import sys
import textwrap
from typing import NamedTuple

import polars as pl
import pytest
from conftest import ROOT

PAGES = [*ROOT.glob("README.md"), *ROOT.glob("index.qmd"), *sorted(ROOT.glob("docs/*.qmd"))]
BLOCK = re.compile(
    r"(?:<!-- (?P<note>tested by \S+|untested) -->\s*\n)?"
    r"^ *(?P<fence>`{3,}) *(?:\{\.)?(?P<language>[^\s}`]*)[^\n`]*\n(?P<code>.*?)^ *(?P=fence)$",
    re.DOTALL | re.MULTILINE,
)


class Block(NamedTuple):
    note: str
    language: str
    code: str


def check(text, folder):
    """Fail unless all that a page shows is accounted for and works."""
    blocks = [
        Block(found["note"] or "", found["language"], textwrap.dedent(found["code"]))
        for found in BLOCK.finditer(text)
    ]
    for note, language, code in blocks:
        is_command = language in ("bash", "shell", "console") or re.search(r"^\./run ", code, re.M)
        assert language == "sh" or note or not is_command, f"belongs in an sh block: {code}"
        if note == "untested":
            assert "untested" in BLOCK.sub("", text).lower(), (
                "the page must say that it is untested"
            )
        elif note:
            file, _, test = note.removeprefix("tested by ").partition("::")
            assert f"def {test}(" in (ROOT / file).read_text(), f"no such test: {note}"
        elif language == "sh":
            run_commands(code)
    if examples := [b.code for b in blocks if b.language == "python" and not b.note]:
        run_examples("\n".join(examples), folder)


def run_commands(code):
    lines = (
        re.sub(r"(^|\s)#.*", "", line).strip() for line in code.replace("\\\n", "").split("\n")
    )
    in_ci = {"", ".ci/run", *(ROOT / ".ci/run").read_text().splitlines()}
    for command in (line for line in lines if line not in in_ci):
        succeed(["bash", "-c", command], cwd=ROOT)


def run_examples(code, folder):
    trials = pl.read_csv(ROOT / "tests/reference/blog-trials.csv")
    trials.filter(pl.col("subject") <= 4).write_csv(folder / "trials.csv")
    (folder / "examples.py").write_text(code)
    apart = {"PYTHONPATH": str(ROOT), "SFR_REPORT": str(folder), "MPLBACKEND": "agg"}
    succeed([sys.executable, "examples.py"], cwd=folder, env=os.environ | apart)


def succeed(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[-1]} failed:\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_shows_works(page, tmp_path):
    check(page.read_text(), tmp_path)


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("```python\nx = 0\n```\n\n1. Then:\n\n   ```{.python}\n   1 / x\n   ```", "ZeroDivision"),
        ("```{python}\n1\n```\n\n```sh\n./run pytest  # in CI\nfalse\n```", "false failed"),
        ("```bash\ntrue\n```", "belongs in an sh block"),
        ("<!-- tested by tests/test_run.py::test_absent -->\n```sh\ntrue\n```", "no such test"),
        ("<!-- untested -->\n```python\n1\n```", "must say that it is untested"),
    ],
)
def test_a_faulty_page_is_caught(page, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        check(page, tmp_path)
