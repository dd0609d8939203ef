"""Why a report stopped, and the options that would let it go on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from scripts.pmwg.diagnostics import RESUME, ConvergenceError
from scripts.report.options import as_typed

FILE = "stopped.txt"  # in which a page leaves its message for the command


class Stopped(Exception):
    """Ends a render with a message and no traceback. `remedies` are as a DataError's."""

    def __init__(self, message: str, *remedies: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.remedies = remedies

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


EXPECTED = (Stopped, ConvergenceError, OSError, ValueError)  # a reader's faults, and not ours


def explain(error: BaseException) -> str:
    """Its message, and then each of its remedies as it would be typed."""
    remedies = [as_typed(options) for options in getattr(error, "remedies", ())]
    if not remedies:
        return str(error)
    lead = "Add this to the command:" if len(remedies) == 1 else "Add one of these to the command:"
    return "\n".join([str(error), "", lead, *(f"  {remedy}" for remedy in remedies), ""])


@contextmanager
def converging(*remedies: Mapping[str, Any]) -> Iterator[None]:
    """Around a page's fit, since its reader has options where a program would resume."""
    try:
        yield
    except ConvergenceError as error:
        raise Stopped(str(error).removesuffix(RESUME), *remedies) from None
