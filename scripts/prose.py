"""Computed text for a page: a reader's labels, numbers, and code from `scripts`."""

import ast
import inspect
import re
from collections.abc import Iterable
from types import ModuleType

import polars as pl


class Prose(str):
    """Markdown, for an inline expression or a chunk's last line."""

    def _repr_markdown_(self) -> str:
        return str(self)


def text(label: object) -> Prose:
    """A label as prose that reads as typed: `{python} text(name)`, or `Prose(f"{text(name)}")`."""
    return Prose(re.sub(r"[!-/:-@\[-`{-~\n]", lambda mark: f"&#{ord(mark[0])};", str(label)))


def series(phrases: Iterable[str], last: str = "and") -> str:
    """As in "a, b and c"."""
    *others, final = phrases
    return f"{', '.join(others)} {last} {final}" if others else final


def listing(module: ModuleType, *names: str) -> Prose:
    """These functions and constants of a module, so that what a page shows is what runs."""
    source, found = inspect.getsource(module), {}
    for node in ast.parse(source).body:
        match node:
            case ast.FunctionDef(name=name):
                found[name] = f"\n{ast.get_source_segment(source, node)}\n"
            case ast.Assign(targets=[ast.Name(id=name)]):
                found[name] = "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
    code = "\n".join(found[name] for name in names).strip()
    file = module.__name__.replace(".", "/")
    return Prose(f'```{{.python filename="{file}.py"}}\n{code}\n```')


def figure(value: float, form: str) -> str:
    """A number in a format such as ".2f" or ".0%", with a true minus sign."""
    return format(value, form).replace("-", "−")


def span(values: pl.Series, form: str = ".0%") -> Prose:
    """From the least to the greatest, as in "85% to 93%"."""
    least, greatest = values.drop_nulls().sort().gather([0, -1])
    return Prose(f"{figure(least, form)} to {figure(greatest, form)}")
