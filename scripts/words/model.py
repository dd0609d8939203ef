"""From formulas and tokens to matrices, and the labels along each dimension of the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from formulaic import ModelSpec, SimpleFormula
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor, Term
from scipy import sparse

from scripts.pmwg.io.columns import DataError
from scripts.pmwg.io.labels import codes, levels
from scripts.vowels.terms import correlation_names
from scripts.words.priors import Priors

MAX_COEFFICIENTS, MAX_SPEAKER_TERMS, MAX_WORDS = 150, 25, 10_000
INTERCEPT = Term([Factor("1", eval_method="literal")])
ALIASED = 1e-9  # a column with less of its square outside the span of the earlier ones is dropped
DIMS: dict[str, list[str]] = {
    "beta": ["coefficient"],
    "sigma": [],
    "sd_speaker": ["term"],
    "corr_speaker": ["terms"],
    "sd_word": [],
    "sd_pair": [],
    "sd_noise": [],
    "r_speaker": ["participant", "term"],
    "r_word": ["word"],  # with its pair's effect
    "r_pair": ["pair"],
    "r_noise": ["participant"],  # log residual SD, less log(sigma)
}
POPULATION = [name for name in DIMS if not name.startswith("r_")]


@dataclass(frozen=True)
class Model:
    """Log duration by fixed terms, with effects for speakers, words and pairs.

    `fixed` and `speaker` are right-hand sides of formulas. Each speaker has an intercept, and
    whatever varies within speakers of the terms in `speaker`, which are by default the fixed ones.
    Words and pairs count if the tokens have such columns.
    """

    fixed: str
    speaker: str | None = None
    words: bool = True
    pairs: bool = True
    own_noise: bool = False  # a residual SD for each speaker
    priors: Priors = field(default_factory=Priors)


class Terms:
    """The columns that some terms make of the tokens, but for those that repeat earlier ones."""

    def __init__(self, terms: list[Term], tokens: pl.DataFrame, limit: int, what: str) -> None:
        formula = SimpleFormula(terms, _ordering="none")
        self.variables = sorted({x for term in terms for f in term.factors for x in _columns(f)})
        spec = ModelSpec(formula, output="sparse", na_action="raise")
        made = spec.get_model_matrix(self._frame(tokens), context={})
        self.spec, whole = made.model_spec, sparse.csc_array(made.__wrapped__, dtype=float)
        used = np.flatnonzero(abs(whole).sum(axis=0))
        if len(used) > 4 * limit:  # and so too many to search for repeats
            raise _too_many(len(used), limit, what)
        gram = (whole[:, used].T @ whole[:, used]).toarray()
        independent = _independent(gram)
        self.kept = used[independent]
        if len(self.kept) > limit:
            raise _too_many(len(self.kept), limit, what)
        self.matrix = whole[:, self.kept].tocsr()
        self.names = [self.spec.column_names[j] for j in self.kept]
        term_of = {j: term for term, at in self.spec.term_indices.items() for j in at}
        self.terms: list[Term] = [term_of[j] for j in self.kept]
        self._from_kept = np.zeros((len(self.kept), whole.shape[1]))
        self._from_kept[:, used] = np.linalg.solve(
            gram[np.ix_(independent, independent)], gram[independent]
        )

    def _frame(self, tokens: pl.DataFrame) -> Any:
        return tokens.select(*self.variables or ["participant"]).to_pandas()

    def every_column(self, tokens: pl.DataFrame) -> sparse.csr_array:
        """The matrix of any tokens with the same labels, with the dropped columns too."""
        return sparse.csr_array(self.spec.get_model_matrix(self._frame(tokens)).__wrapped__)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Combinations of `every_column` as weights on the coefficients.

        They are NaN for one that the tokens cannot determine, whose value would depend on which
        columns were dropped.
        """
        kept = rows[..., self.kept]
        is_estimable = np.isclose(kept @ self._from_kept, rows, atol=1e-6).all(axis=-1)
        return np.where(is_estimable[..., None], kept, np.nan)


class Design:
    """A model laid over some tokens: its matrices, who said what, and a prior for each column."""

    def __init__(self, model: Model, tokens: pl.DataFrame) -> None:
        self.model, self.tokens = model, tokens
        own = _within_speakers(parse(model.speaker or model.fixed), tokens)
        self.fixed = Terms(parse(model.fixed), tokens, MAX_COEFFICIENTS, "fixed coefficients")
        self.own = Terms(own, tokens, MAX_SPEAKER_TERMS, "effects for each speaker")
        self.speakers = levels(tokens["participant"])
        self.speaker = codes(tokens["participant"], self.speakers)

        self.words: list[Any] = []
        self.pairs: list[Any] = []
        self.word = self.pair = np.zeros(0, int)  # each token's word, and each word's pair
        if model.words and "word" in tokens.columns:
            self._number_words(has_pairs=model.pairs and "pair" in tokens.columns)

    def _number_words(self, has_pairs: bool) -> None:
        each = self.tokens.select("word", *["pair"] * has_pairs).unique().sort("word")
        if (count := each["word"].n_unique()) > MAX_WORDS:
            raise DataError(f"There are {count:,} words, where the limit is {MAX_WORDS:,}.")
        if len(each) > count:
            word = each.filter(pl.col("word").is_duplicated())["word"][0]
            raise DataError(f"The word '{word}' is in two pairs. Give each word one pair.")
        if has_pairs:
            each = each.sort("pair", maintain_order=True)
            self.pairs = each["pair"].unique(maintain_order=True).to_list()
            self.pair = codes(each["pair"], self.pairs)
        self.words = each["word"].to_list()
        self.word = codes(self.tokens["word"], self.words)

    @property
    def variances(self) -> list[str]:
        """Which of words, pairs and the speakers' noise have an SD."""
        has = {"word": self.words, "pair": self.pairs, "noise": self.model.own_noise}
        return [name for name, is_there in has.items() if is_there]

    @cached_property
    def coords(self) -> dict[str, list[Any]]:
        return {
            "coefficient": self.fixed.names,
            "term": self.own.names,
            "terms": correlation_names(self.own.names),
            "participant": self.speakers,
            "word": self.words,
            "pair": self.pairs,
        }

    @cached_property
    def priors(self) -> dict[str, Any]:
        """As both Stan programs take them. The first term has the intercepts, if it sums to 1."""
        priors, first = self.model.priors, self.fixed.terms[0]
        is_intercept = np.array([term == first for term in self.fixed.terms])
        is_intercept &= np.allclose(self.fixed.matrix @ is_intercept, 1)
        outer = _names(first) if is_intercept.any() else frozenset()
        effects = _by_term(priors.effects, priors.effect, self.fixed.terms, outer)
        slopes = _by_term(priors.slopes, priors.slope, self.own.terms, outer)
        is_speaker_intercept = [term == INTERCEPT for term in self.own.terms]
        scalars = ("word", "pair", "sigma", "noise", "df", "lkj")
        return {
            "prior_mean": np.log(priors.typical) * is_intercept,
            "prior_sd": np.where(is_intercept, priors.intercept, effects),
            "prior_speaker": np.where(is_speaker_intercept, priors.speaker, slopes),
            **{f"prior_{name}": getattr(priors, name) for name in scalars},
        }

    def by_speaker(self) -> sparse.csr_array:
        """Z, with a column for each term and, within it, each speaker."""
        own, speakers = self.own.matrix.tocoo(), len(self.speakers)
        column = own.col * speakers + self.speaker[own.row]
        return sparse.csr_array(
            (own.data, (own.row, column)), (own.shape[0], own.shape[1] * speakers)
        )

    def by_word(self) -> sparse.csr_array:
        """A column for each word, which is 1 in its tokens."""
        return indicators(self.word, len(self.words)) if self.words else self.fixed.matrix[:, :0]


def indicators(place: np.ndarray, count: int) -> sparse.csr_array:
    """A row for each entry, with a 1 in the column that it names."""
    rows = len(place)
    return sparse.csr_array((np.ones(rows), place, np.arange(rows + 1)), (rows, count))


def parse(formula: str) -> list[Term]:
    """A right-hand side's terms, those with fewer factors first and otherwise as written."""
    return list(SimpleFormula(DefaultFormulaParser().get_terms(formula).root))


def _within_speakers(terms: list[Term], tokens: pl.DataFrame) -> list[Term]:
    """An intercept, and each term without the factors that no speaker has two values of."""

    def varies(factor: Factor) -> bool:
        combinations = tokens.n_unique(["participant", *_columns(factor)])
        return combinations > tokens["participant"].n_unique()

    factors = {factor for term in terms if term != INTERCEPT for factor in term.factors}
    within = set(filter(varies, factors))
    own = [Term(kept) for term in terms if (kept := [f for f in term.factors if f in within])]
    return list(dict.fromkeys([INTERCEPT, *sorted(own, key=lambda term: term.degree)]))


def _columns(factor: Factor) -> list[str]:
    """formulaic's own list omits a column that has a function's name, such as `scale`."""
    is_name = factor.eval_method is Factor.EvalMethod.LOOKUP
    return [factor.expr] if is_name else sorted(factor.required_variables)


def _independent(gram: np.ndarray) -> np.ndarray:
    """The columns that are no combination of earlier ones, by a Cholesky factor that skips."""
    root, kept = np.zeros_like(gram), []
    for j in range(len(gram)):
        rest = gram[:, j] - root @ root[j]
        if rest[j] > ALIASED * gram[j, j]:
            root[:, j] = rest / np.sqrt(rest[j])
            kept.append(j)
    return np.array(kept)


def _names(term: Term) -> frozenset[str]:
    return frozenset(factor.expr for factor in term.factors)


def _by_term(
    given: Mapping[str, float], otherwise: float, terms: list[Term], outer: frozenset[str]
) -> list[float]:
    """A value given for `voicing` holds for `language:voicing` too, if languages are `outer`."""
    values = {frozenset(map(str.strip, term.split(":"))) - outer: x for term, x in given.items()}
    return [values.get(_names(term) - outer, otherwise) for term in terms]


def _too_many(count: int, limit: int, what: str) -> DataError:
    return DataError(
        f"The terms make {count:,} {what}, where the limit is {limit}. Use fewer predictors, or "
        "merge some of their labels."
    )
