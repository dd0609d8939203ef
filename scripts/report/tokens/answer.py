"""The sentences of a report on durations."""

import polars as pl

from scripts.pmwg.io.roles import FILE_NAME
from scripts.pmwg.io.selection import Relabelling
from scripts.posterior import Bands
from scripts.prose import Prose, figure, text
from scripts.report import page
from scripts.report.interval import probability
from scripts.report.page import counted, listed
from scripts.report.tokens.study import IS_HEADLINE, Study
from scripts.vowels import WORDS

FEW_SPEAKERS, FEW_WORDS = 5, 3  # at one level of the contrast, in one context
LISTED_DIFFERENCES = 6  # more than these are left to their table


def answer(
    study: Study,
    effects: pl.DataFrame,
    of_these_words: pl.DataFrame,
    differences: pl.DataFrame,
    other_effects: pl.DataFrame,
    check: Bands,
) -> Prose:
    """Any misfit, each effect against the baseline, their differences, and what they hold for."""
    read, fit = study.read, page.quantile_fit(check, "duration")
    paragraphs = [page.misfit(fit)] if check.has_failed else []
    speakers, words = _fewest(study, "participant"), _fewest(study, "word")
    has_few_words = 0 < words < FEW_WORDS and not read.lexicon.is_unrepeated
    shown = effects.with_columns(own=of_these_words.to_struct()).filter(IS_HEADLINE)
    for (level, baseline), rows in shown.group_by("level", "baseline", maintain_order=True):
        paragraphs.append(_comparison(study, str(level), str(baseline)))
        paragraphs.append(
            "\n".join(_verdict(study, row, has_few_words) for row in rows.rows(named=True))
        )
    if alone := sorted(set(study.tokens["context"]) - set(effects["context"])):
        paragraphs.append(
            f"There is nothing to compare in {listed(alone)}, for want of a second level."
        )
    if 0 < len(differences) <= LISTED_DIFFERENCES:
        paragraphs.append("The effects differ by:")
        paragraphs.append(
            "\n".join(_difference(study, row) for row in differences.rows(named=True))
        )
    elif len(differences):
        paragraphs.append(f"Their differences are in {_link('durations-differences.csv')}.")
    paragraphs.append(_scope(study, effects, of_these_words))
    if has_few_words:
        paragraphs.append(
            "Where a level has only one or two words, they say little about how words differ, and "
            "the interval for words in general leans on the priors."
        )
    if lengths := [length for length in WORDS["syllables"] if read.labels(length)]:
        kinds = [f"a {length} where {_coded(study, 'syllables', length)}" for length in lengths]
        paragraphs.append(f"A word counts as {', and as '.join(kinds)}.")
    if speakers < FEW_SPEAKERS:
        paragraphs.append(
            "Where there are fewer than five speakers (@tbl-counts), they say little about how "
            "people differ, and the interval leans on the priors and on any other languages."
        )
    paragraphs += _predictors(study, other_effects)
    if not check.has_failed:
        paragraphs.append(page.sound_fit(fit))
    return Prose("\n\n".join(paragraphs))


def reading(study: Study, unit: str, labels: Relabelling | None = None) -> list[str]:
    """What was made of each column."""
    read = study.read
    used = [
        listed([header]) + f" for {role}" * (header != role)
        for role, header in read.columns.items()
        if header != FILE_NAME
    ]
    sentences = [
        "Each file is one speaker." * (read.columns["speaker"] == FILE_NAME),
        f"The columns used are {', '.join(used)}.",
        f"Durations were read in {'milliseconds' if unit == 'ms' else 'seconds'}.",
        page.relabelled(labels),
    ]
    if "language" not in read.columns:
        sentences.append("With no column for language, the speakers form one group.")
    if "syllables" not in read.columns:
        sentences.append("With no column for syllables, words are not told apart by length.")
    if study.tokens["rate"].n_unique() > 1:
        sentences.append("Speech rate was standardised over all tokens.")
    else:
        sentences.append("No varying speech rate was read, so nothing is adjusted for it.")
    for name, header in read.predictors.items():
        kind = f"{study.tokens[name].n_unique()} labels"
        if study.tokens[name].dtype.is_numeric():
            kind = f"a number and standardised; for labels, write C({text(header)})"
        sentences.append(f"The predictor {listed([header])} was read as {kind}.")
    return [*sentences, page.unused(read.unused)]


def further(differences: pl.DataFrame) -> Prose:
    """The way to the table of differences, if there are any."""
    return Prose(
        "Every difference between two of the effects, with its interval and the probability that "
        f"it is above zero, is in {_link('durations-differences.csv')}." * bool(len(differences))
    )


def _predictors(study: Study, other_effects: pl.DataFrame) -> list[str]:
    lines = []
    for row in other_effects.rows(named=True):
        size = "cannot be told from the other terms"
        if row["median"] is not None:
            limits = f"{study.interval} interval {_limits(row)}"
            size = f"{figure(row['median'], '+.1f')}% ({limits}), {_direction(row)}"
        lines.append(f"- {listed([row['predictor']])}, {text(row['change'])}: {size}.")
    opening = (
        f"Other predictors change the duration as follows ({_link('durations-predictors.csv')}). "
        "These intervals take each effect to be the same in every word."
    )
    return [opening, "\n".join(lines)] if lines else []


def _direction(row: dict) -> str:
    if row["median"] >= 0:
        return f"and longer with probability {probability(row['p_positive'])}"
    return f"and shorter with probability {probability(1 - row['p_positive'])}"


def _link(table: str) -> str:
    return f"[{table}](../data/results/{table})"


def _limits(row: dict[str, float], unit: str = "%") -> str:
    """As in "−1.0% to +4.2%"."""
    return f"{figure(row['low'], '+.1f')}{unit} to {figure(row['high'], '+.1f')}{unit}"


def _fewest(study: Study, column: str) -> int:
    """The least count of speakers or words at any level in any context."""
    if column not in study.tokens:
        return 0
    counts = study.tokens.group_by("context", study.compared).agg(pl.col(column).n_unique())
    return int(counts[column].sort()[0])


def _coded(study: Study, role: str, meaning: str) -> str:
    return f"{listed([study.read.columns[role]])} is {listed(study.read.labels(meaning), ' or ')}"


def _comparison(study: Study, level: str, baseline: str) -> str:
    if study.compared == "voicing":
        voiceless, voiced = (_coded(study, "voicing", meaning) for meaning in study.levels)
        return (
            f"Compared with a vowel before a voiceless consonant (where {voiceless}), "
            f"one before a voiced consonant (where {voiced}) is:"
        )
    header, one, other = (listed([x]) for x in (study.read.columns["contrast"], level, baseline))
    return f"Compared with a vowel where {header} is {other}, one where it is {one} is:"


def _verdict(study: Study, row: dict, with_own: bool) -> str:
    size = f"{abs(row['median']):.1f}% {'longer' if row['median'] >= 0 else 'shorter'}"
    doubt = ", which includes no change" if row["low"] < 0 < row["high"] else ""
    own = f" In these very words the interval is {_limits(row['own'])}." * with_own
    return (
        f"- **{text(row['context'])}: {size}** ({study.interval} interval {_limits(row)}{doubt}), "
        f"or by about {abs(row['ms']):.0f} ms, {_direction(row)}.{own}"
    )


def _difference(study: Study, row: dict) -> str:
    compared = listed([row["level"], row["baseline"]], " against ")
    level = f", for {compared}" if len(study.levels) > 2 else ""
    return (
        f"- {text(row['context'])} less {text(row['other'])}{level}: "
        f"{figure(row['median'], '+.1f')} points ({_limits(row, '')}), "
        f"above zero with probability {probability(row['p_positive'])}."
    )


def _scope(study: Study, effects: pl.DataFrame, of_these_words: pl.DataFrame) -> str:
    """Whether the answer reaches beyond the words that were recorded."""
    lexicon, columns = study.read.lexicon, study.read.columns
    if not lexicon.words:
        return (
            "**This holds for these words alone.** No column of words was read, so the intervals "
            "do not allow for one word differing from another, and other words could give another "
            "answer. To allow for that, add `-P word:COLUMN`."
        )
    role = "word" if "word" in columns else "pair"
    scope = (
        "This holds for words like these in general: the intervals allow for the choice of the "
        f"{counted(lexicon.words, role)} in {listed([columns[role]])}"
    )
    if lexicon.pairs:
        scope += f", which form {counted(lexicon.pairs, 'pair')}."
        return scope + lexicon.spans_contexts * (
            " A word that recurs in another language or context is taken to differ from its "
            "partner anew, so the differences above may be known better than they seem. "
            "`-P pair:null` follows each word across contexts instead, and gives up the pairs."
        )
    if lexicon.spans_contrast or lexicon.is_unrepeated or role == "pair":
        return (
            scope + ", each with an effect of its own." if lexicon.spans_contrast else scope + "."
        )
    half_width = (pl.col("high") - pl.col("low")).mean() / 2
    now, at_best = (rows.select(half_width).item() for rows in (effects, of_these_words))
    return (
        f"{scope}. **No pairs were read.** If these words form minimal pairs, give both words of "
        "each one label, and add `-P pair:COLUMN`. What a pair's words share then cancels, which "
        f"could narrow the intervals from ±{now:.1f} points to about ±{at_best:.1f} at best."
    )
