"""The value that a family of parameters has for a group's median subject, in any setting."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ..links import from_natural, to_natural
from .hierarchy import Design
from .vary import cell_name


class Typical:
    """`terms` lists the sets of columns that the family's design crosses."""

    def __init__(self, design: Design, family: str) -> None:
        self.family, self.fixed = design.families[family], design.codings[family].fixed
        self.terms, self.matrix = [self.family.varies_by], None
        if self.family.formula is not None:
            from .formulas import crossed, group_matrix  # formulaic takes half a second to load

            self.terms = crossed(self.family)
            self.matrix = group_matrix(self.family, design.factors)

    def values(self, settings: pl.DataFrame, means: Mapping[str, np.ndarray]) -> np.ndarray:
        """In natural units, by setting and draw. `means` has the draws of each coefficient."""
        link, draws = self.family.link, len(next(iter(means.values())))
        known = dict(means) | {
            effect.name: np.full(draws, from_natural(value, link) if effect.is_level else value)
            for effect, value in self.fixed.items()
        }
        if self.matrix:
            linear = self.matrix.of(settings) @ [known[e.name] for e in self.matrix.effects]
        else:
            cells = settings.select(self.family.varies_by).rows()
            linear = np.array([known[cell_name(self.family.name, cell)] for cell in cells])
        return to_natural(linear, np.full(draws, link))
