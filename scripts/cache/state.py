"""Bring a process into the state that a key describes, before it computes under that key."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from scripts import paths
from scripts.cache.key import Account, account_for

_compiled_for: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # the key of each Numba function


def impose(account: Account) -> None:
    """In a worker, which only imports: set what the caller's modules and environment hold."""
    for owner, name, value in account.bindings:
        setattr(owner, name, value)
    paths.set_variables(account.environment)
    forget(account.memoised)


def forget(memoised: Iterable[Any]) -> None:
    """Drop what a reader's functions remember from before.

    `functools.cache` would not read its file again, and Numba freezes globals as it compiles.
    """
    for function in memoised:
        if hasattr(function, "cache_clear"):
            function.cache_clear()
        elif _compiled_for.get(function) != (own := account_for(function)).key:
            _compiled_for[function] = own.key
            forget(own.memoised)  # those that it calls come first
            function.recompile()
