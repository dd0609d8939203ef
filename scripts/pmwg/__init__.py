"""Hierarchical response-time models, fitted by Particle Metropolis within Gibbs.

trials = pmwg.read_trials("trials.csv")
fit = pmwg.fit(pmwg.LBA(vary={"b": "condition"}), trials, seed=1)
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._public import *

__all__ = [
    "DDM",
    "LBA",
    "LNR",
    "RDM",
    "ConvergenceError",
    "DataError",
    "EvidenceError",
    "Model",
    "Prior",
    "RealisticPrior",
    "compare",
    "contrast",
    "derived",
    "diagnose",
    "draw_truth",
    "evidence",
    "fit",
    "load",
    "log_likelihood",
    "model_of",
    "predict",
    "prior_of",
    "read_trials",
    "save",
    "screen",
    "simulate",
    "trials_of",
]


def __getattr__(name: str) -> Any:
    """The sampler loads on first use, so that `io` and `diagnostics` can be had without Numba."""
    if name in __all__:
        return getattr(import_module("._public", __name__), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f".{name}", __name__):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)


def __dir__() -> list[str]:
    return __all__
