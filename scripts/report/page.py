"""What a report's page calls: for the reader's file, for sentences about it, and for figures."""

import io
from collections.abc import Iterable, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from IPython import get_ipython
from IPython.display import Image

from scripts import paths
from scripts.pmwg.io.selection import Relabelling
from scripts.pmwg.io.tables import Table
from scripts.posterior import Bands
from scripts.prose import Prose, series, text
from scripts.report import messages
from scripts.report.messages import Stopped

NAMED = 8  # unused columns
PIXELS = 192  # to the inch, which a screen shows at half size


def source(data: str | None) -> Path | None:
    """The file, folder or pattern that a page's `data` parameter names, if any.

    Quarto by itself would write the reader's results into the site, so there it is refused.
    """
    folder = paths.report_folder()
    if data and not folder:
        raise Stopped(
            'Quarto would publish your results in the site. Leave `data = ""` in the page, and '
            "use `-P data:FILE` with `./run quarto render PAGE` or `python -m scripts.report PAGE`."
        )

    def leave_message(result: Any) -> None:
        if folder and isinstance(result.error_in_exec, messages.EXPECTED):
            (folder / messages.FILE).write_text(messages.explain(result.error_in_exec))

    if folder and (kernel := get_ipython()):
        kernel.InteractiveTB.set_mode("Minimal")  # or a traceback would bury any other error
        kernel.events.register("post_run_cell", leave_message)
    return Path(data) if data else None


def listed(labels: Iterable[object], between: str = ", ") -> str:
    """A reader's labels in quotation marks, as Markdown that stays text."""
    return between.join(f"“{text(label)}”" for label in labels)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def unused(headers: Sequence[str]) -> str:
    """A sentence on the columns that play no part, if there are any."""
    if len(headers) > NAMED:
        return f"The other {len(headers):,} columns were not used."
    return f"Not used: {listed(headers)}." if headers else ""


def relabelled(labels: Relabelling | None) -> str:
    """A sentence on each column whose labels the reader changed."""

    def change(old: object, new: object) -> str:
        return f"{listed([old])} as {'missing' if new is None else listed([new])}"

    return " ".join(
        f"In {listed([column])}, we read {series(starmap(change, changes.items()))}."
        for column, changes in (labels or {}).items()
        if changes
    )


def account(table: Table, file: Path | None, sentences: Iterable[str]) -> Prose:
    """How many rows were kept, these sentences, and why the other rows were left out."""
    kept, dropped = len(table.frame), len(table.left_out)
    files = {*table.origins["file"].unique(), *table.left_out["file"].unique()}
    name = f"The file {listed([file.name])} has" if file else "The simulated study has"
    if file and not file.is_file():
        name = f"In {counted(len(files), 'file')}, {listed([table.name])} has"
    count = f"{name} {table.rows_read:,} rows: {kept:,} were kept and {dropped:,} left out."
    reasons = [
        f"- {n:,} left out because {listed([column])} is {reason}: row{'s' * (n > 1)} {text(rows)}"
        for column, reason, n, rows in table.tally().rows()
    ]
    if table.where and table.where not in table.left_out["column"]:
        reasons.append(f"- None was left out by {listed([table.where])}, which is true of all.")
    if emptied := sorted(files - set(table.origins["file"].unique())):
        names = listed(emptied[:NAMED]) + ", …" * (len(emptied) > NAMED)
        reasons.append(f"- No row is left of {counted(len(emptied), 'file')}: {names}.")
    return Prose(" ".join([count, *sentences]) + "\n\n" + "\n".join(reasons))


def quantile_fit(check: Bands, what: str) -> str:
    """A sentence on how near the quantiles of a predictive check are to their predictions."""
    errors = check.errors.to_numpy()
    worst = check.observed.drop(check.value).row(int(errors.argmax()), named=True)
    percent = worst.pop("percent")
    return (
        f"Of the {len(errors):,} quantiles of {what}, {check.inside:,} "
        f"({check.inside / len(errors):.0%}) lie in the bands that should hold 90%. A typical one "
        f"is {np.median(errors):.1%} from its prediction, and the worst {errors.max():.0%}: the "
        f"{percent}% quantile for {listed(worst.values(), ' and ')}."
    )


def misfit(verdict: str) -> str:
    """The first paragraph of an answer whose model fails its predictive check."""
    return (
        "**The model does not fit these data: it fails [its check](#does-the-model-fit).** "
        f"{verdict} A large study shows up even a small misfit, but the estimates below mean what "
        "they say only as far as the model holds."
    )


def sound_fit(verdict: str) -> str:
    return f"The model passes [its check](#does-the-model-fit). {verdict}"


def begin_if(is_shown: object) -> None:
    """In a chunk with `output: asis`: what follows, up to `end_if`, is shown only if this holds."""
    print("::: {.shown}" if is_shown else "::: {.content-hidden}")


def end_if() -> None:
    print(":::")


def figure(name: str, plot: Any) -> Image:
    """A ggplot, for a chunk's last line. A report also keeps it as `figures/<name>.pdf`."""
    drawn, image = plot.draw(), io.BytesIO()
    drawn.savefig(image, format="png", dpi=PIXELS)
    if folder := paths.report_folder():
        (folder / "figures").mkdir(exist_ok=True)
        drawn.savefig(folder / "figures" / f"{name}.pdf", metadata={"CreationDate": None})
    return Image(image.getvalue(), retina=True)
