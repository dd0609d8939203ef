"""From `vary` and `formula` to matrices: one for the trials, and one for the subjects."""

from .coding import MAX_PARAMETERS, Coding, Effect, Family
from .factors import PER_RESPONSE, Factors, cross, like, ranks
from .hierarchy import Design, make_design

__all__ = ["MAX_PARAMETERS", "PER_RESPONSE", "Coding", "Design", "Effect", "Factors", "Family"]
__all__ += ["cross", "like", "make_design", "ranks"]
