"""What a report's page calls: for the reader's file, and for the sentences about it."""

from collections.abc import Iterable
from pathlib import Path

from IPython import get_ipython

from scripts import paths
from scripts.pmwg.io.tables import Table
from scripts.prose import Prose, text


class Stopped(Exception):
    """Ends a render with a message and no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


def source(data: str | None) -> Path | None:
    """The file that a page's `data` parameter names, if any.

    Quarto by itself would write the reader's results into the site, so there a file is refused.
    """
    if not data:
        return None
    if paths.report_folder() is None:
        raise Stopped(
            'Quarto would publish your results in the site. Leave `data = ""` in the page, and '
            "use `-P data:FILE` with `./run quarto render PAGE` or `python -m scripts.report PAGE`."
        )
    if kernel := get_ipython():
        kernel.InteractiveTB.set_mode("Minimal")  # a fault in the file needs no traceback
    return Path(data)


def listed(labels: Iterable[object], between: str = ", ") -> str:
    """A reader's labels in quotation marks, as Markdown that stays text."""
    return between.join(f"“{text(label)}”" for label in labels)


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
