"""A reader's vowel durations, from a file or a frame, as tokens for the vowel model."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import polars as pl

from scripts.pmwg.io.columns import DataError
from scripts.pmwg.io.labels import levels
from scripts.pmwg.io.sources import Source
from scripts.pmwg.io.tables import Table, read_table
from scripts.pmwg.io.units import TimeScale
from scripts.vowels import WORDS
from scripts.vowels.codings import SYLLABLES, VOICING, Labels, decode

MAX_SPEAKERS, MAX_LANGUAGES = 1_000, 30
MILLISECONDS = TimeScale("durations", "ms", least_median=10, greatest_median=2000)
OTHER_UNIT = 50  # a token this many times the median, or this fraction of it, is in one
ONE_LANGUAGE = "All speakers"


@dataclass(frozen=True)
class Durations:
    """Tokens as `scripts.vowels` wants them, with an account of how they were read."""

    tokens: pl.DataFrame  # `participant` numbers the people; `speaker` is their label as typed
    source: Table
    columns: dict[str, str]  # the source's header for each role that it fills
    codes: pl.DataFrame  # column, label, meaning, tokens

    def labels(self, meaning: str) -> list[str]:
        """Those that were taken to mean "voiced", say, or "monosyllable"."""
        return self.codes.filter(meaning=meaning)["label"].to_list()

    @property
    def unused(self) -> list[str]:
        """The headers of the source's other columns."""
        return [h for h in self.source.headers.values() if h not in self.columns.values()]


def read_durations(
    source: Source,
    *,
    speaker: str = "speaker",
    duration: str = "duration",
    voicing: str = "voicing",
    language: str | None = "language",
    syllables: str | None = "syllables",
    rate: str | None = "rate",
    unit: str = "ms",
    voiced: Labels = None,
    voiceless: Labels = None,
    monosyllable: Labels = None,
    disyllable: Labels = None,
) -> Durations:
    """Read a CSV, TSV or xlsx file, or a frame, whose columns have the names given.

    Language, syllables and rate may be absent under their default names, and None ignores them.
    The last four arguments list the labels that mean so, where `codings` cannot tell. Rate is
    standardised. Rows that lack a value or a positive duration are left out and recorded, and
    whatever would need a guess raises `DataError`.
    """
    MILLISECONDS.check_name(unit)
    labels = {"speaker": str(speaker), "voicing": str(voicing)}
    labels |= _named(language=language, syllables=syllables)
    numbers = {"duration": str(duration)} | _named(rate=rate)
    wanted = labels | numbers
    optional = [role for role in ("language", "syllables", "rate") if wanted.get(role) == role]
    table = read_table(source, labels=labels, numbers=numbers, optional=optional)
    roles = [role for role in wanted if role in table.frame.columns]
    _check_absent(table, [role for role in optional if role not in roles], roles)
    table = table.require(*roles).leave_out(pl.col("duration") <= 0, "duration", "zero or negative")
    for role in (role for role in numbers if role in roles):
        table = table.leave_out(pl.col(role).is_infinite(), role, "infinite")
    ms = MILLISECONDS.convert(table, "duration", unit)
    _refuse_mixed_units(table, ms)
    if "language" in roles:
        table.refuse_slips("language")
    table.refuse_slips("speaker", within="language" if "language" in roles else None)

    coded = {"voicing": decode(table, VOICING, voiceless, voiced)}
    if "syllables" in roles:
        coded["syllables"] = decode(table, SYLLABLES, disyllable, monosyllable)
    speed = table.frame["rate"] if "rate" in roles else pl.Series([0.0])
    tokens = table.frame.select(
        language=pl.col("language").cast(str) if "language" in roles else pl.lit(ONE_LANGUAGE),
        speaker=pl.col("speaker").cast(str),
        syllables=coded.get("syllables", pl.lit(0, pl.Int64)),
        voicing=coded["voicing"],
        rate=(speed - speed.sort().mean()) / speed.sort().std() if speed.n_unique() > 1 else 0.0,
        y=ms.round(9).log(),
    )
    order = [pl.col(name).cast(pl.Enum(levels(tokens[name]))) for name in ("language", "speaker")]
    tokens = tokens.with_columns(participant=pl.struct(order).rank("dense").cast(pl.Int64))
    _check_design(table, tokens)
    return Durations(
        tokens.sort("participant", "syllables", "voicing", "rate", "y"),
        table,
        {role: table.headers[role] for role in roles},
        pl.concat(_key(table, role, codes) for role, codes in coded.items()),
    )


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
                f"Set {role} to that, or to null to do without."
            )


def _refuse_mixed_units(table: Table, ms: pl.Series) -> None:
    """The vowel model allows for no contaminant, so even one token in another unit stops us."""
    median = ms.sort()[(len(ms) - 1) // 2]
    problem = (
        f"is far from the median of {median:.0f} ms. Use one unit throughout, or delete the row."
    )
    table.refuse(~ms.is_between(median / OTHER_UNIT, median * OTHER_UNIT), "duration", problem)


def _key(table: Table, role: str, codes: pl.Series) -> pl.DataFrame:
    """What each label of a coded column was taken to mean."""
    return (
        table.frame.select(
            column=pl.lit(table.headers[role]),
            label=pl.col(role).cast(pl.String),
            meaning=codes.replace_strict([0, 1], WORDS[role]),
        )
        .group_by(pl.all())
        .len("tokens")
        .sort("meaning", "label")
    )


def _check_design(table: Table, tokens: pl.DataFrame) -> None:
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
        "is the only kind of voicing for this row's language and length of word, so there is "
        "nothing to compare it with. Check the labels, or delete those rows."
    )
    table.refuse(alone.to_series(), "voicing", problem)
    if tokens["y"].n_unique() == 1:
        table.refuse(pl.col("duration") > 0, "duration", "is every row's value. Check the column.")
