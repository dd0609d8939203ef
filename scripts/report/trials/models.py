"""The models of a response-time report, made ready for the same trials, and their comparison."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl
import xarray as xr

from scripts import pmwg
from scripts.pmwg.io.tables import Table
from scripts.pmwg.models.options import RECORDING
from scripts.pmwg.models.process import Process
from scripts.pmwg.priors import Prior
from scripts.pmwg.realistic import RealisticPrior
from scripts.report.messages import Stopped
from scripts.report.trials.study import (
    factors_of,
    kind_of,
    read_prior,
    typed_options,
    with_conditions,
)

DESIGN = ("vary", "formula", "shared", "fixed", "free", "links")
COUNTERPARTS = {"a": "bm", "b": "am", "v": "m", "m": "v"}  # in another kind of model
ROW = "row of the table"


class Candidate(NamedTuple):
    model: Process
    prior: Prior | RealisticPrior


class Study:
    """`candidates` holds the report's own model and then any others, by name.

    `table` accounts for every row, `notes` say what was made of the recording, and `factors`
    are the columns that make the cells of any candidate's design.
    """

    def __init__(
        self, table: Table, model: Process, prior: Any = None, compare: Any = None
    ) -> None:
        first = Candidate(model, read_prior(prior))
        given = compare if isinstance(compare, list) else [compare] * (compare not in (None, ""))
        others = [_rival(first, typed) for typed in given]
        for place, other in enumerate(others):
            if other in (first, *others[:place]):
                raise Stopped("compare names a model that is already being fitted.")
            table = with_conditions(table, other.model)
        screened, kept, self.notes = pmwg.screen(model, table.frame.with_row_index(ROW))
        is_dropped = ~pl.int_range(pl.len()).is_in(kept[ROW].implode())
        self.table = table.leave_out(is_dropped, "resp", "missing")

        found = {name: getattr(screened, name) for name in RECORDING}
        self.model = replace(model, **found)
        settled: dict[str, Any] = {
            name: x or False for name, x in found.items() if name != "withheld"
        }
        others = [Candidate(replace(x.model, **found | settled), x.prior) for x in others]
        self.candidates = _named([Candidate(self.model, first.prior), *others])

        models = [candidate.model for candidate in self.candidates.values()]
        self.likelihood, *rest = (one.bind(kept) for one in models)
        used = self.likelihood.columns.union(*(likelihood.columns for likelihood in rest))
        self.trials = kept.select(column for column in kept.columns if column in used)
        factors = (name for one in models for name in factors_of(one, self.trials))
        self.factors = list(dict.fromkeys(factors))

    def simpler(self) -> list[dict[str, Any]]:
        """Options for models that converge more readily than the report's own."""
        vary = self.model.vary
        options: list[dict[str, Any]] = [{"vary": {family: vary[family]}} for family in vary]
        options = options if len(options) > 1 else []
        suits_diffusion = self.model.IS_RACE and len(self.likelihood.responses) == 2
        return [*options, {"model": "DDM"}] if suits_diffusion else options


def comparison(fits: Mapping[str, xr.DataTree], seed: int) -> pl.DataFrame:
    """As `pmwg.compare`, and without Bayes factors where one of them cannot be trusted."""
    try:
        return pmwg.compare(fits, seed=seed)
    except pmwg.EvidenceError:
        return pmwg.compare(fits, seed=seed, bayes_factors=False)


def _rival(first: Candidate, typed: Any) -> Candidate:
    """The first candidate with these options changed. A new kind keeps only what varies by what."""
    options = dict(typed) if isinstance(typed, Mapping) else {"model": typed}
    if unknown := options.keys() - {"model", "prior", *DESIGN}:
        raise Stopped(
            f"compare takes model, prior, {', '.join(DESIGN)}, and not {min(unknown)}.",
            {"compare": {"vary": {"v": "COLUMN"}}},
        )
    model, prior = first
    kind = kind_of(options.pop("model", type(model).__name__))
    if "prior" in options:
        prior = read_prior(options.pop("prior"))
    elif kind is not type(model):
        prior = type(prior)()
    design = {name: getattr(model, name) for name in DESIGN if kind is type(model)}
    if options.keys() & {"vary", "formula"}:
        design = {x: value for x, value in design.items() if x not in ("vary", "formula", "shared")}
    elif kind is not type(model):
        design = {name: _translated(getattr(model, name), kind) for name in ("vary", "formula")}
    common = {name: getattr(model, name) for name in ("stimulus", "responses", "contaminant")}
    return Candidate(kind(**common, **design | typed_options(options)), prior)


def _translated(by_family: Mapping[str, Any], kind: type[Process]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for family, columns in by_family.items():
        own = next(
            (x for x in [family, *COUNTERPARTS.get(family, "")] if x in kind.PARAMETERS), None
        )
        if own is None or found.setdefault(own, columns) != columns:
            raise Stopped(
                f"The {kind.__name__} has nothing that stands for {family} alone. Give its design.",
                {"compare": {"model": kind.__name__, "vary": {"t0": "COLUMN"}}},
            )
    return found


def _named(candidates: list[Candidate]) -> dict[str, Candidate]:
    """By their kinds where that tells them apart, and else by number too."""
    names = [type(candidate.model).__name__ for candidate in candidates]
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names, start=1)]
    return dict(zip(names, candidates, strict=True))
