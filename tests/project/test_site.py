"""Every page of the rendered site in Chromium, with a control page for each fault looked for."""

import os
import re
import shlex
import shutil
import subprocess
from urllib.parse import unquote, urlsplit
from urllib.request import urlopen

import pytest
import yaml
from browsing import DESKTOP, PHONE, from_disk, served
from conftest import ROOT, after_a_render, run
from playwright.sync_api import expect

PAGES = yaml.safe_load((ROOT / "_quarto.yml").read_text())["project"]["render"]
VIEWS = {"phone, from disk": (from_disk, PHONE), "desktop, served": (served, DESKTOP)}
AXE = ROOT / "build/node_modules/axe-core/axe.min.js"  # .ci/run installs it
# Every rule that axe-core runs by default. From disk it cannot fetch style sheets ahead.
AUDIT = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
  return violations.flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.html}`));
}"""
LOOK = r"""async () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const markup = selector => all(selector).map(element => element.outerHTML.slice(0, 200));
  all("details").forEach(details => details.open = true);
  all(".callout-collapse").forEach(folded => folded.classList.add("show"));
  await document.fonts.ready;
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  const scrolls = box =>
    box.scrollWidth > box.clientWidth + 2 && getComputedStyle(box).overflowX === "auto";
  const main = document.querySelector("main").cloneNode(true);
  main.querySelectorAll("pre, code, math, .math, script, style").forEach(part => part.remove());
  const prose = pattern => main.textContent.match(pattern) ?? [];
  const width = document.documentElement.scrollWidth;
  const colophon = document.querySelector("#colophon")?.textContent ?? "";
  return {
    "unresolved reference": [
      ...markup(".quarto-unresolved-ref"),
      ...prose(/@(fig|tbl|eq|sec)-\S+/g),
      ...all(".citation strong").map(key => key.textContent).filter(key => key.endsWith("?")),
    ],
    "untypeset formula": [
      ...markup(".math:not(:has(.katex)), .katex-error, merror"),
      ...prose(/\$\$|\$\S[^$\n]*\$|\\[a-zA-Z]{2,}/g),
    ],
    "figure without alt text":
      all("main img").filter(image => !image.alt.trim()).map(image => image.src),
    "sideways scroll": width > innerWidth ? [`${width} px`] : [],
    "scroll with no sign": all("main *")
      .filter(box => scrolls(box) && getComputedStyle(box).boxShadow === "none")
      .map(box => box.outerHTML.slice(0, 200)),
    "stray output": [
      ...markup(".cell-output-stderr, .cell-output-error"),
      ...prose(/^:::.*/gm),
    ],
    "no colophon": /Quarto \d.*Python \d.*Seeds: \S/s.test(colophon) ? [] : [colophon],
  };
}"""
CONTROLS = [
    ("console error", "<script>console.error('no')</script>"),
    ("console error", "<script>undefinedName</script>"),
    ("console error", '<img src="absent.png" alt="Nothing">'),
    ("outside request", '<script>fetch("http://localhost:" + location.port)</script>'),
    ("broken link", "[page](absent.qmd)"),
    ("broken link", "[section](../index.qmd#absent)"),
    ("unresolved reference", "See @fig-absent."),
    ("unresolved reference", "See @absent2020."),
    ("untypeset formula", r"$\absent{x}$"),
    ("untypeset formula", r"$\alpha $"),
    ("figure without alt text", "![](../docs/theme/icon.svg)"),
    ("sideways scroll", '<div style="width: 400px">wide</div>'),
    (
        "scroll with no sign",
        '<div style="overflow: auto"><hr style="width: 400px"></div>',
    ),
    ("stray output", '<div class="cell-output-stderr">UserWarning</div>'),
    ("no colophon", "<script>onload = () => colophon.remove()</script>"),
]


def faults(browser, site, name, way=from_disk, screen=PHONE):
    """What is wrong with a page: each kind of fault found, with its instances."""
    errors, outside = [], []
    with way(site) as base, browser.new_context(**screen) as context:

        def stop(route):
            outside.append(route.request.url)
            route.abort()

        context.route(lambda url: not url.startswith(base), stop)
        page = context.new_page()
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(base + name)  # a busy machine's network falls idle before the page has loaded
        page.wait_for_load_state("networkidle")
        found = page.evaluate(LOOK) | {"console error": errors, "outside request": outside}
        if AXE.exists():
            page.add_script_tag(path=AXE)
            found["inaccessible"] = page.evaluate(AUDIT)
        links = page.evaluate("[...document.querySelectorAll('a[href]')].map(a => a.href)")
    inside = {link for link in links if link.startswith(("http://127.0.0.1", "file:"))}
    found["broken link"] = [link for link in inside if is_broken(site, base, link)]
    return {kind: instances for kind, instances in found.items() if instances}


def is_broken(site, base, link):
    parts = urlsplit(link.removeprefix(base))
    target = site / unquote(parts.path)
    if target.is_dir() and link.startswith("http"):  # from disk it is a listing
        target /= "index.html"
    if not link.startswith(base) or not target.is_file() or target.suffix == ".qmd":
        return True
    return bool(parts.fragment) and f' id="{unquote(parts.fragment)}"' not in target.read_text()


@after_a_render
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("page", PAGES)
def test_a_page_of_the_site_has_no_fault(browser, page, view):
    name = page.removeprefix("/").removesuffix(".qmd") + ".html"
    assert faults(browser, ROOT / "_site", name, *VIEWS[view]) == {}
    assert str(ROOT) + "/" not in (ROOT / "_site" / name).read_text()


@after_a_render
@pytest.mark.parametrize(
    ("query", "explanation"),
    [
        ("R-hat", "four chains, and is 1 if they agree"),
        ("draw_truth", "The group is drawn from prior"),
    ],
)
def test_search_finds_what_explains_a_term(browser, query, explanation):
    with from_disk(ROOT / "_site") as base, browser.new_context(**DESKTOP) as context:
        page = context.new_page()
        page.goto(base + "index.html")
        page.locator("#quarto-search input").fill(query)
        page.locator(".aa-Item a").first.click()
        page.wait_for_url("**/*.html*#*")
        expect(page.locator("section:target")).to_contain_text(explanation)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", ["index.html", "docs/own-durations.html"])
def test_a_sound_page_passes(browser, rendered, name, view):
    assert faults(browser, rendered / "_site", name, *VIEWS[view]) == {}


@pytest.fixture
def axe():
    if not AXE.exists():
        (pytest.fail if "CI" in os.environ else pytest.skip)("axe-core is not installed")


@pytest.mark.parametrize("button", [".quarto-btn-toggle", "#quarto-code-tools-source"])
def test_axe_passes_the_open_menu_and_source(browser, rendered, axe, button):
    with browser.new_context(**PHONE, reduced_motion="reduce") as context:
        page = context.new_page()
        page.goto((rendered / "_site/index.html").as_uri())
        page.locator(button).tap()
        expect(page.locator("#quarto-sidebar.show, .modal.show")).to_be_visible()
        page.add_script_tag(path=AXE)
        assert page.evaluate(AUDIT) == []


def test_axe_finds_faint_text_and_a_nameless_button(browser, compendium, axe):
    home = compendium / "_site/index.html"
    faulty = '<p style="color: #bbb">Faint</p><button></button></main>'
    home.write_text(home.read_text().replace("</main>", faulty))
    found = faults(browser, home.parent, home.name)["inaccessible"]
    assert {instance.partition(":")[0] for instance in found} == {"button-name", "color-contrast"}


@pytest.fixture(scope="module")
def controls(rendered, tmp_path_factory):
    """The stand-in site, with one faulty page for each control."""
    project = shutil.copytree(rendered, tmp_path_factory.mktemp("controls") / "project")
    settings = yaml.safe_load((project / "_quarto.yml").read_text())
    settings["project"]["render"].append("/controls/*.qmd")
    (project / "_quarto.yml").write_text(yaml.safe_dump(settings))
    (project / "controls").mkdir()
    for number, (_, body) in enumerate(CONTROLS):
        (project / f"controls/{number}.qmd").write_text(f"---\ntitle: Control\n---\n\n{body}\n")
    run(project, "quarto", "render", "controls")
    return project / "_site"


@pytest.mark.parametrize("number", range(len(CONTROLS)), ids=[kind for kind, _ in CONTROLS])
@pytest.mark.slow
def test_each_fault_is_caught(browser, controls, number):
    assert CONTROLS[number][0] in faults(browser, controls, f"controls/{number}.html", served)


def test_a_link_to_a_folder_is_broken_only_from_disk(browser, compendium):
    home = compendium / "_site/index.html"
    home.write_text(home.read_text().replace("</main>", '<a href="./">Home</a></main>'))
    assert list(faults(browser, home.parent, home.name, from_disk)) == ["broken link"]
    assert faults(browser, home.parent, home.name, served) == {}


def test_a_reader_can_search_copy_code_and_see_the_source(browser, rendered):
    allowed = ["clipboard-read", "clipboard-write"]
    with served(rendered / "_site") as base, browser.new_context(permissions=allowed) as context:
        page = context.new_page()
        page.goto(base + "docs/own-durations.html")
        page.locator("#quarto-search input").fill("kumquat")
        page.locator(".aa-Item a").first.click()
        expect(page.locator("h1.title")).to_have_text("Home")
        page.locator("main pre").first.hover()
        page.locator("main .code-copy-button").first.click()
        assert page.evaluate("navigator.clipboard.readText()") == 'print("copy me")'
        page.locator("#quarto-code-tools-source").click()
        expect(page.locator(".modal.show")).to_contain_text("weighs $e^x$ [@innes2021]")


def test_maths_is_typeset_with_no_server(browser, rendered):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto((rendered / "_site/index.html").as_uri())
        expect(page.locator("main .katex-html")).to_have_text("ex")


def test_the_site_can_be_served_by_python(rendered, shown):
    any_port = shown.next({"python": "python -u", "_site": "_site 0"})
    command = shlex.split(any_port)
    with subprocess.Popen(command, cwd=rendered, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://[^)]+", server.stdout.readline())[0]
            assert b"kumquat" in urlopen(address).read()
        finally:
            server.terminate()


@pytest.mark.slow
def test_pip_and_quarto_render_without_the_run_script(browser, compendium, tmp_path, shown):
    """The new environment borrows this one's packages, and has no KaTeX."""
    script = f"""
        set -e
        unset CONDA_PREFIX QUARTO_PYTHON JUPYTER_PREFER_ENV_PATH
        python -m venv --system-site-packages --without-pip "$0"
        . "$0/bin/activate"
        {shown.next({"install": "install --no-index"})}
        {shown.next()}
    """
    run(compendium, "bash", "-c", script, tmp_path / "venv")
    assert "<msup><mi>e</mi><mi>x</mi></msup>" in (compendium / "_site/index.html").read_text()
    assert faults(browser, compendium / "_site", "docs/own-durations.html") == {}
