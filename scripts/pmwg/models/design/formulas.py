"""`formula`: covariates, interactions and contrasts, by way of formulaic.

The group's coefficients are the columns of the whole formula. A subject's parameters are those of
the same formula without the factors that are constant within subjects.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from scipy.linalg import qr

from ...io.columns import DataError
from ...io.expressions import parse
from ...io.labels import codes, spellings
from ..links import from_natural
from .coding import MAX_COEFFICIENTS, MAX_PARAMETERS, Coding, Effect, Family
from .factors import Factors, cross, ranks

CONTRASTS = [f"contr.{name}" for name in ("treatment", "sum", "helmert", "diff", "poly", "custom")]
ELEMENTWISE = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
FUNCTIONS = ["C", "I", "center", "scale", "poly", "bs", *ELEMENTWISE, *CONTRASTS]
FUNCTIONS += [f"np.{name}" for name in ELEMENTWISE]
INTERCEPT = Term([Factor("1", eval_method="literal")])
FAR_FROM_ZERO = 20  # SDs; the intercept would lie so far from the data that its prior would matter


def variables(formula: str) -> list[str]:
    """The names that a formula uses. ValueError if it cannot be read."""
    return _variables_of(_terms(formula))


def crossed(family: Family) -> list[list[str]]:
    """The names in each term of a family's formula."""
    return [_variables_of([term]) for term in _terms_of(family)]


def group_matrix(family: Family, basis: Factors) -> _Matrix:
    """The model matrix whose columns are the group's coefficients."""
    return _Matrix.learn(family.name, _terms_of(family), basis)


def code_formula(family: Family, factors: Factors, fitted: Factors | None) -> Coding:
    """Contrasts, centres and scales are those of the `fitted` trials, if these are others."""
    basis, terms = fitted or factors, _terms_of(family)
    names = _variables_of(terms)
    between = [name for name in names if basis.is_between(name)]
    own_terms = list(dict.fromkeys(_without(term, between) for term in terms))
    whole = group_matrix(family, basis)
    own = _Matrix.learn(family.name, own_terms, basis) if between else whole

    condition, first_trial = factors.conditions(_variables_of(own_terms))
    matrix = own.of(factors.by_accumulator(_variables_of(own_terms), first_trial))
    weights = _between(whole, own, basis, between)
    parameters, coefficients = list(own.effects), list(whole.effects)

    offset, fixed = np.zeros(len(matrix)), {}
    for effect in (effect for effect in whole.effects if effect.name in family.fixed):
        value, k = family.fixed[effect.name], coefficients.index(effect)
        i = parameters.index(effect) if effect in parameters else None
        linear = from_natural(value, family.link) if effect.is_level else value
        if i is None or np.delete(weights[:, i], k, axis=1).any() or not np.isfinite(linear):
            raise ValueError(
                f"{effect.name} cannot be fixed at {value}. In a formula, a fixed value must suit "
                "the link, and no term that differs between subjects may bear on it."
            )
        offset += linear * matrix[:, i]
        matrix, weights = np.delete(matrix, i, 1), np.delete(np.delete(weights, i, 1), k, 2)
        del parameters[i], coefficients[k]
        fixed[effect] = value
    return Coding(
        link=family.link,
        columns=names,
        parameters=parameters,
        coefficients=coefficients,
        fixed=fixed,
        between=weights,
        condition=condition,
        row=np.arange(len(matrix)).reshape(len(first_trial), -1),
        matrix=matrix,
        offset=offset,
        constant=np.full(len(matrix), np.nan),
    )


# ---- Terms


def _terms(formula: str) -> list[Term]:
    if not isinstance(formula, str) or re.search(r"[~|]", re.sub(r"`[^`]*`", "", formula)):
        raise ValueError(
            f"A formula is a right-hand side such as 'cue * age', not {formula!r}. Each term "
            "varies between subjects unless it is in `shared`."
        )
    with _explained(f"The formula '{formula}' cannot be read", ValueError):
        terms = list(Formula(formula))  # type: ignore[abstract, call-overload]
    if not terms:
        raise ValueError(f"The formula '{formula}' has no terms.")
    return terms


def _terms_of(family: Family) -> list[Term]:
    return _nested(_terms(family.formula or "1"), family.varies_by)


def _variables_in(factor: Factor) -> list[str]:
    if factor.eval_method is Factor.EvalMethod.PYTHON:
        return list(parse(factor.expr, FUNCTIONS).variables.values())
    return [factor.expr] if factor.eval_method is Factor.EvalMethod.LOOKUP else []


def _variables_of(terms: list[Term]) -> list[str]:
    every = (name for term in terms for factor in term.factors for name in _variables_in(factor))
    return list(dict.fromkeys(every))


def _nested(terms: list[Term], within: list[str]) -> list[Term]:
    """Each term once for each level of these factors."""
    outer = [Factor(name, eval_method="lookup") for name in within]
    if not outer:
        return terms
    return [Term([*outer, *(() if term == INTERCEPT else term.factors)]) for term in terms]


def _without(term: Term, between: list[str]) -> Term:
    rest = [factor for factor in term.factors if set(_variables_in(factor)) - set(between)]
    return Term(rest) if rest else INTERCEPT


# ---- Matrices


@dataclass(frozen=True)
class _Matrix:
    """The columns that some terms make of any trials, and what each one means."""

    family: str
    labels: dict[str, list[Any]]  # of the variables that are not numbers
    spec: Any
    effects: list[Effect]

    @classmethod
    def learn(cls, family: str, terms: list[Term], basis: Factors) -> _Matrix:
        names = _variables_of(terms)
        frame = basis.by_accumulator(names, np.arange(len(basis.trials)))
        frame = frame.sort(names) if names else frame  # so that the rows' order touches no sum
        labels = {c.name: _labels(basis, c) for c in frame if _is_factor(basis, c)}
        _refuse_too_many(family, terms, frame, labels)
        with _explained(f"The formula for {family} fails on these trials"):
            made = SimpleFormula(terms).get_model_matrix(
                _for_formulaic(frame, labels), ELEMENTWISE, output="numpy", na_action="raise"
            )
        values = _finite(family, made)
        return cls(family, labels, made.model_spec, _describe(family, made.model_spec, values))

    def of(self, frame: pl.DataFrame) -> np.ndarray:
        for name, labels in self.labels.items():
            if new := set(spellings(frame[name].unique())) - set(spellings(labels)):
                raise DataError(f"The fitted trials have no '{min(new)}' in '{name}'.")
        with _explained(f"The formula for {self.family} fails on these trials"):
            made = self.spec.get_model_matrix(_for_formulaic(frame, self.labels), ELEMENTWISE)
        return _finite(self.family, made)


def _is_factor(basis: Factors, column: pl.Series) -> bool:
    return basis.is_per_response(column.name) or not column.dtype.is_numeric()


def _labels(basis: Factors, column: pl.Series) -> list[Any]:
    """The first is the baseline, so that v_match is the matching accumulator's advantage."""
    labels = basis.labels(column.name)
    if basis.is_per_response(column.name):
        return labels[::-1] if column.name == "match" else labels
    text = [label for label in spellings(labels) if not re.fullmatch(r"[-+.,\de]*\d", label)]
    if 0 < 2 * len(text) < len(labels):
        raise DataError(
            f"Column '{column.name}' has '{text[0]}' among its numbers. Correct it or, if the "
            "column is a factor, give all its labels as words."
        )
    return labels


def _for_formulaic(frame: pl.DataFrame, labels: dict[str, list[Any]]) -> pd.DataFrame:
    def convert(column: pl.Series) -> Any:
        if column.name not in labels:
            return column.to_numpy()
        known = spellings(labels[column.name])
        distinct = column.unique().to_list()
        place = np.array([known.index(label) for label in spellings(distinct)])
        return pd.Categorical.from_codes(place[codes(column, distinct)], labels[column.name])

    return pd.DataFrame({c.name: convert(c) for c in frame}, index=range(len(frame)))


def _refuse_too_many(
    family: str, terms: list[Term], frame: pl.DataFrame, labels: dict[str, list[Any]]
) -> None:
    """Before a matrix is made that might fill the memory."""
    for term in terms:
        factors = [f for f in term.factors if f.expr in labels or f.expr.startswith("C(")]
        counts = [frame[name].n_unique() for f in factors for name in _variables_in(f)]
        if max(counts, default=1) > MAX_PARAMETERS or np.prod(counts) > MAX_COEFFICIENTS:
            raise DataError(
                f"In the formula for {family}, '{term}' has {np.prod(counts):,} levels. A factor "
                f"may have {MAX_PARAMETERS}, and a term {MAX_COEFFICIENTS}."
            )


def _finite(family: str, made: Any) -> np.ndarray:
    values = np.array(made, float)
    for k in np.flatnonzero(~np.isfinite(values).all(axis=0)):
        name = made.model_spec.column_names[k]
        raise DataError(f"In the formula for {family}, '{name}' is not finite on every trial.")
    return values


@contextmanager
def _explained(problem: str, kind: type[ValueError] = DataError) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (FormulaicError, SyntaxError, TypeError, ValueError) as error:
        raise kind(f"{problem}: {str(error).splitlines()[0]}") from None


def _describe(family: str, spec: Any, values: np.ndarray) -> list[Effect]:
    term_of = {k: term for term, places in spec.term_indices.items() for k in places}
    names = [_name(family, column, term_of[k]) for k, column in enumerate(spec.column_names)]
    size = np.linalg.norm(values, axis=0)
    orthonormal, triangle = qr(values / np.where(size > 0, size, 1), mode="economic")
    _refuse_confounded(family, names, [str(term_of[k]) for k in range(len(names))], triangle)

    # The levels are the columns that add up to one on every trial.
    part_of_one = np.linalg.solve(triangle, orthonormal.sum(axis=0)) / size
    is_level = np.isclose(part_of_one, 1) & np.allclose(values @ part_of_one, 1)
    effects = []
    for k, (name, column) in enumerate(zip(names, values.T, strict=True)):
        kinds = {spec.encoder_state.get(f.expr, [None])[0] for f in term_of[k].factors}
        is_covariate = Factor.Kind.NUMERICAL in kinds and not np.isin(column, [-1, 0, 1]).all()
        unit = 1 / (column.std() or abs(column[0])) if is_covariate else 1.0
        if is_covariate and abs(column.mean()) * unit > FAR_FROM_ZERO:
            raise DataError(
                f"In the formula for {family}, '{term_of[k]}' lies so far from zero that the "
                "intercept would mean nothing. Centre it, as in center(age)."
            )
        term = f"{family}_{term_of[k]}"
        effects.append(Effect(name, family, term, bool(is_level[k]), float(f"{unit:.3g}")))
    return effects


def _refuse_confounded(
    family: str, names: list[str], terms: list[str], triangle: np.ndarray
) -> None:
    """`triangle` is R in the QR decomposition of the columns, each scaled to length one."""
    left_over = np.pad(np.abs(triangle.diagonal()), (0, len(names) - len(triangle)))
    for k in np.flatnonzero(left_over < 1e-7):
        weights = np.linalg.solve(triangle[:k, :k], triangle[:k, k])
        others = {terms[j]: None for j in np.flatnonzero(np.abs(weights) > 1e-6)}
        listed = " and ".join("the intercept" if t == "1" else f"'{t}'" for t in others)
        cause = f"cannot be told apart from {listed}" if others else "applies to no trial"
        raise DataError(
            f"The formula for {family} cannot be estimated: {names[k]}, of the term '{terms[k]}', "
            f"{cause}. Drop a term, or use `vary` for the combinations that occur."
        )


def _name(family: str, column: str, term: Term) -> str:
    """v for the intercept, v_stim for a slope, v_cue_speed for a contrast, and v_match."""
    if term == INTERCEPT:
        return family
    for factor in term.factors:
        short = _variables_in(factor)[0] if factor.expr.startswith("C(") else factor.expr
        prefix = "" if short == "match" else f"{short}_".replace("\\", r"\\")
        level = rf"(?<![^:]){re.escape(factor.expr)}\[(?:[TSHD]?\.)?(.*?)\](?![^:])"
        column = re.sub(level, prefix + r"\g<1>", column, count=1)
    return f"{family}_{column}"


def _between(whole: _Matrix, own: _Matrix, basis: Factors, between: list[str]) -> np.ndarray:
    """For each subject, the W for which the whole formula's columns are their own ones times W.

    A subject may lack a condition, so it is solved on a few trials of anybody's, which are given
    this subject's values of whatever is constant within subjects.
    """
    count, subjects = len(own.effects), len(basis.subjects)
    if not between:
        return np.broadcast_to(np.eye(count), (subjects, count, count))
    names = _variables_of(list(whole.spec.terms))
    candidates = basis.by_accumulator(names, basis.conditions(names)[1])
    *_, most_telling = qr(own.of(candidates).T, mode="economic", pivoting=True)

    values = basis.by_accumulator(between, basis.first_trial)
    kind, first = cross([ranks(column) for column in values], subjects)
    supposed = candidates[np.tile(most_telling[:count], len(first))]
    supposed = supposed.with_columns(values[first.repeat(count)])
    ours, theirs = (m.of(supposed).reshape(len(first), count, -1) for m in (own, whole))
    weights = np.linalg.pinv(ours) @ theirs
    size = np.outer([1 / e.unit for e in own.effects], [e.unit for e in whole.effects])
    return np.where(np.abs(weights * size) < 1e-9, 0, weights)[kind]
