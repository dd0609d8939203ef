"""Progress bars that reach the terminal and never a rendered page."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tqdm import tqdm

_terminal: str | None = None


def show_on(terminal: str | None) -> None:
    """Name the device for all later bars, for a process whose standard error is captured."""
    global _terminal
    _terminal = terminal


@contextmanager
def progress(label: str, total: int | None = None, show: bool = True) -> Iterator[tqdm]:
    """A bar on the terminal that `show_on` named, or else on standard error if that is one.

    Its clock runs on between updates.
    """
    with ExitStack() as stack:
        file = stack.enter_context(open(_terminal, "w")) if _terminal else sys.stderr
        hidden = not (show and file.isatty())
        bar = stack.enter_context(
            tqdm(desc=label, total=total, file=file, disable=hidden, leave=False)
        )
        done = threading.Event()

        def tick() -> None:
            while not done.wait(0.5):
                bar.refresh()

        if not hidden:
            ticker = threading.Thread(target=tick)
            ticker.start()
            stack.callback(ticker.join)
            stack.callback(done.set)
        yield bar
