"""Pack the compendium into one zip for OSF or Zenodo: `./run python -m scripts.archive`.

Nothing is found by searching folders. The zip holds the files that git tracks, the products in the
render's record, and Coretta's raw files, so a reader's file joins them only by `git add`.
"""

import hashlib
import io
import json
import stat
import sys
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from scripts import coretta
from scripts.paths import ROOT
from scripts.pmwg.io.drafts import remove_drafts, write_whole
from scripts.render import MANIFEST, RECORD, VERSIONS, contents, digests, sources

NAME = "simulate-fit-recover"
RENDER_AGAIN = "Run `./run quarto render` first."


class Refused(Exception):
    """Why the archive would not be a true record, and the remedy."""


def make(root: Path) -> Path:
    """Write the archive to `dist/`, whole or not at all."""
    record = checked_record(root)
    names = [*contents(root), *record["products"], RECORD, *raw_files(root)]
    files = {name: (root / name).read_bytes() for name in names}
    files[VERSIONS] = versions(record).encode()
    files[MANIFEST] = "".join(
        f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files)
    ).encode()

    release = yaml.safe_load(files["CITATION.cff"])["version"]
    target = root / "dist" / f"{NAME}-{release}.zip"
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(f"{NAME}/{name}")  # dated 1980, so that no clock enters
            mode = 0o755 if content.startswith(b"#!") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    remove_drafts(target.parent, of=target.name)
    write_whole(target, zipped.getbuffer())
    return target


def checked_record(root: Path) -> dict[str, Any]:
    """The record of the last whole render, provided that it is still true."""
    if not (root / RECORD).exists():
        raise Refused(f"There is no finished render of the whole site. {RENDER_AGAIN}")
    record = json.loads((root / RECORD).read_text())
    listed = contents(root)
    if not listed:
        remedy = "Run `git init` and `git add` the project's own files, then render again."
        raise Refused(f"Neither git nor an archive's manifest says which files belong. {remedy}")
    missing = [name for name in listed if not (root / name).is_file()]
    refuse(missing, "These files of the project are missing", "Restore them, or `git rm` them.")
    unlisted = set(record["pages"]) - set(listed)
    refuse(unlisted, "The site has pages that git does not track", "Add them, and render again.")
    edited = changes(record["sources"], sources(root))
    refuse(edited, "The site is older than its sources", RENDER_AGAIN)
    altered = changes(record["products"], digests(root, record["products"]))
    refuse(altered, "These have changed since the site was rendered", RENDER_AGAIN)
    return record


def raw_files(root: Path) -> list[str]:
    """Those of Coretta's files that are here, each as he published it."""
    published = {f"data/raw/{name}": digest for name, (_, digest) in coretta.FILES.items()}
    present = digests(root, published)
    others = [name for name in present if present[name] != published[name]]
    refuse(others, "These are not Coretta's published files", "Move them away.")
    return list(present)


def versions(record: dict[str, Any]) -> str:
    """What was installed when the site was rendered, for a person to read."""
    parts = [f"Rendered with {record['software']}."]
    for kind, packages in record["installed"].items():
        if packages:
            parts.append("\n".join([f"# {kind} packages", *packages]))
    return "\n\n".join(parts) + "\n"


def changes(then: dict[str, str], now: dict[str, str]) -> set[str]:
    """The files that were edited, added or removed."""
    return {name for name, _ in then.items() ^ now.items()}


def refuse(names: Collection[str], fault: str, remedy: str) -> None:
    """Stop if any file is at fault, naming the first few."""
    if names:
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        raise Refused(f"{fault}: {', '.join(sorted(names)[:5])}{more}. {remedy}")


if __name__ == "__main__":
    try:
        path = make(ROOT)
    except Refused as reason:
        sys.exit(f"No archive was made. {reason}")
    print(f"Wrote {path.relative_to(ROOT)} ({path.stat().st_size / 1e6:.1f} MB)")
