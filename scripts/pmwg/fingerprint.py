"""A hash of content: of data, of settings, and of the code that will run on them.

Project code counts by its source files, with everything of ours that they import. Code typed
into a page counts by its instructions and by the values it refers to. Installed libraries
count by name. Neither a path nor a line number enters, so a project can move.
"""

import ast
import copyreg
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import polars as pl

LIBRARIES = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]


def fingerprint(*things: object) -> str:
    """Hexadecimal digits that change when anything in `things` does. A `Path` counts by bytes."""
    digest = hashlib.sha256()
    for piece in _pieces(things, ()):
        data = piece if isinstance(piece, bytes) else piece.encode()
        digest.update(len(data).to_bytes(8) + data)
    return digest.hexdigest()[:32]


def _pieces(thing: Any, parents: tuple[int, ...]) -> Iterator[bytes | str]:
    if id(thing) in parents:
        return
    yield type(thing).__name__
    if thing is None or isinstance(thing, bool | int | float | complex | str | np.generic):
        yield repr(thing)
    elif isinstance(thing, bytes):
        yield thing
    else:
        parts = _parts(thing)
        yield str(len(parts))
        for part in parts:
            yield from _pieces(part, (*parents, id(thing)))


def _parts(thing: Any) -> list[Any]:
    """What a compound thing is made of."""
    match thing:
        case list() | tuple():
            return list(thing)
        case Mapping():
            return list(thing.items())
        case set() | frozenset():
            return sorted(map(fingerprint, thing))
        case np.ndarray():
            values = thing.tolist() if thing.dtype.kind in "OT" else thing.tobytes()
            return [str(thing.dtype), thing.shape, values]
        case pl.Series():
            return _parts(thing.to_frame())
        case pl.DataFrame():
            return [str(thing.schema), thing.write_json()]
        case Path():
            return [thing.read_bytes() if thing.is_file() else thing.name]
        case ModuleType():
            return _sources(thing.__name__) or [thing.__name__]
        case CodeType():
            return [thing.co_code, thing.co_consts, thing.co_names]
        case partial():
            return [thing.func, thing.args, thing.keywords]
        case MethodType():
            return [thing.__func__, thing.__self__]
        case FunctionType() | type():
            return _definition(thing)
    if hasattr(thing, "py_func"):  # compiled by Numba
        return [thing.py_func]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, staticmethod | classmethod) or hasattr(thing, "cache_info"):
        return [thing.__wrapped__]
    reduce = copyreg.dispatch_table.get(type(thing))
    recipe = reduce(thing) if reduce else thing.__reduce_ex__(4)  # how pickle would rebuild it
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _definition(thing: FunctionType | type) -> list[Any]:
    """A function or class: its code, and for ours the present values of the names it uses."""
    module = sys.modules.get(thing.__module__)
    sources = _sources(thing.__module__) if module and module.__name__ != "__main__" else []
    ours = thing.__module__.partition(".")[0] == __name__.partition(".")[0]
    closure = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
    if ours or _is_library(module):
        return [thing.__qualname__, sources or thing.__module__, closure]
    if isinstance(thing, type):
        members = {name: value for name, value in vars(thing).items() if _is_content(name, value)}
        return [thing.__qualname__, thing.__bases__, members]
    names = sorted(_names(thing.__code__))
    used = {name: thing.__globals__[name] for name in names if name in thing.__globals__}
    return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, used, sources]


def _is_content(name: str, value: object) -> bool:
    return isinstance(value, FunctionType) or not name.startswith(("__", "_abc", "_field"))


def _names(code: CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return file is None or any(Path(file).is_relative_to(folder) for folder in LIBRARIES)


def _sources(name: str) -> list[str]:
    """The syntax of a module and of what it imports from its own package: no comment counts."""
    package = name.partition(".")[0]
    if package != __name__.partition(".")[0] and _is_library(sys.modules.get(name)):
        return []
    found: dict[str, str] = {}
    waiting = [name]
    while waiting:
        current = waiting.pop()
        if current in found or current.partition(".")[0] != package:
            continue
        try:
            spec = find_spec(current)
        except (ImportError, ValueError):  # a name inside a module, not a module
            continue
        if spec is None or not (spec.origin or "").endswith(".py"):
            continue
        tree = ast.parse(Path(str(spec.origin)).read_bytes())
        found[current] = ast.dump(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), spec.parent)
                waiting += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return sorted(found.values())
