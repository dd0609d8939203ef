"""What the labels of the columns for voicing and for length of word mean.

A label is taken to mean something only if it says so itself, if the header does, or if the reader
does. A wrong guess here would reverse a report's answer, so anything else is asked about.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from scripts.pmwg.io.columns import DataError
from scripts.pmwg.io.labels import SPREADSHEET_ERROR, levels, look, spelling, split_labels
from scripts.pmwg.io.tables import Table

type Labels = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Meaning:
    """One of a coded column's two values. The patterns are for text in lower case."""

    code: int
    option: str  # with which a reader lists its labels
    words: str  # labels that mean it under any header
    signs: str  # labels that mean it, once the reader has listed those of the other value

    def is_evident(self, label: str) -> bool:
        return bool(re.fullmatch(f"{self.words}|{self.signs}", label.casefold()))


@dataclass(frozen=True)
class Coding:
    role: str
    zero: Meaning
    one: Meaning
    asides: str  # words of a header that do not change what it records, as in `is_c2_voiced`
    by_header: Sequence[tuple[str, dict[str, int]]]  # what labels mean under the rest of it


YES_IS_ONE = {"1": 1, "true": 1, "yes": 1, "0": 0, "-1": 0, "false": 0, "no": 0}
YES_IS_ZERO = {label: 1 - code for label, code in YES_IS_ONE.items()}
MODIFIERS = "[ʰʲʷʼː:\u031a\u032a]*"
VOICELESS = "[pcktqʈʔfshθʃʂɕçχɸʧʦ]|pp|tt|kk|ff|ss|[pcktsh]h|pf|[tʈ]\u0361?[sʃɕʂ]"
VOICED = "[bdgɡɟɖvzðʒʐʑɣβʤʣmnŋɲlrɹɾjw]|bb|dd|gg|ɡɡ|vv|zz|[bdgzj]h|ng|[dɖ]\u0361?[zʒʑʐ]"
MONO, DI = "mono(syllable|syllabic)?", "(di|bi)(syllable|syllabic)?"

VOICING = Coding(
    "voicing",
    Meaning(
        0, "voiceless", r"voiceless|unvoiced|vl|\[?[-−]voiced?\]?", f"({VOICELESS}){MODIFIERS}"
    ),
    Meaning(1, "voiced", r"voiced|vd|\[?\+voiced?\]?", f"({VOICED}){MODIFIERS}"),
    asides="is|c2?|following|next|final|coda|consonant|stop|obstruent",
    by_header=[("voiced|voicing|voice", YES_IS_ONE), ("voiceless|unvoiced", YES_IS_ZERO)],
)
SYLLABLES = Coding(
    "syllables",
    Meaning(0, "disyllable", DI, "[2-9]|(tri|poly|multi)(syllable|syllabic)?"),
    Meaning(1, "monosyllable", MONO, MONO),
    asides="is|word",
    by_header=[
        (MONO, YES_IS_ONE),
        (DI, YES_IS_ZERO),
        ("syllables", {"1": 1, "2": 0, "0": 0}),  # a count, or the model's own indicator
        ("(n|num|number|no)(of)?syl(l?s?|lables?)|syl(l|lable)?count|syll?s", {"1": 1, "2": 0}),
    ],
)


def decode(table: Table, coding: Coding, zeros: Labels, ones: Labels) -> pl.Series:
    """A column of labels as 0 and 1. `zeros` and `ones` are the labels that the reader listed."""
    typed, zero, one = table.frame[coding.role].cast(pl.String), coding.zero, coding.one
    labels = levels(typed)
    zeros, ones = _listed(table, coding, zero, zeros), _listed(table, coding, one, ones)
    if both := set(zeros) & set(ones):
        raise DataError(f"'{min(both)}' cannot be both {one.option} and {zero.option}.")
    if zeros or ones:
        zeros = zeros or _others(labels, ones, listed_as=one, meaning=zero)
        ones = ones or _others(labels, zeros, listed_as=zero, meaning=one)
        codes = dict.fromkeys(zeros, 0) | dict.fromkeys(ones, 1)
        problem = (
            f"is not known to be {one.option} or {zero.option}. "
            f"List it in {one.option} or in {zero.option}, or empty such cells."
        )
        remedies = [{one.option: "LABELS", zero.option: "LABELS"}]
    else:
        codes = _recognise(labels, table.headers[coding.role], coding)
        problem = (
            f"is unclear here. It could mean {one.option} or {zero.option}. "
            f"Set {one.option} to the labels that mean {one.option}, with commas between them. "
            f"The labels are {_quoted(labels)}."
        )
        unclear = [label for label in labels if codes.get(label) != zero.code]
        remedies = [{one.option: x} for x in (unclear if len(labels) == 2 else ["LABELS"])]
        if coding is VOICING:
            problem += " To compare them as they are, set contrast to this column."
            remedies.append({"contrast": table.headers[coding.role]})
    table.refuse(~typed.is_in(list(codes)), coding.role, problem, *remedies)
    return typed.replace_strict(codes, return_dtype=pl.Int64)


def _recognise(labels: list[str], header: str, coding: Coding) -> dict[str, int]:
    """The codes of the labels that speak for themselves, or for which the header speaks."""
    words = re.split(r"[\s_.?]+|(?<=[a-z\d])(?=[A-Z])", header)  # as in `is_voiced`, `isVoiced`
    topic = "".join(w.lower() for w in words if not re.fullmatch(coding.asides, w.lower()))
    known = next((codes for name, codes in coding.by_header if re.fullmatch(name, topic)), {})
    codes = {label: known[label.casefold()] for label in labels if label.casefold() in known}
    if {"0", "-1"} <= set(codes) or {"0", "2"} <= set(codes):  # three values, or another scheme
        codes.pop("-1" if "-1" in codes else "2")
    for meaning in (coding.zero, coding.one):
        codes |= {x: meaning.code for x in labels if re.fullmatch(meaning.words, x.casefold())}
    return codes


def _others(
    labels: list[str], listed: list[str], listed_as: Meaning, meaning: Meaning
) -> list[str]:
    """The unlisted labels that evidently have the other meaning, or else the only one left."""
    rest, looks_listed = [label for label in labels if label not in listed], set(map(look, listed))

    def is_doubtful(label: str) -> bool:
        is_no_value = "?" in label or bool(SPREADSHEET_ERROR.fullmatch(label))
        return is_no_value or look(label) in looks_listed or listed_as.is_evident(label)

    return [x for x in rest if (len(rest) == 1 or meaning.is_evident(x)) and not is_doubtful(x)]


def _listed(table: Table, coding: Coding, meaning: Meaning, given: Labels) -> list[str]:
    """The labels that an option names."""
    if given is None or given == "":
        return []
    labels = levels(table.frame[coding.role].cast(pl.String))
    if isinstance(given, bool):
        words = ["true", "yes", "on"] if given else ["false", "no", "off"]
        given = [label for label in labels if label.casefold() in words] or words[1]
    if not isinstance(given, list | tuple):
        is_one_label = spelling(given) in labels  # its brackets or comma may be part of it
        given = [str(given)] if is_one_label else split_labels(str(given))
    chosen = [spelling(label).strip() for label in given]
    if absent := [label for label in chosen if label not in labels]:
        raise DataError(
            f"{table.name}, column '{table.headers[coding.role]}': no row has '{absent[0]}'. "
            f"Set {meaning.option} to some of {_quoted(labels)}."
        )
    return chosen


def _quoted(labels: list[str]) -> str:
    return ", ".join(f"'{label}'" for label in labels[:40])
