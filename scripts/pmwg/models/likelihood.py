"""What the sampler needs to know about a model once it has met its trials."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import polars as pl

from ..io.labels import codes, levels
from .links import LINKS

MAX_PARAMETERS = 40
MAX_EFFECTS = 20_000  # subjects times parameters


class Likelihood(ABC):
    """A model bound to trials. `alpha` has a row a subject and a column a parameter."""

    scatter = 3.0  # how far around each guess to look before climbing
    is_compiled = False  # if so, chains can run on several threads at once
    responses: Sequence[Any] = ()  # the possible ones, if the model has a list

    def __init__(self, trials: pl.DataFrame, links: dict[str, str]) -> None:
        if not 1 <= len(links) <= MAX_PARAMETERS:
            raise ValueError(
                f"The model has {len(links):,} free parameters; it may have 1 to {MAX_PARAMETERS}."
            )
        self.parameters = list(links)
        self.links = np.array([LINKS.index(link) for link in links.values()])
        self.families = list(links)  # the name that sets a prior for several parameters: b for b1
        self.subjects = levels(trials["subject"])
        if (effects := len(self.subjects) * len(links)) > MAX_EFFECTS:
            raise ValueError(
                f"{len(self.subjects):,} subjects with {len(links)} parameters make {effects:,} "
                f"subject effects; a model may have {MAX_EFFECTS:,}."
            )
        self.subject_of_trial = codes(trials["subject"], self.subjects)
        self.columns = {"subject", "rt", "resp"}  # those that the model has named
        self.together = [list(range(len(links)))]  # sets of parameters that meet in a trial
        self.guesses = np.zeros((4, len(self.subjects), len(links)))  # a search starts near each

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
        return self._split_by_subject(np.argsort(self.subject_of_trial, kind="stable"))

    def _split_by_subject(self, sorted_rows: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum(np.bincount(self.subject_of_trial))
        return np.split(sorted_rows, ends[:-1])


class AnyModel(Protocol):
    """`LBA`, `DDM` and `Model` alike."""

    def bind(self, trials: pl.DataFrame) -> Likelihood: ...
