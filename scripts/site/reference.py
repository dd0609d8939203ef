"""The entries of docs/reference.qmd, from signatures and docstrings."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import Any

WIDTH = 72  # characters that fit in a block of code
INDENT = "    "
MODULE_PATH = re.compile(r"(\w+\.)+")
FIELD = re.compile(r"^(\w+(?:, \w+)*|\w+\(.*?\)): (.*(?:\n +.*)*)", re.MULTILINE)


def entries(module: str, names: str) -> None:
    """Print Markdown for each of these names, which spaces separate, in a module of `scripts`."""
    for name in names.split():
        print(entry(f"{module}.{name}", resolve_name(f"scripts.{module}.{name}")))


def entry(name: str, thing: Callable[..., Any]) -> str:
    """A heading, the signature and the docstring."""
    if not thing.__doc__:
        raise ValueError(f"{name} has no docstring.")
    return (
        f"### `{name}` {{#{name.replace('.', '-')}}}\n\n"
        f"```python\n{signature(thing)}\n```\n\n"
        f"{markdown(inspect.cleandoc(thing.__doc__))}\n"
    )


def signature(thing: Callable[..., Any]) -> str:
    """How it is called and what it returns, with defaults and without the arguments' types."""
    if isinstance(thing, type):
        start, end = f"class {thing.__name__}(", ")"
        if not inspect.isfunction(inspect.getattr_static(thing, "__init__")):
            return start + thing.__bases__[0].__name__ + end
    else:
        returned = inspect.formatannotation(inspect.signature(thing).return_annotation)
        start, end = f"{thing.__name__}(", f") -> {MODULE_PATH.sub('', returned)}"
    arguments = list(_arguments(thing))
    if len(line := start + ", ".join(arguments) + end) <= WIDTH:
        return line
    lines = [INDENT]
    for argument in arguments:
        if len(lines[-1] + argument) >= WIDTH:
            lines.append(INDENT)
        lines[-1] += f"{argument}, "
    return "\n".join([start, *map(str.rstrip, lines), end])


def _arguments(thing: Callable[..., Any]) -> Iterator[str]:
    """Each as it would be typed, with a `*` before those that have to be named."""
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    made = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    bare = [
        p.replace(annotation=p.empty, default=made.get(p.name, p.default))
        for p in inspect.signature(thing).parameters.values()
        if p.name != "self"
    ]
    for line in inspect.Signature(bare).format(max_width=0).splitlines()[1:-1]:
        yield re.sub(r"=(\w+)\(\w+=.*\)", r"=\1()", line.strip(" ,"))  # a dataclass's defaults


def markdown(docstring: str) -> str:
    """Lines such as `name: meaning` become a list of definitions. Only backticks are markup."""
    defined = FIELD.sub(lambda field: f"\n`{field[1]}`\n: {' '.join(field[2].split())}", docstring)
    code_or_mark = r"(`[^`]*`)|([\"*_$@<>^~\[\]{}\\])"
    return re.sub(code_or_mark, lambda found: found[1] or f"\\{found[2]}", defined)
