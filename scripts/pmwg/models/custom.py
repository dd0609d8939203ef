"""A reader's own model, written in plain NumPy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..io.columns import DataError, refuse_slip
from .likelihood import Likelihood
from .links import LINKS, to_natural

type Values = dict[str, float]
type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    """A model of one subject's trials, which come as a dict of arrays in the order of the rows.

    parameters: names, each free on the whole line; or a mapping from names to "identity", "log"
        (positive) or "logit" (between 0 and 1). The functions get a dict in natural units.
    log_density(values, trials): one number a trial; -inf or NaN where it is impossible.
    simulate(rng, values, trials): response times and responses, one of each a trial.
    """

    parameters: Sequence[str] | Mapping[str, str]
    log_density: Callable[[Values, Columns], np.ndarray]
    simulate: Callable[[np.random.Generator, Values, Columns], tuple[Any, Any]] | None = None

    def bind(self, trials: pl.DataFrame) -> Likelihood:
        given = self.parameters
        links = dict(given) if isinstance(given, Mapping) else dict.fromkeys(given, "identity")
        if isinstance(given, str) or len(links) < len(given):
            raise ValueError(f"parameters must be a list of different names, not {given!r}.")
        if unknown := [link for link in links.values() if link not in LINKS]:
            raise ValueError(f"A parameter's scale is one of {LINKS}, not {unknown[0]!r}.")
        return _OwnLikelihood(self, trials, links)


class _Trials(dict[str, np.ndarray]):
    """One subject's columns. Which of them a model uses shows only when it reads them."""

    def __init__(self, columns: Columns, on_reading: Callable[[str], None]) -> None:
        super().__init__(columns)
        self.on_reading = on_reading

    def __getitem__(self, name: str) -> np.ndarray:
        column = super().__getitem__(name)
        self.on_reading(name)
        return column


class _OwnLikelihood(Likelihood):
    def __init__(self, model: Model, trials: pl.DataFrame, links: dict[str, str]) -> None:
        super().__init__(trials, links)
        self.model, self.rows = model, self.by_subject()

        def on_reading(name: str) -> None:
            if name not in self.columns:
                refuse_slip(trials[name])
                self.columns.add(name)

        columns = {column.name: column.to_numpy() for column in trials}
        self.trials = [
            _Trials({name: x[rows] for name, x in columns.items()}, on_reading)
            for rows in self.rows
        ]
        for column in (column for some in self.trials for column in some.values()):
            column.flags.writeable = False  # `rt -= t0` would otherwise change the data

    def _each(self, function: Callable[..., Any], alpha: np.ndarray, *first: Any) -> Iterator[Any]:
        """A function's result for each subject."""
        natural = to_natural(np.array(alpha, float, order="C"), self.links)
        for subject, values, trials in zip(self.subjects, natural, self.trials, strict=True):
            named = dict(zip(self.parameters, values, strict=True))
            try:
                yield function(*first, named, trials)
            except DataError:
                raise
            except Exception as error:
                at = ", ".join(f"{name}={value:.4g}" for name, value in named.items())
                raise RuntimeError(
                    f"The model raised {error!r} for subject {subject}, at {at}."
                ) from error

    def _densities(self, values: Values, trials: Columns) -> np.ndarray:
        densities = np.asarray(self.model.log_density(values, trials), float)
        if densities.shape != trials["rt"].shape:
            raise ValueError(f"log_density must give one number a trial, not {densities.shape}")
        if np.isposinf(densities).any():
            raise ValueError("log_density gave +inf")
        return densities

    def __call__(self, alpha: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            totals = np.array([[x.sum() for x in self._each(self._densities, a)] for a in alpha])
        return np.where(np.isfinite(totals), totals, -np.inf)

    def pointwise(self, alpha: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._in_row_order(list(self._each(self._densities, alpha)))

    def simulate(self, rng: np.random.Generator, alpha: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        if self.model.simulate is None:
            raise ValueError("This model has no simulator. Give `Model` a `simulate` function.")
        rt, resp = zip(*self._each(self.model.simulate, alpha, rng), strict=True)
        return self._in_row_order(rt), pl.Series(self._in_row_order(resp).tolist())

    def _in_row_order(self, by_subject: Sequence[np.ndarray]) -> np.ndarray:
        if [np.shape(x) for x in by_subject] != [rows.shape for rows in self.rows]:
            raise ValueError("simulate must give one response time and one response a trial.")
        return np.concatenate(by_subject)[np.argsort(np.concatenate(self.rows))]
