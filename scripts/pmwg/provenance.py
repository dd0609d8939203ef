"""What a fit keeps of its model, its prior and its trials, and how others are held to them.

The attributes `model` and `prior` are JSON. The trials are the group `observed_data`: `rt` and
`resp`, with the other columns that the model uses as coordinates. No other column is kept, since
it could identify a person. A fit of format 1 has none of these, but only a hash of its times.
"""

import hashlib
import json
import re
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from .io.digest import digest
from .io.labels import codes, places, spellings
from .io.trials import read_trials
from .models import BUILT_IN
from .models.likelihood import Likelihood
from .models.options import RECORDING, AnyModel
from .priors import Prior
from .sampler.state import State
from .simulation import effects

OUTCOMES = ("rt", "resp")
FITTED = "observed_data/fitted"  # where the fit's own trials go when others are predicted

_own_models: deque[tuple[str, AnyModel]] = deque(maxlen=100)


def attributes(model: AnyModel, trials: pl.DataFrame) -> dict[str, str]:
    """A fit's `model` and `times`. Of a reader's own model, only how it was recorded is kept."""
    description = {"kind": type(model).__name__}
    description |= {name: getattr(model, name) for name in RECORDING if hasattr(model, name)}
    if type(model) in BUILT_IN.values():
        description |= {field.name: getattr(model, field.name) for field in fields(model)}
    return {
        "model": json.dumps(description, default=_for_json),
        "times": _times_key(trials["rt"].to_numpy()),
    }


def model_of(fit: xr.DataTree) -> AnyModel:
    """The model that was fitted. A reader's own is known only to the process that fitted it."""
    options = json.loads(fit.attrs.get("model", "{}"))
    kind = options.pop("kind", None)
    if kind in BUILT_IN and "vary" in options:
        return BUILT_IN[kind](**options)
    if model := dict(_own_models).get(_last_draw_key(fit)):
        return model
    which = "A fit of a model of your own" if kind else "A fit saved by version 1.0.0"
    raise ValueError(f"{which} does not hold its model. Pass the model and the trials.")


def remember(model: AnyModel, fit: xr.DataTree) -> None:
    """For `model_of`. A fit cannot hold code, since a saved one would then be unsafe to open."""
    if type(model) not in BUILT_IN.values():
        _own_models.append((_last_draw_key(fit), model))


def _last_draw_key(fit: xr.DataTree) -> str:
    return digest(np.asarray(fit["sample_stats/loglik"])[:, -1] if "sample_stats" in fit else None)


def of_prior(prior: Prior) -> dict[str, str]:
    """A fit's `prior`."""
    return {"prior": json.dumps(vars(prior), default=_for_json)}


def prior_of(fit: xr.DataTree) -> Prior:
    """The prior that was fitted, on the sampler's scale."""
    if "prior" not in fit.attrs:
        raise ValueError(
            "That fit does not hold its prior, since an earlier version made it. To add it, call "
            "`pmwg.fit` with the model, the trials and the prior, and with the fit as `resume`."
        )
    return Prior(**json.loads(fit.attrs["prior"]))


def posterior_key(
    parameters: list[str], subjects: list[Any], likelihood: Likelihood, prior: Prior
) -> str:
    """Saved fits hold a hash of it, so it must not change."""
    *numbers, weights = prior.bind(likelihood)
    if likelihood.coefficients != likelihood.parameters or weights.shared:
        numbers += [weights.coefficient, weights.weight.astype(np.float32), weights.shared]
    return digest(parameters, subjects, numbers)


def as_recorded(model: AnyModel, fit: xr.DataTree) -> AnyModel:
    """The model with what `fit` found of a deadline, a window or a clock, where it names none."""
    found = json.loads(fit.attrs.get("model", "{}"))
    unset = [name for name in RECORDING if getattr(model, name, False) is None]
    options = {name: found.get(name) for name in unset}
    if model.trimmed and found.get("trimmed"):
        pairs = zip(model.trimmed, found["trimmed"], strict=True)
        options["trimmed"] = tuple(theirs if ours is None else ours for ours, theirs in pairs)
    if found.get("deadline") is False:  # its missed trials had been removed
        options["deadline"] = False
    return replace(model, **options)


def used_columns(
    model: AnyModel, trials: pl.DataFrame, likelihood: Likelihood, state: State
) -> set[str]:
    """The columns that a model names, and any other that it needs to give these draws' fit.

    A reader's code may take all the columns at once, as by `**trials`, and use only some.
    """

    def suffice(columns: set[str]) -> bool:
        try:
            return reproduces(model.bind(trials[sorted(columns)]), state.alpha, state.loglik)
        except ValueError, RuntimeError:
            return False

    named, kept = set(likelihood.columns), set(trials.columns)
    if likelihood.is_compiled or named == kept or suffice(named) or not suffice(kept):
        return named
    for column in sorted(kept - named):
        if suffice(kept - {column}):
            kept.remove(column)
    return kept


def observed_data(trials: pl.DataFrame, columns: Collection[str]) -> xr.Dataset:
    """These columns of the trials, as a fit holds them.

    The attribute `columns` gives each one's variable, or None for one that netCDF cannot store.
    """
    data = xr.Dataset({name: ("trial", as_array(trials[name])) for name in OUTCOMES})
    data.coords["trial"] = range(len(trials))
    variable_of: dict[str, str | None] = {name: name for name in OUTCOMES}
    for name in sorted(set(columns) - set(OUTCOMES)):
        column, variable_of[name] = trials[name], None
        is_plain_number = column.dtype.is_integer() or column.dtype.is_float()
        if column.dtype == pl.String:
            values = as_array(column, object)
        elif is_plain_number or (column.dtype == pl.Boolean and not column.has_nulls()):
            values = column.to_numpy()
        else:
            continue
        variable = re.sub(r"\W", "_", name)
        while variable in ("chain", "draw", "fitted", "fitted_trial", *data.variables):
            variable += "_"
        data.coords[variable], variable_of[name] = ("trial", values), variable
    return data.assign_attrs(columns=json.dumps(variable_of))


def trials_of(fit: xr.DataTree) -> pl.DataFrame:
    """The trials that were fitted, in the columns that the model uses."""
    if not holds_trials(fit):
        raise ValueError("That fit does not hold all of its trials. Pass the model and the trials.")
    data = fitted_data(fit)
    columns = [pl.Series(name, data[at].values) for name, at in columns_of(data).items()]
    return read_trials(pl.DataFrame(columns))


def fitted_data(fit: xr.DataTree) -> xr.Dataset:
    """The fit's own trials as `observed_data` made them, or an empty dataset if it lacks them."""
    if "observed_data" not in fit:
        return xr.Dataset()
    observed = fit.children["observed_data"]
    data = observed.to_dataset()
    if "fitted" in observed.children:
        data = observed.children["fitted"].to_dataset(inherit=False).rename(fitted_trial="trial")
    is_own = "columns" in data.attrs and _times_key(data["rt"].values) == fit.attrs["times"]
    return data if is_own else xr.Dataset()


def columns_of(data: xr.Dataset) -> dict[str, str | None]:
    return json.loads(data.attrs.get("columns", "{}"))


def holds_trials(fit: xr.DataTree) -> bool:
    variables = columns_of(fitted_data(fit)).values()
    return bool(variables) and None not in variables


def bind_as_fitted(
    fit: xr.DataTree, model: AnyModel, trials: pl.DataFrame, are_its_own: bool
) -> Likelihood:
    """The likelihood of these trials, or ValueError unless the fit's draws apply to this model.

    On the fit's own trials the model must give the fit's own log-likelihoods. That holds of any
    way to write the same model, a reader's code included, and of no other. `are_its_own` says
    that the trials came from `trials_of`, so that they need not be read and bound again.
    """
    refusal = ValueError("That fit is not of this model. Pass the model that was fitted.")
    if holds_trials(fit):
        own = trials if are_its_own else trials_of(fit)
        try:
            fitted = model.bind(own)
            check = _is_likelihood_of if _has_all_its_subjects(fit) else _has_parameters_of
            is_same = check(fit, fitted)
        except (ValueError, RuntimeError) as error:  # it wants another column
            raise refusal from error
        likelihood = fitted if are_its_own or not is_same else model.bind(trials, fitted=own)
    else:
        likelihood, ours = model.bind(trials), attributes(model, trials)
        if ours["times"] == fit.attrs["times"]:
            is_same = _is_likelihood_of(fit, likelihood)
        elif model.formula:
            raise ValueError("A formula's contrasts and centres need the trials that were fitted.")
        else:  # nothing is left to go by but the names and, after format 1, the description
            is_described = fit.attrs.get("model", ours["model"]) == ours["model"]
            is_same = is_described and _has_parameters_of(fit, likelihood)
    if not is_same:
        raise refusal
    return likelihood


def _has_all_its_subjects(fit: xr.DataTree) -> bool:
    """Whether the posterior has every fitted subject. A reader may have selected some."""
    return len(set(fitted_data(fit)["subject"].values)) == fit["posterior"].sizes["subject"]


def _has_parameters_of(fit: xr.DataTree, likelihood: Likelihood) -> bool:
    fitted = fit["posterior"].indexes["parameter"]
    return set(spellings(likelihood.parameters)) == set(spellings(fitted))


def _is_likelihood_of(fit: xr.DataTree, likelihood: Likelihood) -> bool:
    if not _has_parameters_of(fit, likelihood):
        return False
    draws, stats = (fit[group].dataset.isel(draw=-1) for group in ("posterior", "sample_stats"))
    subjects = places(likelihood.subjects, among=draws.indexes["subject"])
    stored = stats["loglik"].isel(subject=subjects).values
    return reproduces(likelihood, effects(draws["alpha"], likelihood), stored)


def reproduces(likelihood: Likelihood, alpha: np.ndarray, loglik: np.ndarray) -> bool:
    """Whether these are the log-likelihoods of a stack of draws, but for rounding."""
    return np.allclose(likelihood(alpha), loglik, rtol=0, atol=1e-6)


def what_differs(fit: xr.DataTree, ours: Mapping[str, str]) -> str:
    """For a message: why a fit is not of the model and trials with these `attributes`."""
    if fit.attrs.get("times", ours["times"]) != ours["times"]:
        return "its trials differ"
    if fit.attrs.get("model", ours["model"]) != ours["model"]:
        return f"its model is {fit.attrs['model']}"
    if fit.attrs.get("prior", ours["prior"]) != ours["prior"]:
        return f"its prior is {fit.attrs['prior']}"
    return "its model, trials, prior, seed or settings differ, or it is not as `fit` returned it"


def as_array(column: pl.Series, text: type = str) -> np.ndarray:
    """A missing value is NaN, or empty text.

    Text goes by way of its distinct labels, so that no Python string is made for each trial.
    """
    if column.dtype == pl.Boolean and column.has_nulls():
        column = column.cast(pl.String).str.to_titlecase()
    if column.dtype != pl.String:
        return column.to_numpy()
    column = column.fill_null("")
    labels = column.unique().to_list()
    return np.array(labels, text)[codes(column, labels)]


def _times_key(rt: np.ndarray) -> str:
    """The same in any order of the rows. Saved fits hold it, so it must not change."""
    return hashlib.sha256(np.sort(rt).tobytes()).hexdigest()[:16]


def _for_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return list(value) if isinstance(value, Iterable) else str(value)
