"""The code blocks of the README and the manual, for the tests that run them."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("README.md"), *ROOT.glob("index.qmd"), *sorted(ROOT.glob("docs/*.qmd"))]
BLOCK = re.compile(
    r"(?:<!-- (?P<note>tested by \S+|untested) -->\s*\n)?"
    r"^ *(?P<fence>`{3,}) *(?:\{\.)?(?P<language>[^\s}`]*)[^\n`]*\n(?P<code>.*?)^ *(?P=fence)$",
    re.DOTALL | re.MULTILINE,
)


class Block(NamedTuple):
    note: str
    language: str
    code: str

    @property
    def pieces(self):
        """Each command of a shell block, or the whole of any other."""
        if self.language != "sh":
            return [self.code]
        lines = self.code.replace("\\\n", "").splitlines()
        return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))


def blocks(text):
    return [
        Block(found["note"] or "", found["language"], textwrap.dedent(found["code"]))
        for found in BLOCK.finditer(text)
    ]


def handed_to(test=""):
    """The pieces of all blocks whose note names this test, or any test."""
    every = (block for page in PAGES for block in blocks(page.read_text()))
    named = (b for b in every if b.note.startswith("tested by ") and b.note.endswith(test))
    return [piece for block in named for piece in block.pieces]


class Shown:
    """What the manual hands to one test, which has to take all of it."""

    def __init__(self, test):
        self.waiting = handed_to(test)
        assert self.waiting, f"no page says that it is tested by {test}"

    def next(self, swap=None):
        """The next command or example, with whatever has to differ in a test swapped."""
        piece = self.waiting.pop(0)
        for old, new in (swap or {}).items():
            assert old in piece, f"the manual no longer says {old!r} in {piece!r}"
            piece = piece.replace(old, str(new))
        return piece
