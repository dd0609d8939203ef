"""What every page shares: the cache, the summary table and the results folder."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl
import polars.selectors as cs

from scripts import paths
from scripts.cache.files import Unaccountable, named_in
from scripts.cache.key import account_for
from scripts.cache.state import forget
from scripts.cache.store import claim_entry, read_entry, warn_not_cached, write_entry
from scripts.cache.watch import watch
from scripts.pmwg.io.drafts import write_whole
from scripts.posterior import summarise

__all__ = ["cached", "save_result", "summarise"]


def cached[T](name: str, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """`function(*args, **kwargs)`, computed once for each content of its code, arguments and files.

    The result may hold plain containers, arrays, polars frames and DataTrees. If it rests on
    something whose changes could not be seen, it is computed afresh, with a warning.
    """
    arguments = args, dict(sorted(kwargs.items()))
    try:
        files = named_in(arguments)
        account = account_for(function, arguments, list(files.values()))
    except Unaccountable as reason:
        warn_not_cached(reason)
        return function(*args, **kwargs)
    path = claim_entry(name, account.key)
    with suppress(LookupError):
        value, states = read_entry(path)
        for generator, state in zip(account.generators, states, strict=True):
            generator.state = state  # or the next call would repeat this one
        return value
    forget(account.memoised)
    with watch() as reads:
        value = function(*args, **kwargs)
    for file in files:  # the key has these, and without their place
        reads.contents.pop(file, None)
    states = [generator.state for generator in account.generators]
    return write_entry(path, (value, states), reads)[0]


def save_result(table: pl.DataFrame, name: str) -> None:
    """Write a table, unrounded, to `data/results/<name>.csv`, or to a report's `results/`.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    text = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    table = table.with_columns(text.map_batches(_as_text, return_dtype=pl.String))
    table.columns = _as_text(pl.Series(table.columns)).to_list()
    write_whole(paths.results_folder() / f"{name}.csv", table.write_csv().encode())


def _as_text(labels: pl.Series) -> pl.Series:
    is_number = labels.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    return labels.zip_with(is_number, labels.str.replace(r"^\s*[=+@-]", "'$0"))
