"""A hash of content: of data, of settings, and of the code that will run on them.

Project code counts by its source files, with everything of ours that they import. Code typed
into a page counts by its instructions and by the values it refers to. Installed libraries
count by name. Neither a path nor a line number enters, so a project can move.
"""

import ast
import copyreg
import dis
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, partial
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

LIBRARIES = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]
OURS = __name__.partition(".")[0]

_first_seen: dict[str, str] = {}  # the syntax of each source file when this process first read it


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
            floats = thing.select(cs.float().fill_null(0))  # JSON writes NaN and inf as null
            return [str(thing.schema), thing.write_json(), floats.to_numpy()]
        case Path():
            return [thing.read_bytes() if thing.is_file() else os.path.relpath(thing)]
        case ModuleType():
            return _sources(thing.__name__) or [thing.__name__]
        case CodeType():
            arguments = thing.co_varnames[: thing.co_argcount + thing.co_kwonlyargcount]
            steps = thing.co_code, thing.co_exceptiontable
            return [steps, thing.co_consts, thing.co_names, arguments]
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
    """A function or class: its code, and for a reader's the present values of the names it uses."""
    module = sys.modules.get(thing.__module__)
    sources = _sources(thing.__module__) if module and module.__name__ != "__main__" else []
    closure = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
    if thing.__module__.partition(".")[0] == OURS or is_library(module):
        return [thing.__qualname__, sources or thing.__module__, closure]
    if isinstance(thing, type):
        members = {name: value for name, value in vars(thing).items() if _is_content(name, value)}
        return [thing.__qualname__, thing.__bases__, members]
    code, known = thing.__code__, thing.__globals__
    used = {name: known[name] for name in _names(code, "LOAD_GLOBAL", "LOAD_NAME") if name in known}
    imported = _names(code, "IMPORT_FROM")
    for name in _names(code, "IMPORT_NAME"):
        sources += _sources(name, *(f"{name}.{member}" for member in imported))
    return [code, thing.__defaults__, thing.__kwdefaults__, closure, used, sources]


def _is_content(name: str, value: object) -> bool:
    return isinstance(value, FunctionType) or not name.startswith(("__", "_abc", "_field"))


def _names(code: CodeType, *operations: str) -> list[str]:
    """The names that these operations take, in the code and in any that is nested in it."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    inner = [_names(c, *operations) for c in code.co_consts if isinstance(c, CodeType)]
    return sorted(names.union(*inner))


def is_library(module: ModuleType | None) -> bool:
    """Whether a module came with Python or was installed."""
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return file is None or _is_installed(file)


@cache
def _is_installed(file: str) -> bool:
    return any(Path(file).is_relative_to(folder) for folder in LIBRARIES)


def _sources(*names: str) -> list[str]:
    """The syntax of these modules and of all that they import, libraries apart.

    A file edited while this process runs counts by both versions: either may be the one in use.
    """
    syntaxes, seen, waiting = set(), set(), list(names)
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        package = name.partition(".")[0]
        try:
            top = find_spec(package)
            if top is None or (package != OURS and top.origin and _is_installed(top.origin)):
                continue
            spec = find_spec(name)
        except (ImportError, ValueError):  # a name inside a module, not a module
            continue
        if spec and spec.origin and spec.origin.endswith(".py"):
            syntax, imports = _parse(Path(spec.origin).read_bytes(), spec.parent)
            syntaxes |= {syntax, _first_seen.setdefault(spec.origin, syntax)}
            waiting += imports
    return sorted(syntaxes)


@cache
def _parse(source: bytes, package: str | None) -> tuple[str, list[str]]:
    """A hash of a module's syntax, in which no comment counts, and the names that it imports."""
    tree, imports = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return fingerprint(ast.dump(tree)), imports
