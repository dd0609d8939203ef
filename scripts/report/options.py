"""A report's options as a reader types them, with none of YAML's guesses at what a label means.

A column may be called `no` or `007`, and a label `01`, `[+voice]` or `b:`. So an option whose
default is text stays as it was typed, and in the others only a plain number becomes a number.
`null` is no value in both.
"""

import ast
import math
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
PARAMETERS_CHUNK = re.compile(r"^#\| tags:.*?parameters.*?$(.*?)^```", re.MULTILINE | re.DOTALL)


def defaults(page: Path) -> dict[str, Any]:
    """A page's parameters, read and not run. A default that is no plain constant counts as None."""
    chunk, found = PARAMETERS_CHUNK.search(page.read_text()), {}
    for statement in ast.parse(chunk[1] if chunk else "").body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found[name] = value.value if isinstance(value, ast.Constant) else None
    return found


def from_text(typed: str, default: object) -> Any:
    """The value of `-P NAME:VALUE`, given that option's default."""
    return _value(typed if isinstance(default, str) else _parse(typed), default)


def from_yaml(text: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The options in a file."""
    parsed = _parse(text) or {}
    if not isinstance(parsed, dict):
        raise ValueError("A file of options needs a line `NAME: VALUE` for each.")
    return {name: _value(value, defaults.get(name)) for name, value in parsed.items()}


def as_typed(options: Mapping[str, Any]) -> str:
    """The words of a shell's command that give these options."""
    return " ".join(f"-P {quoted(f'{name}:{_text(value)}')}" for name, value in options.items())


def quoted(word: str) -> str:
    """In double quotation marks where those will do, since a value may hold single ones."""
    if shlex.quote(word) == word or re.search(r"""["$`\\]|!(?!=)""", word):
        return shlex.quote(word)
    return f'"{word}"'


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    flow: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "width": math.inf}
    return yaml.safe_dump([value], allow_unicode=True, **flow).strip()[1:-1]


def whole_number(name: str, value: Any, least: int) -> int:
    if not (isinstance(value, int | float) and value >= least and value % 1 == 0):
        raise ValueError(f"Set {name} to a whole number of at least {least}, not {value}.")
    return int(value)


def _parse(text: str) -> Any:
    """Mappings and lists, in which everything else is text."""
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        remedy = "Put a label that holds a bracket, colon or comma in quotation marks."
        raise ValueError(f"{text} cannot be read. {remedy}\n{error}") from None


def _value(parsed: Any, default: object = None) -> Any:
    """The plain items of a list are labels, and stay text."""
    if isinstance(parsed, dict):
        return {name: _value(value) for name, value in parsed.items()}
    if isinstance(parsed, list):
        return [_value(item) if isinstance(item, dict) else item for item in parsed]
    if parsed in ("null", "~") or (parsed == "" and not isinstance(default, str)):
        return None
    if isinstance(parsed, str) and not isinstance(default, str) and NUMBER.fullmatch(parsed):
        return int(parsed) if parsed.lstrip("+-").isdigit() else float(parsed)
    return parsed
