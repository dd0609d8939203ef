"""A reader's labels in a figure: wrapped to the room that they have, in fonts that have them."""

import sys
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path

import wcwidth
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.patheffects import withStroke
from matplotlib.text import Text

FAMILY = "DejaVu Sans"


def wrapped(label: object, width: int, lines: int = 4) -> str:
    """At most so many lines, each as wide as `width` Latin letters.

    A longer label loses its middle. A character that no font has is given by its code.
    """
    words = " ".join(str(label).split())
    drawable = "".join(mark if _font(mark) else f"<U+{ord(mark):04X}>" for mark in words)
    found, kept = wcwidth.wrap(drawable, width), min(len(drawable), width * lines) // 2
    while len(found) > lines:
        found, kept = wcwidth.wrap(f"{drawable[:kept]}…{drawable[-kept:]}", width), kept - 1
    return "\n".join(found)


def add_fonts(figure: Figure) -> None:
    """Give each text the further fonts that its characters need."""
    for text in figure.findobj(Text):
        if others := {_font(mark) or FAMILY for mark in text.get_text()} - {FAMILY}:
            text.set_fontfamily([FAMILY, *sorted(others)])
            if any("CJK" in name and name.endswith("-VF") for name in others):
                # Matplotlib draws a variable font at its default weight, a hairline in these.
                text.set_path_effects([withStroke(linewidth=0.35, foreground=text.get_color())])


@cache
def _font(mark: str) -> str | None:
    """The name of the first font that has this character."""
    if mark.isascii() or unicodedata.category(mark) == "Cf":  # such as a joiner, which is not seen
        return FAMILY
    if FT2Font(font_manager.findfont(FAMILY)).get_char_index(ord(mark)):
        return FAMILY
    for file in _font_files():
        with suppress(RuntimeError, OSError):  # a font that FreeType cannot open
            if (font := FT2Font(file)).scalable and font.get_char_index(ord(mark)):
                return _registered(file)
    return None


@cache
def _font_files() -> list[str]:
    """Those that `./run` installs, sans before serif, and then the system's."""
    installed = Path(sys.prefix, "fonts")
    ours = [file for kind in ("Sans", "Serif") for file in sorted(installed.glob(f"Noto{kind}*"))]
    upright = [str(file) for file in ours if "Italic" not in file.name]
    return upright + sorted(font_manager.findSystemFonts())


@cache
def _registered(file: str) -> str:
    """It serves for bold text too, or Matplotlib would complain that it has no such weight."""
    name = Path(file).stem
    for weight in (400, 700):
        font_manager.fontManager.ttflist.append(
            font_manager.FontEntry(file, name=name, weight=weight)
        )
    return name
