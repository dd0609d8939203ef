"""Many moves for one look at most subjects' trials: Liu's (2001) surrogate transition.

The Hamiltonian and non-centred moves run on the blended posterior, and the true likelihoods then
judge where they have led. That is exact if the run is reversible, so a coin decides whether it is
made forwards or backwards.
"""

import numpy as np

from ..._numerics.compilation import internal
from ..posterior import Posterior, log_likelihoods_of
from ..state import State, copy_of, replace
from ..surrogates.blend import Blend, blended_log_likelihoods
from ..surrogates.gaussian import Gaussian
from .hamiltonian import Dynamics, hamiltonian
from .non_centred import non_centred

DISTRUST = 0.1  # the share of excursions that trust nobody, lest a quadratic's error trap a chain


@internal
def excursion(
    rng: np.random.Generator,
    state: State,
    posterior: Posterior,
    blend: Blend,
    gaussian: Gaussian,
    dynamics: Dynamics,
    segments: int,
    steps: np.ndarray,
) -> float:
    """`steps` counts each parameter's non-centred moves. Returns the share of segments kept."""
    if rng.random() < DISTRUST:
        blend = Blend(blend.quadratic, np.zeros(len(state.alpha), np.bool_))
    trusted, is_backwards = np.flatnonzero(blend.is_trusted), rng.random() < 0.5
    proposed = copy_of(state, state.loglik.copy())
    surrogate, log_ratio = blended_log_likelihoods(posterior, blend, state.alpha, trusted), 0.0
    for s in trusted:
        proposed.loglik[s] = surrogate[s]
        log_ratio -= state.loglik[s] - surrogate[s]

    d, accepted = len(steps), 0.0
    for place in range(d + 1):
        i = d - place if is_backwards else place
        if i < d:
            for _ in range(steps[i]):
                non_centred(rng, proposed, posterior, blend, gaussian, i)
        else:
            accepted = hamiltonian(
                rng, proposed, posterior, blend, dynamics, segments, is_backwards
            )

    true = log_likelihoods_of(posterior, proposed.alpha, trusted)
    for s in trusted:
        log_ratio += true[s] - proposed.loglik[s]
        proposed.loglik[s] = true[s]
    if not log_ratio > -rng.standard_exponential():
        return 0.0
    replace(state, proposed, proposed.alpha, proposed.loglik)
    return accepted
