"""A hash of nested data. Saved fits hold such hashes, so the bytes that go in must not change."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

type Parts = Callable[[Any], list[Any] | None]


def plain_parts(thing: Any) -> list[Any] | None:
    """What a container or an array is made of; None for anything else."""
    match thing:
        case list() | tuple():
            return list(thing)
        case Mapping():
            return list(thing.items())
        case np.ndarray():
            values = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
            return [str(thing.dtype), thing.shape, values]
    return None


def digest(*things: object, parts: Parts = plain_parts) -> str:
    """Hexadecimal digits that change when anything in `things` does.

    `parts` takes a thing apart. One that it leaves whole counts by its `repr`.
    """
    hashed = hashlib.sha256()
    for piece in _pieces(things, parts):
        hashed.update(len(piece).to_bytes(8))
        hashed.update(piece)
    return hashed.hexdigest()[:32]


def _pieces(thing: Any, parts: Parts) -> Iterator[bytes]:
    yield type(thing).__name__.encode()
    if type(thing) is bytes:
        yield thing
    elif (inner := parts(thing)) is None:
        yield repr(thing).encode()
    else:
        yield str(len(inner)).encode()
        for part in inner:
            yield from _pieces(part, parts)
