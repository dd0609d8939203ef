"""The order of labels, when two are the same, and when one looks like a slip for another."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|NAME\?|GETTING_DATA|[A-Z]{3,}!)")


def spelling(label: object) -> str:
    """The same for 7 and '7', and for an accent that is part of its letter or follows it."""
    return unicodedata.normalize("NFC", str(label))


def spellings(labels: Iterable[object]) -> list[str]:
    return [spelling(label) for label in labels]


def places(labels: Iterable[object], among: Iterable[object]) -> list[int]:
    """Where each label stands among others. KeyError gives the first that is absent."""
    place = {spelling(label): at for at, label in enumerate(among)}
    return [place[spelling(label)] for label in labels]


def levels(labels: pl.Series) -> list[Any]:
    """The distinct labels in natural order (s2 before s10), whatever the order of the rows."""
    distinct = labels.drop_nulls().unique()
    if distinct.dtype.is_numeric():
        return distinct.sort().to_list()
    return in_natural_order(distinct)


def in_natural_order[T](labels: Iterable[T]) -> list[T]:
    return sorted(labels, key=lambda label: _natural(str(label)))


def _natural(label: str) -> tuple[Any, ...]:
    """This order decides which response is a DDM's upper boundary, so it must never change.

    natsort's differs: it puts an accented letter beside its plain one, and not after z.
    """
    if re.fullmatch(r"[+-]?\d+(\.\d+)?", label):
        return 0, float(label), label
    runs = re.split(r"(\d+)", label.casefold())
    return 1, [int(run) if i % 2 else run for i, run in enumerate(runs)], label


def codes(column: pl.Series, labels: Sequence[Any]) -> np.ndarray:
    """Each entry's place among the labels."""
    return column.replace_strict(labels, range(len(labels)), return_dtype=pl.Int64).to_numpy()


def split_labels(typed: str) -> list[str]:
    """The labels in `b,d`, in `[b, d]` or in `[+voice],[+slack]`."""
    is_list = re.fullmatch(r"\[[^]]*\]", typed.strip())
    items = typed.strip()[1:-1] if is_list else typed
    return [re.sub(r"""^(['"])(.*)\1$""", r"\2", item.strip()) for item in items.split(",")]


def look(label: str) -> str:
    """A label without what a hurried reader overlooks: case, width, spacing, invisible marks."""
    visible = (mark for mark in label if mark.isprintable() or mark.isspace())
    return " ".join(unicodedata.normalize("NFKC", "".join(visible)).casefold().split())


def find_slip(column: pl.Series) -> tuple[Any, str] | None:
    """A label that would count as a person or condition of its own by mistake, and why."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    first: dict[str, str] = {}
    for label in column.drop_nulls().unique(maintain_order=True):
        if SPREADSHEET_ERROR.fullmatch(label):
            return label, "is a spreadsheet's error. Correct it, or empty the cell."
        other = first.setdefault(look(label), label)
        if other != label:
            is_case = other.casefold() == label.casefold()
            how = "case" if is_case else "width, spaces or unseen marks"
            remedy = "Spell it one way or, if they are not the same, rename one."
            return label, f"differs from '{other}' only in {how}. {remedy}"
    return None
