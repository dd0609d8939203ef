"""The README's results and figure follow from the last render, and a stale one is caught."""

import re
import shutil

import pytest
from conftest import ROOT, after_a_render, copy_of
from PIL import Image, ImageDraw, ImageOps

from scripts.site import readme

pytestmark = after_a_render


@pytest.fixture
def fresh(tmp_path):
    """The render's results, and a README just written from them."""
    copy_of(tmp_path, "README.md", readme.FIGURE, readme.RENDERED_FIGURE, "benchmarks/results")
    shutil.copytree(ROOT / "data/results", tmp_path / "data/results")
    readme.write(tmp_path)
    assert readme.stale(tmp_path) == []
    return tmp_path


def test_the_readme_follows_from_the_render():
    assert readme.stale(ROOT) == [], "Run `./run python -m scripts.site.readme`."


@pytest.mark.parametrize(
    ("fault", "old", "new"),
    [
        ("v2", r"at only 0\.\d+", "at only 0.99"),
        ("trials", r"subjects of \d+ trials", "subjects of 1 trials"),
        ("wording", "leave open", "settle"),
    ],
)
def test_a_stale_result_is_caught(fresh, fault, old, new):
    text = fresh / "README.md"
    text.write_text(re.sub(old, new, text.read_text()))
    assert readme.stale(fresh) == [fault]


def test_only_other_draws_excuse_a_small_change_in_the_figure(fresh):
    rendered = Image.open(fresh / readme.RENDERED_FIGURE)
    ImageDraw.Draw(rendered).text((5, 5), "A new label", fill="black")
    rendered.save(fresh / readme.RENDERED_FIGURE)
    assert readme.stale(fresh) == ["figure"]

    with (fresh / "data/results/03-subjects.csv").open("r+") as table:
        header, *rows = table.readlines()
        table.seek(0)
        table.writelines([header, *reversed(rows)])
    assert readme.stale(fresh) == []

    ImageOps.mirror(rendered).save(fresh / readme.RENDERED_FIGURE)
    assert readme.stale(fresh) == ["figure"]
