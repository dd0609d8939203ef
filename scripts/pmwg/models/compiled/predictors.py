"""From a subject's parameters to the values that a density takes, in compiled code."""

from typing import Any, NamedTuple

import numpy as np

from ..._numerics.compilation import compiled, inlined
from ..design import Design
from ..links import inverse_link

type Terms = tuple[int, dict[int, Any]]  # a link, and the weight of each parameter


class Predictors(NamedTuple):
    """Some values, each the inverse link of a sum of terms, and each term a weighted parameter."""

    link: np.ndarray = np.zeros(0, int)  # by value
    first_term: np.ndarray = np.zeros(0, int)  # likewise, with one more entry that ends the last
    parameter: np.ndarray = np.zeros(0, int)  # by term; one past the last parameter stands for 1
    weight: np.ndarray = np.zeros((0, 0))  # by term, and by trial or in one column for them all


def packed(values: list[Terms], columns: int) -> Predictors:
    weights = [weight for _, terms in values for weight in terms.values()]
    return Predictors(
        link=np.array([link for link, _ in values], int),
        first_term=np.cumsum([0, *(len(terms) for _, terms in values)]),
        parameter=np.array([i for _, terms in values for i in terms], int),
        weight=np.array(weights, float).reshape(-1, columns),
    )


@inlined
def fill_common(
    predictors: Predictors, given: np.ndarray, alpha: np.ndarray, out: np.ndarray
) -> None:
    """`alpha` becomes the subject's `given` parameters and then 1."""
    for i in range(len(alpha)):
        alpha[i] = given[i] if i < len(given) else 1.0
    for j in range(len(out)):
        linear = 0.0
        for term in range(predictors.first_term[j], predictors.first_term[j + 1]):
            linear += predictors.weight[term, 0] * alpha[predictors.parameter[term]]
        out[j] = inverse_link(linear, predictors.link[j])


@inlined
def fill_trials(
    predictors: Predictors,
    place: int,
    start: int,
    alpha: np.ndarray,
    common: np.ndarray,
    out: np.ndarray,
) -> None:
    """One value for each of the trials from `start` on: common value i, or ~i by trial."""
    first = common[place] if place >= 0 else 0.0
    for i in range(len(out)):
        out[i] = first
    if place < 0:
        for term in range(predictors.first_term[~place], predictors.first_term[~place + 1]):
            covariate = predictors.weight[term, start:]
            slope = alpha[predictors.parameter[term]]
            for i in range(len(out)):
                out[i] += slope * covariate[i]
        link = predictors.link[~place]
        for i in range(len(out)):
            out[i] = inverse_link(out[i], link)


class FamilyValues:
    """Each family's values in natural units: by subject if it is one number for each of them,
    and otherwise by trial. The trials are taken in this `order`, which sorts them by subject.
    """

    def __init__(self, design: Design, order: np.ndarray, starts: np.ndarray) -> None:
        common: dict[str, Terms] = {}
        by_trial: dict[str, Terms] = {}
        for family, coding in design.codings.items():
            parameters = [*design.places(family), len(design.parameters)]
            if np.array_equal(np.unique(coding.matrix, axis=0), [[1]]):
                common[family] = coding.link, {parameters[0]: 1.0}
            else:
                rows = coding.row[coding.condition[order], 0]
                terms = zip(parameters, np.c_[coding.matrix, coding.offset][rows].T, strict=True)
                by_trial[family] = coding.link, {i: x for i, x in terms if x.any()}
        self.layout = tuple((family, family in by_trial) for family in design.codings)
        self.arrays = *packed([*common.values()], 1), *packed([*by_trial.values()], len(order))
        self.starts = starts

    def __call__(self, alpha: np.ndarray, subjects: np.ndarray) -> dict[str, np.ndarray]:
        """Only these subjects' entries are filled in."""
        alpha = np.array(alpha, float, order="C")
        common, by_trial = _values(self.arrays, alpha, self.starts, subjects)
        rows = {False: iter(common), True: iter(by_trial)}
        return {family: next(rows[is_by_trial]) for family, is_by_trial in self.layout}


@compiled
def _values(
    arrays: Any, alpha: np.ndarray, starts: np.ndarray, subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Numba takes a plain tuple from Python much faster than it does named ones."""
    common, by_trial = Predictors(*arrays[:4]), Predictors(*arrays[4:])
    own, values = np.empty(alpha.shape[1] + 1), np.empty(len(common.link))
    of_subjects = np.empty((len(common.link), len(alpha)))
    of_trials = np.empty((len(by_trial.link), starts[-1]))
    for s in subjects:
        fill_common(common, alpha[s], own, values)
        for j in range(len(of_subjects)):
            of_subjects[j, s] = values[j]
        for j in range(len(of_trials)):
            out = of_trials[j, starts[s] : starts[s + 1]]
            fill_trials(by_trial, ~j, starts[s], own, values, out)
    return of_subjects, of_trials
