"""What a reader does with a page: on a desktop or a phone, by keyboard and on paper.

Each is tried on a sample site, from disk and served, and on a report. The control is the same
site as Quarto makes it by itself, on which each must fail.
"""

import base64
import re
import shutil

import pytest
import yaml
from browsing import DESKTOP, PHONE, from_disk, served
from conftest import FRAME, ROOT, copy_of, run
from playwright.sync_api import expect

PICTURE = base64.b64encode((ROOT / "docs/recovery.png").read_bytes()).decode()
FILLER = "Words that fill the page. " * 150
SAMPLE = f"""---
title: Sample
---

## Timings

| Seconds | R-hat |
|---|---|
| 1 | 1.01 |

## Convergence

R-hat compares chains [@vehtari2021]. {FILLER} An R-hat near 1 says that they agree.

![A picture.](data:image/png;base64,{PICTURE}){{#fig-picture fig-alt="Points" width=672}}

## Formula

$$
{" + ".join("abcdefghijklmnopqrstuvw")}
$$

::: {{.callout-tip collapse="true" title="The program"}}
Folded away.
:::

{FILLER}

## Last

{FILLER}
"""


def search_puts_the_explanation_first(page):
    page.locator("#quarto-search input").fill("R-hat")
    expect(page.locator(".aa-Item .search-result-section").first).to_have_text("Convergence")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("#convergence$"))


def the_title_leads_home(page):
    page.locator(".sidebar-title > a").click()
    expect(page.locator("h1.title")).to_have_text("Home")


def the_contents_follow(page):
    page.evaluate("formula.scrollIntoView({behavior: 'instant'})")
    expect(page.locator("#TOC .active")).to_have_text("Formula")


def the_contents_are_listed(page):
    summary = page.locator("main").get_by_text("On this page")
    expect(summary).to_be_in_viewport()
    summary.tap()
    page.get_by_role("link", name="Formula", exact=True).tap()
    expect(page.locator("#formula h2")).to_be_in_viewport()


def a_tap_enlarges_a_figure(page):
    small = page.locator("#fig-picture img")
    assert small.bounding_box()["width"] < 390
    small.tap()
    large = page.get_by_role("dialog").get_by_alt_text("Points")
    expect(large).to_be_visible()
    assert large.bounding_box()["width"] >= 672
    assert large.bounding_box()["x"] >= 0  # or its left edge could not be scrolled to
    page.get_by_role("button", name="Close").tap()
    expect(large).to_be_hidden()


def a_wide_formula_shows_that_it_scrolls(page):
    formula = page.locator(".math.display")
    expect(formula).to_have_css("box-shadow", re.compile("inset"))
    assert "Scroll" in formula.evaluate("box => getComputedStyle(box, '::after').content")
    formula.evaluate("box => box.scrollLeft = box.scrollWidth")
    expect(formula).to_have_css("box-shadow", "none")


def a_key_unfolds_a_callout(page):
    for key, is_open in [("Enter", True), ("Space", False)]:
        page.locator(".callout-header").press(key)
        expect(page.locator(".callout-body")).to_be_visible(visible=is_open)
        expect(page.locator(".collapsing")).to_have_count(0)


def the_first_tab_skips_to_the_text(page):
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Skip to the text")
    expect(page.locator(":focus")).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("main :focus")).to_have_count(1)


def the_menu_and_search_buttons_show_focus(page):
    page.keyboard.press("Tab")
    for button in map(page.locator, [".quarto-btn-toggle", ".quarto-search-button"]):
        without = button.screenshot(animations="disabled")
        button.focus()
        assert button.screenshot(animations="disabled") != without


def print_starts_with_the_title(page):
    page.emulate_media(media="print")
    for part in ["#quarto-header", "#contents-folded", ".code-tools-button"]:
        expect(page.locator(part)).to_be_hidden()
    assert page.locator("h1.title").bounding_box()["y"] < 40


OF_ANY_PAGE = {
    the_contents_follow: DESKTOP,
    the_contents_are_listed: PHONE,
    a_tap_enlarges_a_figure: PHONE,
    a_wide_formula_shows_that_it_scrolls: PHONE,
    a_key_unfolds_a_callout: DESKTOP,
    the_first_tab_skips_to_the_text: DESKTOP,
    print_starts_with_the_title: PHONE,
}
CHECKS = OF_ANY_PAGE | {
    search_puts_the_explanation_first: DESKTOP,
    the_title_leads_home: DESKTOP,
    the_menu_and_search_buttons_show_focus: PHONE,
}


def attempt(check, browser, way, folder, name="docs/sample.html"):
    with way(folder) as base, browser.new_context(**CHECKS[check]) as context:
        page = context.new_page()
        page.goto(base + name)
        check(page)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A project of the sample and a home page, with the site's settings."""
    project = copy_of(tmp_path_factory.mktemp("sample"), *FRAME)
    pages = {"docs/sample.qmd": SAMPLE, "index.qmd": "---\ntitle: Home\n---\n"}
    settings = yaml.safe_load((ROOT / "_quarto.yml").read_text())
    settings["project"]["render"] = settings["website"]["sidebar"]["contents"] = list(pages)
    for name, text in (pages | {"_quarto.yml": yaml.safe_dump(settings)}).items():
        (project / name).write_text(text)
    run(project, "quarto", "render")
    return project


@pytest.fixture(scope="module")
def report(sample):
    run(sample, "python", "-m", "scripts.report", "docs/sample.qmd")
    (folder,) = sample.glob("reports/*")
    return folder


@pytest.fixture(scope="module")
def bare(sample, tmp_path_factory):
    """The sample site with no theme or script of ours."""
    project = shutil.copytree(sample, tmp_path_factory.mktemp("bare") / "project")
    settings = yaml.safe_load((project / "_quarto.yml").read_text())
    del settings["project"]["post-render"], settings["format"]["html"]["theme"]
    settings["filters"] = [f for f in settings["filters"] if "scripts.lua" not in f["path"]]
    (project / "_quarto.yml").write_text(yaml.safe_dump(settings))
    run(project, "quarto", "render")
    return project / "_site"


@pytest.mark.parametrize("way", [from_disk, served])
@pytest.mark.parametrize("check", CHECKS)
def test_on_the_site(browser, sample, check, way):
    attempt(check, browser, way, sample / "_site")


@pytest.mark.parametrize("check", OF_ANY_PAGE)
def test_in_a_report(browser, report, check):
    attempt(check, browser, from_disk, report, "report.html")


def test_a_report_holds_each_figure_once(report):
    shown = re.sub(r'(?s)<div class="modal.*', "", (report / "report.html").read_text())
    assert shown.count(PICTURE) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "way"),
    [*((check, from_disk) for check in CHECKS), (search_puts_the_explanation_first, served)],
)
def test_each_fails_with_quarto_alone(browser, bare, check, way):
    expect.set_options(timeout=1000)
    try:
        with pytest.raises(AssertionError):
            attempt(check, browser, way, bare)
    finally:
        expect.set_options(timeout=None)
