"""A reader's vowel durations, from a file or a frame, as tokens for the vowel model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain

import polars as pl

from scripts.pmwg.io.columns import DataError
from scripts.pmwg.io.labels import codes, levels, spelling
from scripts.pmwg.io.selection import Relabelling
from scripts.pmwg.io.sources import Source
from scripts.pmwg.io.tables import Reading, Table, read_cells
from scripts.pmwg.io.units import TimeScale
from scripts.vowels import WORDS
from scripts.vowels.codings import SYLLABLES, VOICING, Labels, decode
from scripts.words.lexicon import Lexicon, find_columns, number_words
from scripts.words.predictors import (
    Typed,
    as_predictor,
    is_number,
    names_for,
    read_terms,
    standardised,
)

MAX_SPEAKERS, MAX_LANGUAGES, MAX_LEVELS = 1_000, 30, 10
MILLISECONDS = TimeScale("durations", "ms", least_median=10, greatest_median=2000)
OTHER_UNIT = 50  # a token this many times the median, or this fraction of it, is in one
ONE_LANGUAGE = "All speakers"


@dataclass(frozen=True)
class Durations:
    """Tokens as `scripts.vowels` and `scripts.words` want them, and how they were read."""

    tokens: pl.DataFrame  # `participant` numbers the people; `speaker` is their label as typed
    source: Table
    columns: dict[str, str]  # the source's header for each role that it fills
    codes: pl.DataFrame  # column, label, meaning, tokens
    levels: list[str]  # what each value of `voicing` stands for, the baseline first
    lexicon: Lexicon
    predictors: dict[str, str]  # the header of each further column of the tokens
    terms: list[list[str]]  # the predictors and roles that each further term crosses
    crossed: list[str]  # the predictors with an effect of the contrast for each of their labels

    def labels(self, meaning: str) -> list[str]:
        """Those that were taken to mean "voiced", say, or "monosyllable"."""
        return self.codes.filter(meaning=meaning)["label"].to_list()

    @property
    def unused(self) -> list[str]:
        """The headers of the source's other columns."""
        used = [*self.columns.values(), *self.predictors.values()]
        return [header for header in self.source.headers.values() if header not in used]


def read_durations(
    source: Source,
    *,
    speaker: str | None = "auto",
    duration: str = "duration",
    voicing: str = "voicing",
    language: str | None = "language",
    syllables: str | None = "syllables",
    rate: str | None = "rate",
    word: str | None = "word",
    pair: str | None = "pair",
    contrast: str | None = None,
    baseline: str | int | None = None,
    predictors: Typed = None,
    unit: str = "ms",
    voiced: Labels = None,
    voiceless: Labels = None,
    monosyllable: Labels = None,
    disyllable: Labels = None,
    where: str | None = None,
    labels: Relabelling | None = None,
    encoding: str | None = None,
) -> Durations:
    """Read a file, a folder, a pattern or a frame, whose columns have the names given.

    Language, syllables, rate, word and pair may be absent under their default names, and None
    ignores them. `contrast` names a column to take the place of voicing, with its labels as they
    are. `voiced` and the next three list the labels that mean so, where `codings` cannot tell.
    `where`, `labels` and `encoding` are as for `pmwg.read_trials`. Rate is standardised. Rows that
    lack a value or a positive duration are left out and recorded, and whatever would need a guess
    raises `DataError`.
    """
    MILLISECONDS.check_name(unit)
    if contrast and (voiced or voiceless):
        raise DataError("A contrast's labels are taken as they are. Drop voiced and voiceless.")
    if baseline not in (None, "") and not contrast:
        raise DataError("A baseline is one of a contrast's labels. Set contrast to their column.")
    compared = "contrast" if contrast else "voicing"
    factors = {"speaker": speaker and str(speaker), compared: str(contrast or voicing)}
    factors |= _named(language=language, syllables=syllables)
    numbers = {"duration": str(duration)} | _named(rate=rate)
    wanted, reading = factors | numbers, Reading(where, labels, encoding)
    optional = [role for role in ("language", "syllables", "rate") if wanted.get(role) == role]
    table = read_cells(source, labels=factors, numbers=numbers, optional=optional, reading=reading)
    if "speaker" not in table.frame.columns:
        raise DataError(f"Name the column of speakers in {table.name}.", {"speaker": "COLUMN"})
    roles = [role for role in wanted if role in table.frame.columns]
    _check_absent(table, [role for role in optional if role not in roles], roles)

    lexical = find_columns(table, compared, word, pair)
    terms, labelled = read_terms(table, predictors)
    further = names_for([c for c in dict.fromkeys(chain(*terms)) if c not in roles])
    measured = [c for c in further if c not in labelled and is_number(table.frame[c])]
    named = [*factors, *lexical.values(), *further]
    table = replace(table, labels=named, numbers=[*numbers, *measured]).typed()
    identifying = list(lexical.values())[:1]  # a word need not have a pair
    table = _usable_rows(table, [*roles, *further, *identifying])
    ms = MILLISECONDS.convert(table, "duration", unit)
    _refuse_mixed_units(table, ms)
    table.refuse_slips(*(role for role in roles if role in ("language", "contrast")), *further)
    within = "language" if "language" in roles else None
    table.refuse_slips("speaker", *lexical.values(), within=within)

    meanings = dict(WORDS)
    if contrast:
        meanings[compared] = _contrast_levels(table, baseline)
        coded = {compared: pl.Series(codes(table.frame[compared].cast(str), meanings[compared]))}
    else:
        coded = {compared: decode(table, VOICING, voiceless, voiced)}
    if "syllables" in roles:
        coded["syllables"] = decode(table, SYLLABLES, disyllable, monosyllable)
    tokens = _tokens(table, roles, ms, coded[compared], coded.get("syllables"))
    _check_design(table, tokens, compared)

    tokens = tokens.with_columns(**{name: as_predictor(table, c) for c, name in further.items()})
    with_contrast = {column for term in terms if compared in term for column in term}
    crossed = [name for c, name in further.items() if c in with_contrast and c not in measured]
    lexicon = number_words(table, tokens, lexical, crossed)
    tokens = tokens.with_columns(*lexicon.numbers)
    first = ["participant", "syllables", "voicing", "rate", "y"]
    by_role = {role: role for role in roles} | lexical
    return Durations(
        tokens=tokens.sort(*first, *tokens.drop(first).columns),
        source=table,
        columns={role: table.headers[column] for role, column in by_role.items()},
        codes=pl.concat(_key(table, role, x, meanings[role]) for role, x in coded.items()),
        levels=meanings[compared],
        lexicon=lexicon,
        predictors={name: table.headers[column] for column, name in further.items()},
        terms=[[further.get(column, column) for column in term] for term in terms],
        crossed=crossed,
    )


def _usable_rows(table: Table, needed: Sequence[str]) -> Table:
    table = table.require(*needed)
    table = table.leave_out(pl.col("duration") <= 0, "duration", "zero or negative")
    for column in (column for column in table.numbers if column in needed):
        table = table.leave_out(pl.col(column).is_infinite(), column, "infinite")
    return table


def _tokens(
    table: Table,
    roles: Sequence[str],
    ms: pl.Series,
    voicing: pl.Series,
    syllables: pl.Series | None,
) -> pl.DataFrame:
    """The columns that every frame of tokens has, in the order of the table's rows."""
    speed = table.frame["rate"] if "rate" in roles else pl.Series([0.0])
    tokens = table.frame.select(
        language=pl.col("language").cast(str) if "language" in roles else pl.lit(ONE_LANGUAGE),
        speaker=pl.col("speaker").cast(str),
        syllables=pl.lit(0, pl.Int64) if syllables is None else syllables,
        voicing=voicing,
        rate=standardised(speed) if speed.n_unique() > 1 else 0.0,
        y=ms.round(9).log(),
    )
    order = [pl.col(name).cast(pl.Enum(levels(tokens[name]))) for name in ("language", "speaker")]
    return tokens.with_columns(participant=pl.struct(order).rank("dense").cast(pl.Int64))


def _contrast_levels(table: Table, baseline: str | int | None) -> list[str]:
    """The labels in their natural order, but with the baseline first."""
    labels = levels(table.frame["contrast"].cast(pl.String))
    place = f"{table.name}, column '{table.headers['contrast']}'"
    if len(labels) > MAX_LEVELS:
        raise DataError(f"{place}: {len(labels):,} labels, where the limit is {MAX_LEVELS}.")
    first = labels[0] if baseline in (None, "") else spelling(baseline).strip()
    if first not in labels:
        raise DataError(
            f"{place}: no row has '{first}'. Set baseline to one of {labels}.",
            {"baseline": labels[0]},
        )
    return sorted(labels, key=lambda label: label != first)


def _named(**headers: str | None) -> dict[str, str]:
    return {role: str(header) for role, header in headers.items() if header}


def _check_absent(table: Table, absent: Sequence[str], roles: Sequence[str]) -> None:
    """Refuse to do without a column when another looks like a misspelling of it."""
    others = {
        header.casefold(): header for new, header in table.headers.items() if new not in roles
    }
    for role in absent:
        if near := get_close_matches(role, others, n=1, cutoff=0.8):
            raise DataError(
                f"{table.name} has no column '{role}'. Did you mean '{others[near[0]]}'? "
                f"Set {role} to that, or to null to do without.",
                {role: others[near[0]]},
                {role: None},
            )


def _refuse_mixed_units(table: Table, ms: pl.Series) -> None:
    """The vowel model allows for no contaminant, so even one token in another unit stops us."""
    median = ms.sort()[(len(ms) - 1) // 2]
    problem = (
        f"is far from the median of {median:.0f} ms. Use one unit throughout, or delete the row."
    )
    table.refuse(~ms.is_between(median / OTHER_UNIT, median * OTHER_UNIT), "duration", problem)


def _key(table: Table, role: str, values: pl.Series, meanings: list[str]) -> pl.DataFrame:
    """What each label of a coded column was taken to mean."""
    return (
        table.frame.select(
            column=pl.lit(table.headers[role]),
            label=pl.col(role).cast(pl.String),
            meaning=values.replace_strict(range(len(meanings)), meanings),
        )
        .group_by(pl.all())
        .len("tokens")
        .sort("meaning", "label")
    )


def _check_design(table: Table, tokens: pl.DataFrame, compared: str) -> None:
    """Refuse a study that is too large, or whose answer would be the prior alone."""
    limits = {"speaker": ("participant", MAX_SPEAKERS), "language": ("language", MAX_LANGUAGES)}
    for role, (column, limit) in limits.items():
        if (count := tokens[column].n_unique()) > limit:
            raise DataError(
                f"{table.name}, column '{table.headers[role]}': {count:,} {role}s, where the "
                f"limit is {limit:,}. Check the column, or fit a subset."
            )
    alone = tokens.select(pl.col("voicing").n_unique().over("language", "syllables") < 2)
    problem = (
        "is the only kind for this row's language and length of word, so there is nothing to "
        "compare it with. Check the labels, or delete those rows."
    )
    table.refuse(alone.to_series(), compared, problem)
    if tokens["y"].n_unique() == 1:
        table.refuse(pl.col("duration") > 0, "duration", "is every row's value. Check the column.")
