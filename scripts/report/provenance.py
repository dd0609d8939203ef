"""What a report says of its own making, and the draws that it keeps."""

import hashlib
from datetime import date
from pathlib import Path

import polars as pl
import xarray as xr

from scripts import paths
from scripts.cache.files import content
from scripts.helpers import save_result
from scripts.pmwg.io.formats.folders import files_in, short_names
from scripts.pmwg.io.saving import write
from scripts.prose import Prose, text
from scripts.report.page import listed

COMMAND = "command.txt"  # in which the command leaves itself for the page
FIT = "fit.nc"


def keep_draws(fit: xr.DataTree) -> None:
    if folder := paths.report_folder():
        write(fit, folder / FIT)


def record(file: Path | None) -> Prose:
    """The date, the command and the data's checksum."""
    folder = paths.report_folder()
    if not folder:
        return Prose("A report gives here its date, its command and the checksum of its data.")
    command = _block((folder / COMMAND).read_text())
    made = f"This report was made on {date.today()}, by the command"
    return Prose("\n\n".join([made, command, _checksum(file) if file else ""]))


def _block(words: object) -> str:
    return f'<pre><code style="white-space: pre-wrap">{text(words)}</code></pre>'


def _checksum(source: Path) -> str:
    files = files_in(source)
    sums = {name: content(file) for name, file in zip(short_names(files), files, strict=True)}
    if source.is_file():
        return f"The SHA-256 checksum of {listed([source.name])} is\n\n{_block(sums[source.name])}"
    save_result(pl.DataFrame({"file": list(sums), "sha256": list(sums.values())}), "data-files")
    lines = "".join(f"{checksum}\n" for checksum in sorted(map(str, sums.values())))
    overall = hashlib.sha256(lines.encode()).hexdigest()
    return (
        "Each file's SHA-256 checksum is in [data-files.csv](../data/results/data-files.csv). "
        f"That of all those, sorted and one to a line, is\n\n{_block(overall)}"
    )
