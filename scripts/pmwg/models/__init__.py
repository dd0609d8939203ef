"""Response-time models, in layers: a process, a design, what is observed, and their likelihood."""

from .custom import Model
from .ddm import DDM
from .lba import LBA

__all__ = ["BUILT_IN", "DDM", "LBA", "Model"]

BUILT_IN = {kind.__name__: kind for kind in (LBA, DDM)}  # as a saved fit or a report names them
