"""Each effect of a design as a difference in natural units, however its terms are coded."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import xarray as xr

from scripts.pmwg.diagnostics import refuse_unconverged
from scripts.pmwg.models.design import Design
from scripts.pmwg.models.design.typical import Typical
from scripts.pmwg.models.likelihood import Likelihood
from scripts.pmwg.models.process import Process
from scripts.pmwg.results import bound
from scripts.response_times.summaries import compared_pairs

ALL_PAIRS = 3  # with more levels than this, each is compared with the first alone


@dataclass(frozen=True)
class Change:
    """In one column. That of a covariate runs from one of its quartiles to another."""

    column: str
    baseline: Any
    level: Any
    is_covariate: bool = False

    @property
    def ends(self) -> list[str]:
        return [format(x, "g" if self.is_covariate else "") for x in (self.baseline, self.level)]


@dataclass(frozen=True)
class Effect:
    """Draws of a parameter `before` and `after` a change, with other columns as `within` says.

    In an interaction they are the change's effect before and after a further one, its `moderator`.
    """

    family: str
    change: Change
    within: Mapping[str, Any]
    before: np.ndarray
    after: np.ndarray
    moderator: Change | None = None

    @property
    def size(self) -> np.ndarray:
        return self.after - self.before


def effects(fit: xr.DataTree, width: float = 0.9) -> pl.DataFrame:
    """A row for each effect of a built-in model's design, for the group's median subject.

    `parameter` goes from `before` to `after` as `column` goes from `baseline` to `level`, with the
    columns that it is crossed with as `within` says. Their difference has a `median`, a central
    interval from `low` to `high`, and `p_positive`. All are in natural units. In an interaction,
    `before` and `after` are that effect at the two values of the `moderator`.
    """
    model, _, fit, likelihood = bound(fit, None, None)
    if not isinstance(model, Process):
        raise ValueError("Effects are for built-in models. For your own, use `pmwg.contrast`.")
    return tabulate(find(fit, model, likelihood), width)


def find(fit: xr.DataTree, model: Process, likelihood: Likelihood) -> list[Effect]:
    """With only one subject they are that person's own, since the group's would be the prior's."""
    refuse_unconverged(fit)
    design, posterior = likelihood.design, fit["posterior"].dataset
    means = posterior["alpha"][:, :, 0] if len(likelihood.subjects) == 1 else posterior["theta_mu"]
    draws = means.values.reshape(-1, means.shape[-1]).T
    named = dict(zip(means[means.dims[-1]].values.tolist(), draws, strict=True))
    found: list[Effect] = []
    for family, coding in design.codings.items():
        for column in coding.columns:
            is_given = model.PARAMETERS[family].follows_response  # as drifts differ by accumulator
            if not (is_given and design.factors.is_per_response(column)):
                simple = list(_simple_effects(design, family, column, named))
                found += simple + list(_interactions(design, simple))
    return found


def tabulate(found: list[Effect], width: float) -> pl.DataFrame:
    def row(effect: Effect) -> tuple[Any, ...]:
        change, other = effect.change, effect.moderator
        within = ", ".join(f"{column}: {label}" for column, label in effect.within.items())
        moderator = other and f"{other.column}: {' to '.join(other.ends)}"
        labels = change.column, *change.ends, within or None, moderator
        medians = map(np.median, (effect.before, effect.after, effect.size))
        limits = np.quantile(effect.size, [0.5 - width / 2, 0.5 + width / 2])
        return effect.family, *labels, *medians, *limits, np.mean(effect.size > 0)

    labels = dict.fromkeys(["parameter", "column", "baseline", "level", "within", "moderator"], str)
    figures = dict.fromkeys(["before", "after", "median", "low", "high", "p_positive"], float)
    return pl.DataFrame(list(map(row, found)), labels | figures, orient="row")


def _simple_effects(
    design: Design, family: str, column: str, means: Mapping[str, np.ndarray]
) -> Iterator[Effect]:
    """Apart for each accumulator and each level of what is crossed, and averaged over the rest."""
    typical, others = Typical(design, family), list(design.codings[family].columns)
    others.remove(column)
    crossed = [
        name
        for name in others
        if design.factors.is_per_response(name)
        or any({name, column} <= {*t} for t in typical.terms)
    ]
    settings = _settings(design, family, [column, *crossed])
    values = typical.values(settings, means)
    row_of = {row: place for place, row in enumerate(settings.select(column, *others).rows())}
    for change in _changes(design, family, column):
        pairs = defaultdict(list)
        for (label, *rest), before in row_of.items():
            if (
                label == change.baseline
                and (after := row_of.get((change.level, *rest))) is not None
            ):
                pairs[tuple(rest[others.index(name)] for name in crossed)].append((before, after))
        for within, rows in pairs.items():
            first, second = (values[list(side)].mean(axis=0) for side in zip(*rows, strict=True))
            effect = Effect(family, change, dict(zip(crossed, within, strict=True)), first, second)
            if np.ptp(effect.size) > 1e-12:  # unless both are fixed
                yield effect


def _interactions(design: Design, simple: list[Effect]) -> Iterator[Effect]:
    """Between two columns, once: as a change in the effect of the one that is named first."""
    by_setting = {(effect.change, *effect.within.items()): effect for effect in simple}
    for effect in simple:
        order, within = design.codings[effect.family].columns, effect.within
        for column in order[order.index(effect.change.column) + 1 :]:
            if column not in within or design.factors.is_per_response(column):
                continue
            rest = {name: label for name, label in within.items() if name != column}
            for change in _changes(design, effect.family, column):
                other = by_setting.get((effect.change, *{**within, column: change.level}.items()))
                if other and within[column] == change.baseline:
                    yield Effect(
                        effect.family, effect.change, rest, effect.size, other.size, change
                    )


def _changes(design: Design, family: str, column: str) -> list[Change]:
    if _is_covariate(design, family, column):
        steps = pairwise(_stops(design, family, column))
        return [Change(column, low, high, is_covariate=True) for low, high in steps]
    labels = design.factors.labels(column)
    baseline_first = labels[::-1] if column == "match" else labels
    return [Change(column, *pair) for pair in compared_pairs(baseline_first, ALL_PAIRS)]


def _settings(design: Design, family: str, changing: list[str]) -> pl.DataFrame:
    """The factors' labels as they occur. A covariate is at its quartiles, or else its median."""
    factors, columns = design.factors, design.codings[family].columns
    labelled = [name for name in columns if not _is_covariate(design, family, name)]
    settings = factors.by_accumulator(labelled, factors.conditions(labelled)[1])
    settings = settings.unique(maintain_order=True) if labelled else pl.DataFrame({"": [0]})
    if "match" in labelled:
        settings = settings.sort("match", maintain_order=True)
    for name in (name for name in columns if name not in labelled):
        values = (
            _stops(design, family, name) if name in changing else [factors.column(name).median()]
        )
        settings = settings.join(
            pl.DataFrame({name: values}), how="cross", maintain_order="left_right"
        )
    return settings


def _is_covariate(design: Design, family: str, name: str) -> bool:
    """A number in a formula, unless it has only two values or the formula makes labels of it."""
    declared = design.families[family]
    if design.factors.is_per_response(name) or name in declared.varies_by:
        return False
    column = design.factors.column(name)
    as_labels = re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", declared.formula or "")
    return column.dtype.is_numeric() and column.n_unique() > 2 and not as_labels


def _stops(design: Design, family: str, name: str) -> list[Any]:
    """A covariate's quartiles, or its extremes if most trials share one value.

    The median is among them if the formula may turn back on the way, as abs(x) does.
    """
    values = design.factors.column(name).sort()
    curved = rf"\b(abs|I|poly|bs)\(.*?{re.escape(name)}"
    middle = [values[len(values) // 2]] * bool(
        re.search(curved, design.families[family].formula or "")
    )
    inner = [values[len(values) // 4], *middle, values[-1 - len(values) // 4]]
    return inner if len(set(inner)) == len(inner) else sorted({values[0], *middle, values[-1]})
