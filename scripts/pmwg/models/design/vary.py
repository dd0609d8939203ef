"""`vary`: a value for each combination of labels that occurs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...io.columns import DataError
from ...io.labels import codes
from .coding import MAX_PARAMETERS, Coding, Effect, Family
from .factors import Factors, cross


def code_cells(family: Family, factors: Factors, fitted: Factors | None) -> Coding:
    """The group has a mean for each cell. A subject's parameters leave out their own labels."""
    names = family.varies_by
    labels = {name: _labels(factors, name) for name in names}
    between = [name for name in names if (fitted or factors).is_between(name)]
    within = [name for name in names if name not in between]

    condition, first_trial = factors.conditions(names)
    frame = factors.by_accumulator(names, first_trial)
    ranks = {name: codes(frame[name], labels[name]) for name in names}
    cell, first_row = cross(list(ranks.values()), len(frame))
    cells = [{name: labels[name][ranks[name][row]] for name in names} for row in first_row]

    def effect(cell: dict[str, Any], by: list[str]) -> Effect:
        return Effect(cell_name(family.name, [cell[name] for name in by]), family.name)

    def fixed_value(cell: dict[str, Any]) -> float:
        keys = (effect(cell, names).name, effect(cell, within).name, family.name)
        return next((family.fixed[key] for key in keys if key in family.fixed), np.nan)

    constant = np.array([fixed_value(one) for one in cells], float)
    free = np.flatnonzero(np.isnan(constant))
    own, first_free = cross([ranks[name][first_row] for name in within], len(cells))
    used = np.unique(own[free])
    matrix = (own[:, None] == used) * np.isnan(constant)[:, None].astype(float)
    row = cell.reshape(len(first_trial), -1)

    # A cell is a subject's own if it has their labels. Where their group never met a condition,
    # no trial bears on that parameter of theirs, and any mean will do: it is the other groups'.
    group, _ = cross([ranks[name][first_row] for name in between], len(cells))
    subjects_group = group[row[condition[factors.first_trial], 0]]
    is_own = (subjects_group[:, None, None] == group[free]) * matrix[free].T
    weights = np.where(is_own.any(axis=2, keepdims=True), is_own, matrix[free].T)
    if within and not fitted:
        _refuse_hidden_groups(family, factors, within)

    fixed = {
        effect(one, by): value
        for one, value in zip(cells, constant, strict=True)
        for by in (names, within)
        if not np.isnan(value)
    }
    return Coding(
        link=family.link,
        columns=names,
        parameters=[effect(cells[first_free[i]], within) for i in used],
        coefficients=[effect(cells[i], names) for i in free],
        fixed=fixed,
        between=weights / weights.sum(axis=2, keepdims=True),
        condition=condition,
        row=row,
        matrix=matrix,
        offset=np.zeros(len(cells)),
        constant=constant,
    )


def _labels(factors: Factors, name: str) -> list[Any]:
    if not factors.is_per_response(name):
        column = factors.column(name)
        if (count := column.n_unique()) > MAX_PARAMETERS:
            raise DataError(
                f"Column '{column.name}' has {count:,} labels, and a model may have at most "
                f"{MAX_PARAMETERS} parameters. Group its values, or give it a slope with `formula`."
            )
    return factors.labels(name)


def cell_name(family: str, labels: Sequence[Any]) -> str:
    """b1 for condition 1, but b_speed, t0_1 and v_2_match."""
    if len(labels) == 1 and isinstance(labels[0], int) and labels[0] >= 0 and family.isalpha():
        return f"{family}{labels[0]}"
    return "_".join(map(str, [family, *labels]))


def _refuse_hidden_groups(family: Family, factors: Factors, within: list[str]) -> None:
    """Labels such as old_speed and young_speed pack a group and a condition into one column."""
    for name in (name for name in within if not factors.is_per_response(name)):
        labels, subjects = factors.labels(name), len(factors.subjects)
        met = factors.subject, subjects + codes(factors.column(name), labels)
        graph = coo_array((np.ones(len(met[0])), met), shape=(subjects + len(labels),) * 2)
        count, part = connected_components(graph, directed=False)
        if count > 1:
            some = [label for label, p in zip(labels, part[subjects:], strict=True) if p == part[0]]
            raise DataError(
                f"{family.name} varies by '{name}', but those who met {some} met none of its other "
                "labels. Give their group and their condition as two columns, and vary it by both."
            )
