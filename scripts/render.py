"""What Quarto runs before and after a render: the record of what the site was made from.

A render of the whole site ends by writing `_site/render.json`, with the SHA-256 of every source
as it was at the start and of every product. The archive holds the site to that record.
Quarto runs this file as a script, so it imports nothing from `scripts`.
"""

import hashlib
import json
import os
import platform
import shutil
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONTENTS = "scripts/contents.txt"
RECORD = "_site/render.json"
STARTED = ".quarto/sources.json"
USED = "data/cache/used"
RAW = ["data/raw/eng-durations.csv", "data/raw/token-measures.csv"]
NOT_RENDERED = ("tests/", ".ci/", ".git", "README.md", "CITATION.cff", "LICENSE", CONTENTS)
LIBRARIES = ["NumPy", "SciPy", "Numba", "polars", "CmdStanPy", "ArviZ", "plotnine"]


def contents(root: Path) -> list[str]:
    """The project's own files."""
    return (root / CONTENTS).read_text().splitlines()


def digests(root: Path, names: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of these files that exists."""
    found = (name for name in sorted(names) if (root / name).is_file())
    return {name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name in found}


def sources(root: Path) -> dict[str, str]:
    """The digests of the files that a page can depend on."""
    return digests(root, [n for n in contents(root) + RAW if not n.startswith(NOT_RENDERED)])


def note_software(project: Path) -> None:
    """Leave the installed versions where the colophon of the project's pages will find them."""
    from cmdstanpy import cmdstan_version  # slow to import, and only needed here

    software = [f"Python {platform.python_version()}"]
    software += [f"{name} {version(name)}" for name in LIBRARIES]
    if stan := cmdstan_version():
        software.append(f"CmdStan {stan[0]}.{stan[1]}")
    (project / ".quarto").mkdir(exist_ok=True)
    (project / ".quarto/software.txt").write_text(f"{', '.join(software[:-1])} and {software[-1]}")


def before(root: Path, pages: list[str], whole: bool) -> None:
    """Forget which cache entries these pages used last time, and note the sources."""
    note_software(root)
    for page in pages:
        (root / USED / f"{Path(page).stem}.txt").unlink(missing_ok=True)
    if whole:
        (root / STARTED).write_text(json.dumps(sources(root)))


def after(root: Path, pages: list[str], whole: bool) -> None:
    """Publish the result tables that a whole render wrote, and record what it made and used."""
    if not whole:
        return
    started = (root / STARTED).stat().st_mtime_ns
    tables = [t for t in root.glob("data/results/*.csv") if t.stat().st_mtime_ns >= started]
    for table in tables:
        published = root / "_site" / table.relative_to(root)
        published.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(table, published)
    lists = [root / USED / f"{Path(page).stem}.txt" for page in pages]
    entries = {name for used in lists if used.exists() for name in used.read_text().splitlines()}
    products = [*tables, *root.glob("_site/**/*"), *(root / "data/cache" / e for e in entries)]
    record = {
        "sources": json.loads((root / STARTED).read_text()),
        "products": digests(
            root, {path.relative_to(root).as_posix() for path in products} - {RECORD}
        ),
    }
    (root / RECORD).write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    step, files = {"before": (before, "INPUT"), "after": (after, "OUTPUT")}[sys.argv[1]]
    pages = os.environ[f"QUARTO_PROJECT_{files}_FILES"].splitlines()
    step(ROOT, pages, whole="QUARTO_PROJECT_RENDER_ALL" in os.environ)
