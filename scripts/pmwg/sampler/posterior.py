"""What the moves sample from: a likelihood and a prior, in a form that compiled code can use.

Compiled code reaches a model by an address, so the sampler is compiled once for all models.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .._numerics.compilation import caller, internal
from ..models.compiled.cells import CellLikelihood
from ..models.compiled.kernel import Cells, evaluate
from ..models.likelihood import Likelihood
from ..priors import GroupPrior

_DOUBLES, _INTEGERS = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_int64)
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, _DOUBLES, _INTEGERS, ctypes.c_size_t, _DOUBLES)
_call_back = caller(types.UniTuple(types.uintp, 4))


class Posterior(NamedTuple):
    """A built-in model has `cells` and a `kernel`. Any other has a `callback`."""

    prior: GroupPrior
    cells: Cells = Cells()
    kernel: int = 0
    callback: int = 0  # the address of a function that fills in each subject's log-likelihood


class _CallbackFailed(Exception):
    """Ends a compiled sweep, through which the model's own exception cannot travel."""


def compiled_posterior(likelihood: Likelihood, prior: GroupPrior) -> Posterior:
    """For a built-in model. Any other gets one that has no likelihood."""
    if isinstance(likelihood, CellLikelihood):
        return Posterior(prior, likelihood.cells, likelihood.kernel)
    return Posterior(prior)


@contextmanager
def posterior_of(likelihood: Likelihood, prior: GroupPrior) -> Iterator[Posterior]:
    """A `Posterior` for use within the block, from which a model's exception comes as raised."""
    posterior = compiled_posterior(likelihood, prior)
    if posterior.kernel:
        yield posterior
        return

    subjects, parameters = len(likelihood.subjects), len(likelihood.parameters)
    errors = []

    @_CALLBACK
    def callback(alpha: Any, places: Any, count: int, totals: Any) -> int:
        try:
            one_particle = np.ctypeslib.as_array(alpha, (1, subjects, parameters))
            some = np.ctypeslib.as_array(places, (count,))
            out = np.ctypeslib.as_array(totals, (subjects,))
            out[some] = likelihood.of_some(one_particle, some)[0]
        except BaseException as error:
            errors.append(error)
        return len(errors)

    try:
        yield posterior._replace(callback=ctypes.cast(callback, ctypes.c_void_p).value or 0)
    except _CallbackFailed:
        raise errors[0] from errors[0].__cause__


@internal
def log_likelihoods(posterior: Posterior, alpha: np.ndarray) -> np.ndarray:
    """Each subject's log-likelihood, under any model."""
    return log_likelihoods_of(posterior, alpha, np.arange(len(alpha)))


@internal
def log_likelihoods_of(posterior: Posterior, alpha: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """As `log_likelihoods`, with only these subjects' entries filled in."""
    if len(subjects) == 0:
        return np.empty(len(alpha))
    if posterior.callback:
        totals = np.empty(len(alpha))
        count = np.uintp(len(subjects))
        arguments = alpha.ctypes.data, subjects.ctypes.data, count, totals.ctypes.data
        if _call_back(posterior.callback, arguments):
            raise _CallbackFailed
        return totals
    return evaluate(posterior.cells, posterior.kernel, alpha[None], subjects)[0][0]
