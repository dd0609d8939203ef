"""What the sampler needs to know about a model once it has met its trials."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import polars as pl
from scipy.special import expit

from .tables import levels

MAX_PARAMETERS = 40
LINKS = ("log", "identity", "logit")


def to_natural(alpha: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Take parameters, along the last axis, from the sampler's scale to their own."""
    natural = np.exp(np.minimum(alpha, 300.0), out=alpha.copy(), where=links == "log")
    return expit(alpha, out=natural, where=links == "logit")


def codes(column: pl.Series, labels: Sequence[Any]) -> np.ndarray:
    """Each entry's place among the labels."""
    return column.replace_strict(labels, range(len(labels)), return_dtype=pl.Int64).to_numpy()


class Likelihood(ABC):
    """A model bound to trials. `alpha` has a row a subject and a column a parameter."""

    compiled = False  # whether chains can run on several threads at once

    def __init__(self, trials: pl.DataFrame, links: dict[str, str]) -> None:
        if not 1 <= len(links) <= MAX_PARAMETERS:
            raise ValueError(
                f"The model has {len(links):,} free parameters; it may have 1 to {MAX_PARAMETERS}."
            )
        self.parameters = list(links)
        self.links = np.array(list(links.values()))
        self.families = list(links)  # the name that sets a prior for several parameters: b for b1
        self.subjects = levels(trials["subject"])
        self.subject_of_trial = codes(trials["subject"], self.subjects)
        self.together = [list(range(len(links)))]  # sets of parameters that meet in a trial
        self.guess = np.zeros((len(self.subjects), len(links)))

    @abstractmethod
    def __call__(self, alpha: np.ndarray) -> np.ndarray:
        """Log-likelihoods by particle and subject, from a stack of `alpha`s; never NaN."""

    @abstractmethod
    def pointwise(self, alpha: np.ndarray) -> np.ndarray:
        """Each trial's log-likelihood, in the order of the rows."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, alpha: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        """A new response time and response for each row."""

    def by_subject(self) -> list[np.ndarray]:
        """The rows of each subject."""
        order = np.argsort(self.subject_of_trial, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.subject_of_trial))[:-1])


class AnyModel(Protocol):
    """`LBA`, `DDM` and `Model` alike."""

    def bind(self, trials: pl.DataFrame) -> Likelihood: ...
