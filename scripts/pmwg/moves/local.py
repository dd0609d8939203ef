import numpy as np

from ..state import State, Target
from .particle import conditional


def local(rng: np.random.Generator, state: State, target: Target) -> State:
    subjects, d = state.alpha.shape
    precision, _, root = conditional(state, target)
    size = 2.4 / np.sqrt(d) * rng.random((subjects, 1))
    new = state.alpha + size * np.matvec(root, rng.standard_normal((subjects, d)))
    alpha = np.stack([state.alpha, new])
    loglik = np.stack([state.loglik, target.likelihood(new[None])[0]])
    dev = alpha - state.mu
    lp = loglik - np.vecdot(dev, dev @ precision) / 2
    chosen = (lp[1] - lp[0] > -rng.standard_exponential(subjects)).astype(int), np.arange(subjects)
    return state._replace(alpha=alpha[chosen], loglik=loglik[chosen])
