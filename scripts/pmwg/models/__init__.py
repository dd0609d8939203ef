"""Response-time models, in layers: a process, a design, what is observed, and their likelihood."""

from .custom import Model
from .ddm import DDM
from .lba import LBA
from .lnr import LNR
from .rdm import RDM

__all__ = ["BUILT_IN", "DDM", "LBA", "LNR", "RDM", "Model"]

# As a saved fit or a report names them.
BUILT_IN = {kind.__name__: kind for kind in (LBA, DDM, RDM, LNR)}
