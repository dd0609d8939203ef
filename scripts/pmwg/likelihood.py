"""What the sampler needs to know about a model once it has met its trials."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from .fastmath import compiled
from .tables import levels

MAX_PARAMETERS = 40
MAX_EFFECTS = 20_000  # subjects times parameters
LINKS = ("log", "identity", "logit")
LOG, IDENTITY, LOGIT = range(3)


@compiled
def to_natural(alpha: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Take parameters, one to a column, from the sampler's scale to their own."""
    natural = alpha.copy()
    for row in natural:
        for i, link in enumerate(links):
            if link == LOG:
                row[i] = math.exp(min(max(row[i], -100.0), 100.0))  # so that no product overflows
            elif link == LOGIT:
                row[i] = 1 / (1 + math.exp(-row[i]))
    return natural


class Cells(NamedTuple):
    """A likelihood as plain arrays, for compiled code. `cells.py` builds and reads them."""

    kernel: int
    links: np.ndarray = np.zeros(0, int)
    rt: np.ndarray = np.zeros(0)
    contaminant: float = 0.0
    stray: np.ndarray = np.zeros(0)  # the contaminants' part of each trial's density
    first_cell: np.ndarray = np.zeros(0, int)  # of each subject
    first_trial: np.ndarray = np.zeros(0, int)  # of each cell
    place: np.ndarray = np.zeros((0, 0), int)
    sign: np.ndarray = np.zeros((0, 0))
    offset: np.ndarray = np.zeros((0, 0))


def codes(column: pl.Series, labels: Sequence[Any]) -> np.ndarray:
    """Each entry's place among the labels."""
    return column.replace_strict(labels, range(len(labels)), return_dtype=pl.Int64).to_numpy()


class Likelihood(ABC):
    """A model bound to trials. `alpha` has a row a subject and a column a parameter."""

    cells: Cells
    scatter = 3.0  # how far around each guess to look before climbing
    compiled = False  # whether chains can run on several threads at once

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
        order = np.argsort(self.subject_of_trial, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.subject_of_trial))[:-1])


class AnyModel(Protocol):
    """`LBA`, `DDM` and `Model` alike."""

    def bind(self, trials: pl.DataFrame) -> Likelihood: ...
