"""Render a page in a draft folder, and move what it made into the report's own."""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from scripts.paths import REPORTS, ROOT, report_environment
from scripts.pmwg.io.drafts import DAY, remove_old
from scripts.pmwg.io.formats.folders import files_in
from scripts.prose import text
from scripts.render import note_software
from scripts.report import messages
from scripts.report.messages import Stopped
from scripts.report.options import as_typed, defaults, quoted
from scripts.report.provenance import COMMAND, FIT

OUTPUT = "report.html"
KEPT = ["results/*", "figures/*", FIT, "parameters.yml"]
QUARTOS_WARNING = re.compile(r"^(\x1b\[\d+m)*WARN.*", re.MULTILINE)


def make(
    page: Path, parameters: dict[str, Any], output: str = OUTPUT, for_quarto: Sequence[str] = ()
) -> Path:
    """Render a page with these parameters and further options for Quarto; return the report."""
    known = defaults(page)
    if unknown := [key for key in parameters if key not in known]:
        raise Stopped(f"{page.name} has no parameter `{unknown[0]}`. It has {', '.join(known)}.")
    if not re.fullmatch(r"[^/]+\.html", output):
        raise Stopped(f"Give -o a name that ends in .html, with no folder, not {output}.")
    command = f"./run quarto render {quoted(str(page))} {as_typed(parameters)}"
    study = "simulated"
    if parameters.get("data"):
        source = Path(str(parameters["data"])).expanduser().resolve()
        files_in(source)
        study = next(path for path in (source, *source.parents) if path.exists()).stem
        parameters = parameters | {"data": str(source)}
    # Another file of the same name, another model of this one or another output: another folder.
    call = yaml.safe_dump(parameters) + ("" if output == OUTPUT else output)
    name = re.sub(r"\W+", "-", study)[:40]
    folder = REPORTS / f"{name}-{page.stem}-{hashlib.sha256(call.encode()).hexdigest()[:6]}"
    (folder / "cache").mkdir(parents=True, exist_ok=True)
    remove_old(REPORTS, "_draft-*", 7 * DAY)  # what a killed render left

    with tempfile.TemporaryDirectory(prefix="_draft-", dir=REPORTS) as temporary:
        draft = Path(temporary)
        (draft / "cache").symlink_to(folder / "cache")
        (draft / COMMAND).write_text(command)
        (draft / "report.qmd").write_text(_source(page, parameters.get("title"), study))
        if failure := _render(parameters, draft, for_quarto):
            raise Stopped(f"{failure}\nNo report was made.{_what_is_left(folder, output)}")
        for made in [path for pattern in KEPT for path in draft.glob(pattern)]:
            kept = folder / made.relative_to(draft)
            kept.parent.mkdir(exist_ok=True)
            made.replace(kept)
        return (draft / OUTPUT).replace(folder / output)


def _source(page: Path, title: str | None, study: str) -> str:
    """The page under the reader's title, or else under its `topic` and the name of their data."""
    markdown = page.read_text().replace("{{< include ", "{{< include ../../docs/")
    if topic := re.search(r"^topic: *(.+)", markdown, re.MULTILINE):
        title = title or f"{topic[1]}: {study}"
    if not title:
        return markdown
    plain = text(
        title.replace("{{<", "{{\N{WORD JOINER}<")
    )  # or Quarto would run it as a shortcode
    line = f"title: {json.dumps(plain, ensure_ascii=False)}"
    return re.sub(r"(?m)^title:.*", lambda _: line, markdown, count=1)


def _render(parameters: dict[str, Any], folder: Path, for_quarto: Sequence[str]) -> str | None:
    """Why Quarto did not make the page in this folder: the page's message, or else all it said."""
    # JSON is YAML too, and quotes all text, some of which Quarto would otherwise take for numbers.
    (folder / "parameters.yml").write_text(json.dumps(parameters, indent=1, ensure_ascii=False))
    (folder / "_quarto.yml").write_text(yaml.safe_dump(_project()))
    note_software(folder)
    if sys.stderr.isatty():
        print("Making the report.", file=sys.stderr)
    command = ["quarto", "render", "report.qmd", "--execute-params", "parameters.yml"]
    done = subprocess.run(
        [*command, "--execute-dir", str(ROOT), *for_quarto],
        cwd=folder,
        env=report_environment(folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode == 0 and (folder / OUTPUT).exists():
        for warning in QUARTOS_WARNING.finditer(done.stdout):
            print(warning[0], file=sys.stderr)
        return None
    message = folder / messages.FILE
    return message.read_text() if message.exists() else done.stdout or "Quarto stopped."


def _what_is_left(folder: Path, output: str) -> str:
    with suppress(OSError):  # unless they are empty
        (folder / "cache").rmdir()
        folder.rmdir()
    if (folder / output).exists():
        return f" {folder} has the earlier {output}, unchanged."
    return f" Any fit that finished is kept in {folder}." * folder.exists()


def _project() -> dict[str, Any]:
    """The site's settings, for one self-contained page two folders down."""
    site = yaml.safe_load((ROOT / "_quarto.yml").read_text().replace(" docs/", " ../../docs/"))
    del site["website"]
    site["filters"].append("../../docs/theme/report.lua")
    site["format"]["html"] |= {"embed-resources": True, "code-fold": True, "code-tools": False}
    return site | {"project": {"type": "default"}, "report": True}
