"""Which of a reader's columns hold words and pairs, and which tokens count as one of each."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from scripts.pmwg.io.columns import loose
from scripts.pmwg.io.tables import Table
from scripts.words.predictors import column_of

LIKELY_HEADERS = {  # as `loose` spells them, the likeliest first
    "word": ["words", "targetword", "wordid", "item", "itemid", "stimulus"],
    "pair": ["pairs", "minimalpair", "minpair", "wordpair", "itempair", "pairid"],
}
# If a token's word has fewer tokens than this on average, words cannot be told from noise, and
# taking them for noise understates a variance by less than a tenth.
HARDLY_REPEATED = 1.1


@dataclass(frozen=True)
class Lexicon:
    """The model's two nested levels, `word` in `pair`, and what they stand for in this study."""

    numbers: pl.DataFrame  # a row for each token, with a column for each level that can be seen
    words: int = 0  # as the reader would count them
    pairs: int = 0
    spans_contrast: bool = False  # most words were said at several levels of the contrast
    spans_contexts: bool = False  # or in several languages, or at several labels of a predictor
    is_unrepeated: bool = False  # nearly all were said once, so their effects count as noise


def find_columns(table: Table, compared: str, word: str | None, pair: str | None) -> dict[str, str]:
    """The frame's columns for these roles. Under its default name, a likely header will do too."""
    filled = {
        loose(h): column for column, h in table.headers.items() if table.frame[column].count()
    }
    found: dict[str, str] = {}
    for role, header in {"word": word, "pair": pair}.items():
        if header == role:
            likely = [filled[name] for name in LIKELY_HEADERS[role] if name in filled]
            fitting = (column for column in likely if _behaves_as(role, table, column, compared))
            column = filled.get(role) or next(fitting, None)
        else:
            column = column_of(table, str(header)) if header else None
        found |= {role: column} if column else {}
    if len(set(found.values())) < len(found):  # `item` may number the pairs
        del found["word"]
    return found


def _behaves_as(role: str, table: Table, column: str, compared: str) -> bool:
    """An `item` may number the trials, and a `minimal_pair` may say only yes or no."""
    if role == "pair":
        return table.frame[column].drop_nulls().n_unique() > 2
    levels = pl.col(compared).n_unique()
    keeps_its_level = (pl.len().over(column) > 1) & (levels.over(column) == 1)
    is_said_at_several = levels.over(column, "speaker") > 1
    return bool(table.frame.select((keeps_its_level | is_said_at_several).mean() > 0.5).item())


def number_words(
    table: Table, tokens: pl.DataFrame, columns: dict[str, str], crossed: Sequence[str]
) -> Lexicon:
    """`tokens` has the table's rows. `crossed` names its predictors that have effects of their own.

    The lower level is a label in one language, at one level of the contrast and of those
    predictors. The upper level is the label if it spans the contrast, or else its named pair, or
    else the label again, wherever it is said. Without a column of words, pairs are the labels.
    """
    if not columns:
        return Lexicon(pl.DataFrame())
    label = table.frame[columns.get("word") or columns["pair"]].cast(pl.String)
    said = tokens.select("language", "voicing", context=_number("language", *crossed), label=label)
    said = said.with_columns(word=_number("context", "label", "voicing"))

    def spans(column: str, *by: str) -> bool:
        return bool(said.select((pl.col(column).n_unique().over(by) > 1).mean() >= 0.5).item())

    spans_contrast = spans("voicing", "language", "label")
    spans_contexts = spans("context", "label")
    pairs = 0
    if spans_contrast or "word" not in columns:
        said = said.with_columns(pair=_number("language", "label"))
    elif "pair" in columns:
        named = _named_pairs(table, said, columns["pair"])
        if named.n_unique() < said.n_unique(["language", "label", "voicing"]):
            said, pairs = said.with_columns(pair=named), named.n_unique()
    if "pair" not in said and spans_contexts:
        said = said.with_columns(pair=_number("label"))

    numbers = said.select(pl.col("^(word|pair)$"))
    if "pair" in numbers and numbers["pair"].n_unique() == numbers["word"].n_unique():
        numbers = numbers.drop("pair")
    is_noise = numbers.select(pl.len().over("word").mean() < HARDLY_REPEATED).item()
    if is_noise:
        numbers = numbers.drop("word").rename({"pair": "word"}, strict=False)
    words = said.n_unique(["language", "label"])
    is_unrepeated = is_noise and not (spans_contrast or spans_contexts)
    return Lexicon(numbers, words, pairs, spans_contrast, spans_contexts, is_unrepeated)


def _named_pairs(table: Table, said: pl.DataFrame, column: str) -> pl.Series:
    """A number for each token's pair. A word with none is a pair by itself."""
    said = said.with_columns(named=table.frame[column].cast(pl.String))
    named, label = pl.col("named"), pl.col("label")
    first = named.drop_nulls().first().over("language", "label", "voicing")
    problem = "is a second pair for this row's word. Give each word one pair, or set pair to null."
    table.refuse(said.select(named != first).to_series(), column, problem)

    said = said.with_columns(named=first)
    names_partners = said.select((named.is_in(label.implode()) & (named != label)).all()).item()
    if names_partners:
        said = said.with_columns(named=pl.min_horizontal(named, label))
    said = said.with_columns(alone=pl.when(named.is_null()).then(label))
    return said.select(_number("language", "named", "alone")).to_series()


def _number(*columns: str) -> pl.Expr:
    return pl.struct(columns).rank("dense").cast(pl.Int64)
