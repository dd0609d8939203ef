"""Where each of the package's public names comes from."""

from .comparison.evidence import EvidenceError, evidence
from .comparison.table import compare
from .contrasts import contrast
from .diagnostics import ConvergenceError, diagnose
from .fitting import fit
from .io.columns import DataError
from .io.saving import load, save
from .io.trials import read_trials
from .models import DDM, LBA, LNR, RDM, Model
from .priors import Prior
from .provenance import model_of, prior_of, trials_of
from .realistic import RealisticPrior
from .results import derived, log_likelihood, predict
from .screening import screen
from .simulation import draw_truth, simulate
