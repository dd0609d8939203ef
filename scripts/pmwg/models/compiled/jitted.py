"""Calling a reader's Numba function for many subjects, without going back to Python for each.

It is compiled anew here, with its indices checked, and for whatever globals it would see today.
"""

import inspect
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import types
from numba.extending import is_jitted, overload

from ...io.digest import digest

_OURS = __name__.removesuffix("models.compiled.jitted")

type Layout = tuple[tuple[str, bool], ...]  # each name, and whether it has a value for each trial


class _Named(NamedTuple):
    """One subject's view of some arrays, which compiled code reads like a dict."""

    arrays: Any
    subject: int
    start: int
    stop: int


@overload(operator.getitem, prefer_literal=True, strict=False)
def _look_up(named: Any, name: Any) -> Any:
    kind: Any = getattr(named, "instance_class", None)
    layout = dict(getattr(kind, "layout", ()))
    if not isinstance(name, types.StringLiteral) or name.literal_value not in layout:
        return None
    kind.read.add(name.literal_value)
    k = list(layout).index(name.literal_value)
    if layout[name.literal_value]:
        return lambda named, name: named.arrays[k][named.start : named.stop]
    return lambda named, name: named.arrays[k][named.subject]


def _compare_labels_by(compare: Any) -> None:
    """Numba would silently call a whole array of labels unequal to any one of them."""

    def is_label(kind: Any) -> bool:
        return isinstance(types.unliteral(kind), types.UnicodeType | types.UnicodeCharSeq)

    def are_labels(kind: Any) -> bool:
        return isinstance(kind, types.Array) and is_label(kind.dtype)

    @overload(compare, target="cpu", strict=False)
    def each(x: Any, y: Any) -> Any:
        if are_labels(x) and are_labels(y):
            return lambda x, y: np.array([compare(x[i], y[i]) for i in range(max(len(x), len(y)))])
        if are_labels(x) and is_label(y):
            return lambda x, y: np.array([compare(label, y) for label in x])
        if is_label(x) and are_labels(y):
            return lambda x, y: compare(y, x)
        return None


_compare_labels_by(operator.eq)
_compare_labels_by(operator.ne)


class Jitted:
    """A function of one subject's values and trials. Arrays by trial are sorted by subject."""

    def __init__(
        self,
        function: Any,
        values: Layout,
        trials: dict[str, np.ndarray],
        on_reading: Callable[[str], None],
    ) -> None:
        self.function, self.values, self.on_reading = function, values, on_reading
        named = {x for one in _callees(function) for x in _seen_by(one) if isinstance(x, str)}
        self.trials = {
            name: read_only(column.astype(str)) if column.dtype == object else column
            for name, column in trials.items()
            if name in named and (column.dtype != object or {*map(type, column)} == {str})
        }
        self.loop: Any = None  # until the first call shows the arrays' types

    def __call__(
        self,
        values: dict[str, np.ndarray],
        rt: np.ndarray | None,
        starts: np.ndarray,
        subjects: np.ndarray,
        reached: np.ndarray,
    ) -> np.ndarray:
        """These subjects' results, end to end, at the trials' own times or else at `rt`.

        `reached[0]` is left as the last subject whom the function was given.
        """
        trials = self.trials
        if rt is not None and "rt" in trials:
            trials = trials | {"rt": read_only(rt)}
        arguments = tuple(values.values()), tuple(trials.values()), starts, subjects, reached
        if self.loop is None:
            self._compile(tuple(map(numba.typeof, arguments)))
        return self.loop(*arguments)

    def _compile(self, signature: Any) -> None:
        frozen = digest([list(_seen_by(one)) for one in _callees(self.function)])
        try:
            loop, read = _loop(self.function, self.values, tuple(self.trials), signature, frozen)
        except Exception as error:  # not all that Numba raises is its own
            raise NotCompiled(
                f"Numba could not compile {self.function.__name__} to give one number a trial, for "
                f"the reason above. It may read {list(dict(self.values))} and the trials' columns, "
                "each by its name in quotes. A column of labels, or of true and false, must have "
                "no empty cell. Without its decorator, the function runs as plain NumPy."
            ) from error
        for name in read:
            self.on_reading(name)
        self.loop = loop


class NotCompiled(ValueError):
    """A fault in the function as a whole, and not at some subject's values."""


def read_only(column: np.ndarray) -> np.ndarray:
    """`rt -= t0` would otherwise change the data."""
    column.flags.writeable = False
    return column


def _seen_by(function: Any) -> Iterator[Any]:
    """The constants and globals that Numba freezes into a function, its inner functions' too."""
    function = function.py_func
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        yield from code.co_consts
    names = [name for code in codes for name in code.co_names]
    things = [cell.cell_contents for cell in function.__closure__ or ()]
    things += [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [vars(thing) for thing in things if inspect.ismodule(thing)]:
        things += [module[name] for name in names if name in module]
    yield from things


def _callees(function: Any, callers: tuple[Any, ...] = ()) -> list[Any]:
    """A reader's Numba function and all of theirs that it calls, each after those that it calls."""
    found, callers = [], (*callers, function)
    for thing in _seen_by(function):
        if is_jitted(thing) and not thing.__module__.startswith(_OURS) and thing not in callers:
            found += _callees(thing, callers)
    return list(dict.fromkeys([*found, function]))


@lru_cache(maxsize=32)
def _loop(
    function: Any, values: Layout, columns: tuple[str, ...], signature: Any, _frozen: str
) -> tuple[Any, set[str]]:
    """The compiled loop and the columns that it reads. `_frozen` keeps it from going stale."""
    for helper in _callees(function)[:-1]:
        helper.recompile()
    options: dict[str, Any] = {"error_model": "numpy", "boundscheck": True}
    own = numba.njit(
        function.py_func, fastmath=function.targetoptions.get("fastmath", False), **options
    )
    Values = type("Values", (_Named,), {"layout": values, "read": set()})
    read: set[str] = set()
    Trials = type("Trials", (_Named,), {"layout": [(x, True) for x in columns], "read": read})

    def loop(
        values: Any, columns: Any, starts: np.ndarray, subjects: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        out, filled = np.empty(starts[-1]), 0
        for s in subjects:
            reached[0], start, stop = s, starts[s], starts[s + 1]
            result = own(Values(values, s, start, stop), Trials(columns, s, start, stop))
            if len(result) != stop - start:
                raise ValueError("it must give one number a trial")
            for i in range(stop - start):
                out[filled + i] = result[i]
            filled += stop - start
        return out[:filled]

    compiled = numba.njit(loop, nogil=True)
    compiled.compile(signature)
    return compiled, read
