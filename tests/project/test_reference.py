"""The reference page: what it lists, and how a function becomes an entry."""

import re
from dataclasses import dataclass, field
from pkgutil import resolve_name

import polars as pl
import pytest
from conftest import ROOT
from test_layout import RELEASED

from scripts import pmwg
from scripts.site import reference


def test_it_lists_every_public_function_and_class():
    calls = re.findall(r'entries\("(.+?)", "(.+?)"\)', (ROOT / "docs/reference.qmd").read_text())
    public = [*RELEASED.items(), ("pmwg", " ".join(pmwg.__all__))]
    listed, wanted = (
        {f"scripts.{module}.{name}" for module, names in pairs for name in names.split()}
        for pairs in (calls, public)
    )
    assert {name for name in wanted - listed if callable(resolve_name(name))} == set()
    for name in listed:
        assert f"### `{name}`" in reference.entry(name, resolve_name(name))


def test_an_entry_has_the_signature_and_the_docstring_as_written():
    def scale(x: float, /, *, by: int = 2) -> list[pl.DataFrame]:
        """Gives a*b*c for $1, as `a*b` does.

        by: how
            much.
        """

    assert reference.entry("maths.scale", scale) == (
        "### `maths.scale` {#maths-scale}\n\n"
        "```python\nscale(x, /, *, by=2) -> list[DataFrame]\n```\n\n"
        "Gives a\\*b\\*c for \\$1, as `a*b` does.\n\n\n`by`\n: how much.\n"
    )


def test_a_class_shows_the_defaults_that_it_makes():
    @dataclass
    class Options:
        vary: dict = field(default_factory=dict)
        prior: pmwg.Prior = field(default_factory=pmwg.Prior)

    assert reference.signature(Options) == "class Options(vary={}, prior=Prior())"
    assert reference.signature(pmwg.EvidenceError) == "class EvidenceError(ValueError)"


def test_a_function_with_no_docstring_is_refused():
    with pytest.raises(ValueError, match="silent has no docstring"):
        reference.entry("silent", lambda: None)
