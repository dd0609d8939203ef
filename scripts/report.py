"""Turn a how-to page and a reader's file into a report, in a folder of its own under `reports/`.

`./run quarto render docs/own-durations.qmd -P data:FILE` comes here instead of going to Quarto.
The page is copied into the report's folder and rendered there as a project of one page, with
the cache and the results pointed at that folder too. Nothing is ever written to the site.

A page begins with these two chunks, the first tagged `parameters`:

    data = ""                    # and any other parameters

    from scripts import report
    file = report.source(data)   # the reader's file, or None on the site
    trials = pmwg.read_trials(file) if file else simulated

In a report, code is folded, links to other pages become text, and links to `data/results` lead to
its own tables. Prose for the site alone goes in `::: {.content-hidden when-meta="report"}`.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from IPython import get_ipython

from scripts.pmwg.tables import Table
from scripts.render import ROOT, note_software
from scripts.style import Prose, text

REPORTS = ROOT / "reports"


def source(data: str | None) -> Path | None:
    """The file that a page's `data` parameter names, if any.

    Plain `quarto render -P` cannot be kept from writing a finished page into the site. So there
    this makes the report by itself, and then stops that render.
    """
    if not data:
        return None
    kernel = get_ipython()
    assert kernel, "report.source is for a page that Quarto is rendering"
    if "SFR_REPORT" in os.environ:
        kernel.InteractiveTB.set_mode("Minimal")  # a fault in the file needs no traceback
        return Path(data)
    parameters: dict[str, Any] = {}
    injected = [cell for cell in kernel.user_ns["In"] if "# Injected Parameters" in cell]
    if not injected:
        raise Stopped('Leave `data = ""` in the page, which is published, and use `-P data:FILE`.')
    exec(injected[0], {}, parameters)
    page = Path(os.environ["QUARTO_DOCUMENT_PATH"], os.environ["QUARTO_DOCUMENT_FILE"])
    os.chdir(os.environ["PWD"])  # where the reader typed the command
    outcome = f"The report is {make(page, parameters)}"
    raise Stopped(f"{outcome}\nQuarto is stopped here on purpose, to keep it out of the site.")


def listed(labels: Iterable[object]) -> str:
    """A reader's labels in quotation marks, as Markdown that stays text."""
    return ", ".join(f"“{text(label)}”" for label in labels)


def account(table: Table, file: Path | None, sentences: Iterable[str]) -> Prose:
    """How many rows were kept, these sentences, and why the other rows were left out."""
    kept, dropped = len(table.frame), len(table.left_out)
    name = f"The file {listed([file.name])}" if file else "The simulated study"
    count = f"{name} has {kept + dropped:,} rows: {kept:,} were kept and {dropped:,} left out."
    reasons = [
        f"- {n:,} left out because {listed([column])} is {reason}: row{'s' * (n > 1)} {rows}."
        for column, reason, n, rows in table.tally().rows()
    ]
    return Prose(" ".join([count, *sentences]) + "\n\n" + "\n".join(reasons))


class Stopped(Exception):
    """Ends a render with a message and no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def make(page: Path, parameters: dict[str, Any], options: tuple[str, ...] = ()) -> Path:
    """Render a page with these parameters and further options for Quarto; return the report."""
    name = "simulated"
    known = defaults(page)
    if unknown := [key for key in parameters if key not in known]:
        raise Stopped(f"{page.name} has no parameter `{unknown[0]}`. It has {', '.join(known)}.")
    if parameters.get("data"):
        file = Path(str(parameters["data"])).expanduser().resolve()
        if not file.is_file():
            raise Stopped(f"There is no file {file}. Check the path after `-P data:`.")
        name = re.sub(r"\W+", "-", file.stem)[:40]
        parameters = parameters | {"data": str(file)}
    settings = yaml.safe_dump(parameters)
    # Another file of the same name, or another model of this one, gets another folder.
    folder = REPORTS / f"{name}-{page.stem}-{hashlib.sha256(settings.encode()).hexdigest()[:6]}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").unlink(missing_ok=True)  # the file may have changed since
    (folder / "parameters.yml").write_text(settings)
    (folder / "_quarto.yml").write_text(yaml.safe_dump(_project()))
    markdown = page.read_text()
    (folder / "report.qmd").write_text(markdown.replace("{{< include ", "{{< include ../../docs/"))
    note_software(folder)

    command = ["quarto", "render", "report.qmd", "--execute-params", "parameters.yml"]
    command += ["--execute-dir", str(ROOT), *options]
    if subprocess.run(command, cwd=folder, env=os.environ | {"SFR_REPORT": str(folder)}).returncode:
        raise Stopped(f"No report was made. Any fit that finished is kept in {folder}")
    return folder / "report.html"


def defaults(page: Path) -> dict[str, Any]:
    """A page's parameters, with the values that its tagged chunk gives them."""
    values: dict[str, Any] = {}
    if chunk := re.search(r"^#\| tags:.*?parameters.*?$(.*?)^```", page.read_text(), re.M | re.S):
        exec(chunk[1], {}, values)
    return values


def _typed(value: str, default: object) -> Any:
    """A `-P` value as YAML, except that text stays text: a column may be called `no` or `007`."""
    is_text = isinstance(default, str) and not value.startswith(("[", "{"))
    return value if is_text else yaml.safe_load(value)


def _project() -> dict[str, Any]:
    """The site's settings, for one self-contained page two folders down."""
    site = yaml.safe_load((ROOT / "_quarto.yml").read_text().replace(" docs/", " ../../docs/"))
    del site["website"]
    site["filters"].append("../../docs/theme/report.lua")
    site["format"]["html"] |= {"embed-resources": True, "code-fold": True}
    return site | {"project": {"type": "default"}, "report": True}


def main(arguments: list[str]) -> None:
    """Take the arguments of `quarto render`."""
    parser = argparse.ArgumentParser(prog="python -m scripts.report", allow_abbrev=False)
    parser.add_argument("-P", "--execute-param", action="append", default=[], metavar="NAME:VALUE")
    parser.add_argument("--execute-params", type=Path, metavar="YAML_FILE")
    given, options = parser.parse_known_args(arguments)
    page = next((word for word in options if word.endswith(".qmd")), None)
    if page is None:
        parser.error("name a page, such as docs/own-durations.qmd")
    options.remove(page)
    try:
        known, file = defaults(Path(page)), given.execute_params
        parameters = (file and yaml.safe_load(file.read_text())) or {}
        for pair in given.execute_param:
            if not (match := re.fullmatch(r"(\w+)[:=](.*)", pair, re.DOTALL)):
                parser.error(f"write -P NAME:VALUE, not -P {pair}")
            name, value = match.groups()
            parameters[name] = value if name == "data" else _typed(value, known.get(name))
        print(f"The report is {make(Path(page), parameters, tuple(options))}")
    except (Stopped, OSError, yaml.YAMLError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
