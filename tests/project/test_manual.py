"""Every example and command in the README and the manual is run, here or by a test that it names.

A page's `python` blocks run in order, in one process and an empty folder.
A line of an `sh` block is run too, unless `.ci/run` or another test has it. On the line before a
block, `<!-- tested by tests/FILE::TEST -->` hands it to that test by way of the fixture `shown`,
and `<!-- untested -->` excuses it if the page says so. The render runs `{python}` chunks.
"""

import os
import re
import subprocess
import sys

import pytest
from documented import BLOCK, PAGES, ROOT, blocks, handed_to


def check(text, folder):
    """Fail unless all that a page shows is accounted for and works."""
    in_ci = map(str.strip, (ROOT / ".ci/run").read_text().splitlines())
    elsewhere = {".ci/run --all", *in_ci, *handed_to()}
    for block in blocks(text):
        note, language, code = block
        is_command = language in ("bash", "shell", "console") or re.search(r"^\./run ", code, re.M)
        assert language == "sh" or note or not is_command, f"belongs in an sh block: {code}"
        if note == "untested":
            prose = BLOCK.sub("", text).lower()
            assert "untested" in prose, "the page must say that it is untested"
        elif note:
            file, _, test = note.removeprefix("tested by ").partition("::")
            takes_it = re.search(rf"def {test}\([^)]*\bshown\b", (ROOT / file).read_text())
            assert takes_it, f"no such test takes `shown`: {note}"
        elif language == "sh":
            for command in (piece for piece in block.pieces if piece not in elsewhere):
                succeed(["bash", "-c", command], cwd=ROOT)
    if examples := [b.code for b in blocks(text) if b.language == "python" and not b.note]:
        run_examples("\n".join(examples), folder)


def run_examples(code, folder):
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
        ("<!-- tested by tests/conftest.py::compendium -->\n```sh\ntrue\n```", "no such test"),
        ("<!-- untested -->\n```python\n1\n```", "must say that it is untested"),
    ],
)
def test_a_faulty_page_is_caught(page, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        check(page, tmp_path)
