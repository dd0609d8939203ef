"""A reader's report, made from a stand-in page, leaves no trace outside its own folder."""

import shlex
from pathlib import Path
from urllib.request import urlopen

import pytest
from bs4 import BeautifulSoup
from conftest import files, run, shell
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts import archive
from scripts.report import options as typed

PAGE = "docs/own-durations.qmd"
LABEL = "<b>x</b> $x$ *Zebedee*"


@pytest.fixture
def project(compendium):
    (compendium / "my data.csv").write_text(f"who,ms,007\n{LABEL},2.5,1\nb,4,2\n")
    return compendium


def git_status(project):
    return run(project, "git", "status", "--porcelain", "-uall").stdout.splitlines()


def published(project):
    """All that the site, the archive or git can see."""
    zipped = archive.make(project).read_bytes()
    return files(project / "_site"), files(project / "data"), zipped, git_status(project)


def test_a_report_goes_to_a_folder_of_its_own(project):
    before, earlier = published(project), files(project)
    done = run(project, "quarto", "render", PAGE, "-P", "data:my data.csv", "-P", "column:007")

    (folder,) = project.glob("reports/my-data-*")
    assert done.stdout == f"The report is {folder / 'report.html'}\n"
    assert (folder / "results/total.csv").read_text() == f"who,007\n{LABEL},3\n"
    assert len(list(folder.glob("cache/total-*.pkl"))) == 1
    page = BeautifulSoup((folder / "report.html").read_text(), "html.parser")
    assert f"The first is {LABEL}, with" in page.main.text
    assert page.main.td.text == LABEL
    (link,) = page.select("main p a, main figcaption a")
    assert link["download"] == "total.csv"
    assert urlopen(link["href"]).read() == (folder / "results/total.csv").read_bytes()
    assert not page.select("script[src]:not([src^='data:']), link[href]:not([href^='data:'])")

    assert published(project) == before
    traces = [n for n, content in files(project).items() if b"Zebedee" in content]
    assert not [n for n in traces if n not in earlier and not n.startswith("reports/")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-P", "data:absent.csv"], "absent.csv: No such file"),
        (["-P", "data:my data.csv", "-P", "colum:ms"], "no parameter `colum`. It has data, column"),
        (["-P", "data:my data.csv", "-o", "../a.html"], "with no folder"),
        (["-P", "data:my data.csv", "-P", "model:[b:, [+v]x]"], "in quotation marks"),
        (["-P", "my data.csv"], "write -P NAME:VALUE"),
        pytest.param(
            ["-P", "data:my data.csv", "-P", "column:absent"],
            "No report was made",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_failed_report_says_why_and_leaves_the_site_alone(project, options, message):
    before = published(project)
    done = run(project, "quarto", "render", PAGE, *options, check=False)
    assert done.returncode
    assert message in done.stdout
    assert "Traceback" not in done.stdout
    assert published(project) == before


def test_options_reach_the_page_as_typed_without_the_run_script(project, shown):
    command = shown.next({"vowels.csv": "'my data.csv'"})
    options = """-P label:08 -P "model:{v: [no, '[+voice]', 1.10], sd: 1e-1, w: null}" """
    done = shell(project, f"{command} {options} -o 'for Zoë.html'")
    report = Path(done.stdout.rpartition("The report is ")[2].strip())
    assert report.name == "for Zoë.html"
    received = "08", {"v": ["no", "[+voice]", "1.10"], "sd": 0.1, "w": None}
    assert f"Given {received}." in BeautifulSoup(report.read_text(), "html.parser").main.text


def test_a_pages_parameters_are_read_and_not_run(tmp_path):
    chunk = "#| tags: [parameters]\ndata = ''\nshare: float = 0.1\nother = 1 / 0\n"
    (page := tmp_path / "page.qmd").write_text(f"```{{python}}\n{chunk}```\n")
    assert typed.defaults(page) == {"data": "", "share": 0.1, "other": None}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text("01e.+-:[]{},# no").filter(lambda text: text != "null"), st.floats(-1e30, 1e30))
def test_text_stays_text_and_a_number_a_number(text, number):
    assert typed.from_text(text, default="") == text
    assert typed.from_text("null", default=text) is None
    assert typed.from_text(f"{{x: {number}}}", default=None) == {"x": number}


LABELS = st.text("ab1 '\"$!=:,[{é", min_size=1).filter(
    lambda label: not typed.NUMBER.fullmatch(label)
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(LABELS, st.dictionaries(LABELS, LABELS | st.integers() | st.lists(LABELS), min_size=1))
def test_the_options_that_a_message_shows_come_back_through_a_shell(where, mapping):
    words = shlex.split(typed.as_typed({"where": where, "labels": mapping}))
    assert words[::2] == ["-P", "-P"] and words[1] == f"where:{where}"
    assert typed.from_text(words[3].removeprefix("labels:"), None) == mapping


def test_a_file_of_options_is_read_as_typed():
    text, defaults = "rate: ~\nvary:\nvoiced: 01\nshare: 0.1", {"rate": "rate", "voiced": ""}
    expected = {"rate": None, "vary": None, "voiced": "01", "share": 0.1}
    assert typed.from_yaml(text, defaults) == expected


@pytest.mark.slow
def test_a_failed_rerun_leaves_the_last_report_whole(project):
    command = ["quarto", "render", PAGE, "-P", "data:my data.csv"]
    with (project / PAGE).open("a") as page:
        page.write('\n```{python}\nassert total["ms"][0] < 100\n```\n')
    run(project, *command)
    (folder,) = project.glob("reports/my-data-*")
    (folder / "results/mine.csv").write_text("mine")
    before = files(folder)

    (project / "my data.csv").write_text("who,ms\na,500\n")
    assert "the earlier report.html, unchanged" in run(project, *command, check=False).stdout
    assert before.items() < files(folder).items()  # and the finished fit

    (project / "my data.csv").write_text("who,ms\na,50\n")
    run(project, *command)
    after = files(folder)
    assert after["results/total.csv"] == b"who,ms\na,50\n" and after["results/mine.csv"] == b"mine"
    assert after["report.html"] != before["report.html"]
    assert not list(project.glob("reports/_draft*"))


@pytest.mark.parametrize("typed_into_the_page", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_quarto_by_itself_publishes_no_readers_file(project, typed_into_the_page):
    before, arguments = files(project / "data/results"), [PAGE, "-P", "data:my data.csv"]
    if typed_into_the_page:
        page, arguments = project / PAGE, []
        page.write_text(page.read_text().replace('data = ""', 'data = "my data.csv"'))
    done = run(project, "env", "quarto", "render", *arguments, check=False)
    assert done.returncode and "python -m scripts.report PAGE" in done.stdout
    assert files(project / "data/results") == before
    assert not [name for name, page in files(project / "_site").items() if b"Zebedee" in page]


def test_git_ignores_a_readers_data_fits_and_reports(rendered):
    assert git_status(rendered) == ["?? docs/mine.qmd", "?? scripts/mine.py"]
