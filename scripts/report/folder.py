"""Render a page in a draft folder, and move what it made into the report's own."""

import hashlib
import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from scripts.paths import REPORTS, ROOT, report_environment
from scripts.pmwg.io.drafts import DAY, remove_old
from scripts.render import note_software
from scripts.report.options import defaults
from scripts.report.page import Stopped

OUTPUT = "report.html"


def make(
    page: Path, parameters: dict[str, Any], output: str = OUTPUT, for_quarto: Sequence[str] = ()
) -> Path:
    """Render a page with these parameters and further options for Quarto; return the report."""
    name = "simulated"
    known = defaults(page)
    if unknown := [key for key in parameters if key not in known]:
        raise Stopped(f"{page.name} has no parameter `{unknown[0]}`. It has {', '.join(known)}.")
    if not re.fullmatch(r"[^/]+\.html", output):
        raise Stopped(f"Give -o a name that ends in .html, with no folder, not {output}.")
    if parameters.get("data"):
        file = Path(str(parameters["data"])).expanduser().resolve()
        if not file.is_file():
            raise Stopped(f"There is no file {file}. Check the path after `-P data:`.")
        name = re.sub(r"\W+", "-", file.stem)[:40]
        parameters = parameters | {"data": str(file)}
    # Another file of the same name, another model of this one or another output: another folder.
    call = yaml.safe_dump(parameters) + ("" if output == OUTPUT else output)
    folder = REPORTS / f"{name}-{page.stem}-{hashlib.sha256(call.encode()).hexdigest()[:6]}"
    (folder / "cache").mkdir(parents=True, exist_ok=True)
    remove_old(REPORTS, "_draft-*", 7 * DAY)  # what a killed render left

    with tempfile.TemporaryDirectory(prefix="_draft-", dir=REPORTS) as temporary:
        draft = Path(temporary)
        (draft / "cache").symlink_to(folder / "cache")
        if not _render(page, parameters, draft, for_quarto):
            earlier = f" So is the earlier {output}, unchanged." * (folder / output).exists()
            raise Stopped(
                f"No report was made. Any fit that finished is kept in {folder}.{earlier}"
            )
        for made in [*draft.glob("results/*"), draft / "parameters.yml"]:
            kept = folder / made.relative_to(draft)
            kept.parent.mkdir(exist_ok=True)
            made.replace(kept)
        return (draft / OUTPUT).replace(folder / output)


def _render(
    page: Path, parameters: dict[str, Any], folder: Path, for_quarto: Sequence[str]
) -> bool:
    """Whether Quarto made the page in this folder."""
    # JSON is YAML too, and quotes all text, some of which Quarto would otherwise take for numbers.
    (folder / "parameters.yml").write_text(json.dumps(parameters, indent=1, ensure_ascii=False))
    (folder / "_quarto.yml").write_text(yaml.safe_dump(_project()))
    markdown = page.read_text()
    (folder / "report.qmd").write_text(markdown.replace("{{< include ", "{{< include ../../docs/"))
    note_software(folder)
    command = ["quarto", "render", "report.qmd", "--execute-params", "parameters.yml"]
    command += ["--execute-dir", str(ROOT), *for_quarto]
    done = subprocess.run(command, cwd=folder, env=report_environment(folder))
    return done.returncode == 0 and (folder / OUTPUT).exists()


def _project() -> dict[str, Any]:
    """The site's settings, for one self-contained page two folders down."""
    site = yaml.safe_load((ROOT / "_quarto.yml").read_text().replace(" docs/", " ../../docs/"))
    del site["website"]
    site["filters"].append("../../docs/theme/report.lua")
    site["format"]["html"] |= {"embed-resources": True, "code-fold": True}
    return site | {"project": {"type": "default"}, "report": True}
