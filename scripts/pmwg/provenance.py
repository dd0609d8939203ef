"""What a fit keeps of its model and its trials, and how others are held to them.

The model is JSON in the attribute `model`. The trials are the group `observed_data`: `rt` and
`resp`, with the other columns that the model uses as coordinates. No other column is kept, since
it could identify a person. A fit of format 1 has neither, but only a hash of its times.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from .io.labels import codes, places, spelling
from .io.trials import read_trials
from .models import BUILT_IN
from .models.likelihood import AnyModel, Likelihood
from .models.process import Process
from .simulation import effects

OUTCOMES = ("rt", "resp")
FITTED = "fitted_data"  # where the fit's own trials go when `observed_data` is given to others


def attributes(model: AnyModel, trials: pl.DataFrame) -> dict[str, str]:
    """A reader's own model is Python code, which a fit does not hold."""
    description = {"kind": type(model).__name__}
    if isinstance(model, Process) and type(model) in BUILT_IN.values():
        description |= {field.name: getattr(model, field.name) for field in fields(model)}
    return {"model": json.dumps(description, default=_for_json), "times": _times_key(trials)}


def model_of(fit: xr.DataTree) -> AnyModel:
    """The built-in model that was fitted."""
    options = json.loads(fit.attrs.get("model", "{}"))
    kind = options.pop("kind", None)
    if not (kind in BUILT_IN and options):
        why = "is of a model of your own" if kind else "was saved by version 1.0.0"
        raise ValueError(f"That fit {why}, so it does not hold it. Pass the model and the trials.")
    return BUILT_IN[kind](**options)


def observed_data(trials: pl.DataFrame, likelihood: Likelihood) -> xr.Dataset:
    """The attribute `columns` names each column's variable, or None if it could not be stored."""
    data = xr.Dataset({name: ("trial", as_array(trials[name])) for name in OUTCOMES})
    data.coords["trial"] = range(len(trials))
    variable_of: dict[str, str | None] = {name: name for name in OUTCOMES}
    for name in sorted(likelihood.columns - set(OUTCOMES)):
        column, variable_of[name] = trials[name], None
        is_plain_number = column.dtype.is_integer() or column.dtype.is_float()
        if column.dtype == pl.String:
            values = as_array(column.fill_null(""), object)
        elif is_plain_number or (column.dtype == pl.Boolean and not column.has_nulls()):
            values = column.to_numpy()
        else:
            continue
        variable = re.sub(r"\W", "_", name)
        while variable in ("chain", "draw", *data.variables):
            variable += "_"
        data.coords[variable], variable_of[name] = ("trial", values), variable
    return data.assign_attrs(columns=json.dumps(variable_of))


def trials_of(fit: xr.DataTree) -> pl.DataFrame:
    """The trials that were fitted, in the columns that the model uses."""
    if not holds_trials(fit):
        raise ValueError("That fit does not hold all of its trials. Pass the model and the trials.")
    data = fitted_data(fit)
    variable_of = json.loads(data.attrs["columns"])
    columns = [pl.Series(name, data[variable].values) for name, variable in variable_of.items()]
    return read_trials(pl.DataFrame(columns))


def fitted_data(fit: xr.DataTree) -> xr.Dataset:
    """It is empty if the fit has none."""
    group = FITTED if FITTED in fit else "observed_data"
    return fit[group].to_dataset() if "model" in fit.attrs and group in fit else xr.Dataset()


def holds_trials(fit: xr.DataTree) -> bool:
    columns = fitted_data(fit).attrs.get("columns")
    return columns is not None and None not in json.loads(columns).values()


def refuse_another_model(
    fit: xr.DataTree, model: AnyModel, trials: pl.DataFrame, likelihood: Likelihood
) -> None:
    """On the fit's own trials the model must give the fit's own log-likelihoods.

    That holds of any way to write the same model, a reader's code included, and of no other.
    """
    refusal = "That fit is not of this model. Pass the model that was fitted."
    labels = fit["posterior"].indexes
    if sorted(map(spelling, likelihood.parameters)) != sorted(map(spelling, labels["parameter"])):
        raise ValueError(refusal)
    if _times_key(trials) != fit.attrs["times"]:
        if not holds_trials(fit):
            return
        try:
            fitted = model.bind(trials_of(fit))
        except ValueError as error:
            raise ValueError(refusal) from error
        if list(map(spelling, fitted.responses)) != list(map(spelling, likelihood.responses)):
            raise ValueError(
                f"The fit's responses are {fitted.responses}, and these trials' are "
                f"{likelihood.responses}. Use its labels, and list them all with `responses`."
            )
        likelihood = fitted
    draws, stats = (fit[group].dataset.isel(draw=-1) for group in ("posterior", "sample_stats"))
    stored = stats["loglik"].isel(subject=places(likelihood.subjects, among=labels["subject"]))
    if not reproduces(likelihood, effects(draws["alpha"], likelihood), stored.values):
        raise ValueError(refusal)


def reproduces(likelihood: Likelihood, alpha: np.ndarray, loglik: np.ndarray) -> bool:
    """Whether these are the log-likelihoods of a stack of draws, but for rounding."""
    return np.allclose(likelihood(alpha), loglik, rtol=0, atol=1e-6)


def what_differs(fit: xr.DataTree, ours: Mapping[str, str]) -> str:
    """For a message: why a fit is not of the model and trials with these `attributes`."""
    if fit.attrs.get("times", ours["times"]) != ours["times"]:
        return "its trials differ"
    if fit.attrs.get("model", ours["model"]) != ours["model"]:
        return f"its model is {fit.attrs['model']}"
    return "its model, trials, prior, seed or settings differ, or it is not as `fit` returned it"


def as_array(column: pl.Series, text: type = str) -> np.ndarray:
    """Text goes by way of its distinct labels, so that no Python string is made for each trial."""
    if column.dtype != pl.String:
        return column.to_numpy()
    labels = column.unique().to_list()
    return np.array(labels, text)[codes(column, labels)]


def _times_key(trials: pl.DataFrame) -> str:
    """The same in any order of the rows. Saved fits hold it, so it must not change."""
    return hashlib.sha256(trials["rt"].sort().to_numpy().tobytes()).hexdigest()[:16]


def _for_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    plain = np.asarray(value).tolist()
    return str(value) if plain is value else plain
