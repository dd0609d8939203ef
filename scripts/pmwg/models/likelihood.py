"""What the sampler needs to know about a model once it has met its trials."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import polars as pl

from .design import Design
from .observation import Recording


class Likelihood(ABC):
    """A model bound to trials. `alpha` has a row a subject and a column a parameter."""

    scatter = 3.0  # how far around each guess to look before climbing
    is_compiled = False  # if so, chains can run on several threads at once

    def __init__(self, design: Design, recording: Recording) -> None:
        self.design, self.recording, factors = design, recording, design.factors
        self.parameters = [effect.name for effect in design.parameters]
        self.families = [effect.family for effect in design.parameters]  # b for b1
        self.links = design.links(design.parameters)
        self.units = np.array([effect.unit for effect in design.parameters])
        self.responses = factors.responses  # the possible ones, if the model has a list
        self.subjects, self.subject_of_trial = factors.subjects, factors.subject
        self.columns = {"subject", "rt", "resp", *design.columns, *recording.columns}  # those used
        self.together = [list(range(len(self.links)))]  # sets of parameters that meet in a trial
        self.guesses = np.zeros((4, len(self.subjects), len(self.links)))  # searches start nearby

    @property
    def coefficients(self) -> list[str]:
        """The names of the group's means: the parameters', unless subjects differ by design."""
        return [effect.name for effect in self.design.means.named]

    @property
    def cost(self) -> np.ndarray:
        """Roughly what each subject's likelihood takes, in compiled densities. It is not timed."""
        return 4000 + 20 * np.bincount(self.subject_of_trial)

    def __call__(self, alpha: np.ndarray) -> np.ndarray:
        """Log-likelihoods by particle and subject, from a stack of `alpha`s; never NaN."""
        return self.of_some(alpha, np.arange(len(self.subjects)))

    @abstractmethod
    def of_some(self, alpha: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """The log-likelihoods of the subjects at these places alone."""

    def by_quadrature(self, nodes: np.ndarray) -> Self:
        """A cheaper likelihood, which gives only totals. A model that has none returns itself.

        Trials that differ only in their times give way to their subject's number of `nodes`.
        """
        return self

    @abstractmethod
    def pointwise(self, alpha: np.ndarray) -> np.ndarray:
        """Each trial's log-likelihood, in the order of the rows."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, alpha: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        """A new response time and response for each row: NaN and null if it is missed."""

    def by_subject(self) -> list[np.ndarray]:
        """The rows of each subject."""
        return self._split_by_subject(np.argsort(self.subject_of_trial, kind="stable"))

    def _split_by_subject(self, sorted_rows: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum(np.bincount(self.subject_of_trial))
        return np.split(sorted_rows, ends[:-1])
