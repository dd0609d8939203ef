"""What Quarto runs before and after a render: the record of what the site was made from.

Every render adapts the pages to work from disk.
A render of the whole site ends by writing `_site/render.json`, with the SHA-256 of every source
as it was at the start and of every product. The archive holds the site to that record.
"""

import hashlib
import json
import platform
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import distributions, version
from pathlib import Path

if __name__ == "__main__":  # Quarto runs this file as a script
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from scripts import paths
from scripts.cache.sources import cmdstan_version
from scripts.site import disk

MANIFEST, VERSIONS = "MANIFEST.sha256", "VERSIONS.txt"  # what an archive adds
RECORD = "_site/render.json"
STARTED = ".quarto/sources.json"
USED = "data/cache/used"
PRODUCTS = ("_site/", "data/cache/", "data/raw/", "data/results/")
README = ("README", "docs/recovery.png")  # made from a render, so no source of one
UNREAD_BY_PAGES = ("tests/", ".ci/", ".git", *README, "CHANGELOG", "CITATION", "LICENSE")
LIBRARIES = ["NumPy", "SciPy", "Numba", "polars", "CmdStanPy", "ArviZ", "plotnine"]


def contents(root: Path) -> list[str]:
    """The project's own files: those that git tracks, or else those of an archive's manifest.

    With neither, there are none.
    """
    names = []
    with suppress(OSError, subprocess.CalledProcessError):
        listed = subprocess.check_output(
            ["git", "ls-files", "-z"], cwd=root, stderr=subprocess.PIPE
        )
        names = listed.decode().split("\0")[:-1]
    if not names and (root / MANIFEST).exists():
        names = [line.partition("  ")[2] for line in (root / MANIFEST).read_text().splitlines()]
    return [name for name in names if not name.startswith((MANIFEST, VERSIONS, *PRODUCTS))]


def digests(root: Path, names: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of these files that exists."""
    found = (name for name in sorted(names) if (root / name).is_file())
    return {name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name in found}


def sources(root: Path) -> dict[str, str]:
    """The digests of the files that a page can depend on."""
    return digests(root, [name for name in contents(root) if _is_read_by_pages(name)])


def _is_read_by_pages(name: str) -> bool:
    return name.startswith("tests/reference/") or not name.startswith(UNREAD_BY_PAGES)


def software() -> str:
    """The versions that a colophon states."""
    quarto = subprocess.check_output([paths.quarto(), "--version"], text=True).strip()
    names = [f"Quarto {quarto}", f"Python {platform.python_version()}"]
    names += [f"{name} {version(name)}" for name in LIBRARIES]
    if stan := cmdstan_version():
        names.append(f"CmdStan {stan}")
    return f"{', '.join(names[:-1])} and {names[-1]}"


def note_software(project: Path) -> None:
    """Leave the versions where the colophon of the project's pages will find them."""
    (project / ".quarto").mkdir(exist_ok=True)
    (project / ".quarto/software.txt").write_text(software())


def installed() -> dict[str, list[str]]:
    """The exact version of every package in the environment, compiler and libraries included."""
    return {
        "conda-forge": sorted(file.stem for file in Path(sys.prefix).glob("conda-meta/*.json")),
        "Python": sorted({f"{d.name}=={d.version}" for d in distributions()}, key=str.lower),
    }


def before(root: Path, pages: list[str]) -> None:
    """Forget the last whole render and the cache entries that it used, and note the sources."""
    (root / RECORD).unlink(missing_ok=True)
    for used in root.glob(f"{USED}/*.txt"):
        used.unlink(missing_ok=True)
    (root / STARTED).write_text(json.dumps({"pages": pages, "sources": sources(root)}))


def compile_ahead() -> None:
    """Build the pages' Stan programs, one at a time, while the first chapters leave a core idle.

    A page that needs one waits for it, and builds it itself if this has failed.
    """
    code = (
        "from scripts import stan, vowels, words;"
        "stan.compiled(vowels.MARGINAL); stan.compiled(words.PROGRAM)"
    )
    quiet = subprocess.DEVNULL
    environment = paths.without_progress()
    subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=paths.ROOT,
        env=environment,
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
    )


def after(root: Path) -> None:
    """Record what a whole render made and used: the site, result tables and cache entries."""
    record = json.loads((root / STARTED).read_text())
    started = (root / STARTED).stat().st_mtime_ns
    tables = [t for t in root.glob("data/results/*.csv") if t.stat().st_mtime_ns >= started]
    lists = [root / USED / f"{Path(page).stem}.txt" for page in record["pages"]]
    entries = {name for used in lists if used.exists() for name in used.read_text().splitlines()}
    products = [*tables, *root.glob("_site/**/*"), *(root / "data/cache" / e for e in entries)]
    record |= {
        "products": digests(root, (path.relative_to(root).as_posix() for path in products)),
        "software": f"{(root / '.quarto/software.txt').read_text()}, on {platform.machine()} "
        f"{platform.system()}",
        "installed": installed(),
    }
    (root / RECORD).write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    pages = paths.pages_of_whole_render()
    if sys.argv[1] == "before":
        note_software(paths.ROOT)
        if pages is not None:
            before(paths.ROOT, pages)
        if "05-words.qmd" in (pages or []):
            compile_ahead()
    else:
        (site,) = paths.read_variables(["QUARTO_PROJECT_OUTPUT_DIR"]).values()
        disk.adapt(Path(site or "_site"))
        if pages is not None:
            after(paths.ROOT)
