"""Progress bars that reach the terminal and never a rendered page."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tqdm import tqdm


@contextmanager
def progress(label: str, total: int | None = None, show: bool = True) -> Iterator[tqdm]:
    """A bar on the terminal that `./run` names, or else on standard error if that is one."""
    with ExitStack() as stack:
        terminal = os.environ.get("PROGRESS_TTY")
        file = stack.enter_context(open(terminal, "w")) if terminal else sys.stderr
        hidden = not (show and file.isatty())
        yield stack.enter_context(
            tqdm(desc=label, total=total, file=file, disable=hidden, leave=False)
        )
