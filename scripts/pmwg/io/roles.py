"""Which column serves each role, such as the subject's, where the reader has not said."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

import polars as pl

from .columns import DataError, loose, some_of
from .formats.folders import person
from .sources import Sheet

AUTO = "auto"
FILE_NAME = "file name"  # the header of a column of people that the files themselves lack

# What PsychoPy, OpenSesame, jsPsych, Gorilla, E-Prime and people call a column, as `_words` has it.
PERSON = (
    r"(participant|subject|subj|sub|sbj|speaker|talker|ppt?|vp|worker|prolific)( private| public)?"
    r" ?(p?id|idx|nr|no|num|number|code|name)?|p?id"
)
USUAL_HEADERS = {
    "subject": PERSON,
    "speaker": PERSON,
    "rt": r".* rt|(rt|reaction ?time|response ?time|latency)( .*)?",
    "resp": r".* (keys|resp)|response|choice|key( press)?|button( pressed)?",
    "duration": r"((v1?|vowel) ?)?dur(ation)?( m?s)?",
}


def with_people(sheet: Sheet, role: str, given: str | None) -> tuple[Sheet, str]:
    """The files of a folder, and the header of the column that tells their people apart.

    A column that was not asked for serves if it agrees with the files. If it does not, a file may
    hold several people, or a person have several files.
    """
    files, filled = sheet.origins["file"], _filled(sheet)
    own = [header for header, count in filled.items() if count and loose(header) == role]
    if own and given:
        people = sheet.cells.to_series(sheet.headers.index(own[0])).drop_nulls()
        is_left_unset = people.n_unique() == 1 < files.n_unique()  # as at E-Prime's default of 1
        if given != AUTO or not is_left_unset:
            return sheet, role
    likely = (own or _likely(role, filled)) if given else []
    for header in likely:
        column = sheet.cells.to_series(sheet.headers.index(header))
        pairs = pl.DataFrame({"file": files, "who": column}).drop_nulls().unique()
        if len(pairs) == pairs["who"].n_unique() == pairs["file"].n_unique() == files.n_unique():
            return sheet, header
    if likely:
        raise DataError(
            f"{sheet.name}: '{likely[0]}' does not have one label for each file. Set {role} to "
            "that column if it tells people apart, or to null if each file is one person.",
            {role: likely[0]},
            {role: None},
        )
    people = files.replace_strict({file: person(file) for file in files.unique()})
    cells = sheet.cells.with_columns(people.alias(FILE_NAME))
    header = FILE_NAME if loose(FILE_NAME) not in map(loose, sheet.headers) else "name of the file"
    return sheet._replace(headers=[*sheet.headers, header], cells=cells), header


def _filled(sheet: Sheet) -> dict[str, int]:
    """How many values each column has."""
    return {
        header: column.count() for header, column in zip(sheet.headers, sheet.cells, strict=True)
    }


def refuse_absent(sheet: Sheet, absent: Mapping[str, str], person: str) -> None:
    """One message for all the columns that are absent, with the likeliest in place of each."""
    if not absent:
        return
    filled = _filled(sheet)
    near = {new: _nearest(new, header, filled) for new, header in absent.items()}
    guesses: dict[str, str | None] = {new: header for new, header in near.items() if header}
    advice = "Say which to use."
    if guesses:
        advice = f"Did you mean {' and '.join(repr(header) for header in guesses.values())}?"
    if person in absent and person not in guesses and person == "subject":
        advice += " If these are one person's trials, set subject to null."
    names = " or ".join(f"'{header}'" for header in absent.values())
    raise DataError(
        f"{sheet.name} has no column {names}. {advice} It has {some_of(sheet.headers)}.",
        {new: near[new] or "COLUMN" for new in absent},
    )


def _nearest(role: str, header: str, filled: Mapping[str, int]) -> str | None:
    return next(iter(_likely(loose(header), filled) or _likely(role, filled)), None)


def _likely(role: str, filled: Mapping[str, int]) -> list[str]:
    """The headers that might serve a role, the fullest first. `filled` counts each one's cells."""
    pattern = USUAL_HEADERS.get(role, role)
    found = [h for h, count in filled.items() if count and re.fullmatch(pattern, _words(h))]
    near = get_close_matches(role, {loose(h) for h, count in filled.items() if count}, 1, 0.8)
    found = found or [header for header in filled if loose(header) in near]
    return sorted(found, key=lambda header: (-filled[header], "private" not in loose(header)))


def _words(header: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", header.casefold()))


def refuse_lacking(lacking: Mapping[str, str], header: str) -> None:
    if header in lacking:
        raise DataError(
            f"{lacking[header]} has no column '{header}', as other files do. Give it one, move it "
            "away, or give a pattern that leaves it out."
        )
