"""What the moves are tuned to as a run goes on, and which of its draws make the sample.

The moves are tuned anew each time that the run has doubled in length, until `adapt` is used up.
So a mode or a tail that the chains find late is soon as easy to enter and leave as the rest.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..diagnostics import least_ess
from ..models.likelihood import Likelihood
from ..priors import GroupPrior
from .record import Draws, Record, evenly_spaced
from .start import find_starts
from .state import State
from .tuning import Tuning, tune

BURN_DRAWS = 50  # in each chain, as all these counts are
BLOCK = 100
TUNED_TO = 160  # at most; they are spread over the latest three quarters of the run
WORTH_SETTING_ASIDE = 2.0  # early draws go if the ESS without them is this many times as great

MAX_DRAWS = 1000  # past this or the next, every other draw is dropped
MAX_NUMBERS = 8_000_000  # of subject effects


@dataclass(frozen=True)
class Adaptation:
    """A run is one block of burn, one more of warm-up, and then blocks of the sample."""

    likelihood: Likelihood
    prior: GroupPrior
    particles: int
    burn: int  # sweeps
    adapt: int  # sweeps after the burn, beyond which no draw enters the tuning
    fewest_draws: float  # thinning leaves each chain at least this many

    def start(self, seed: int, chains: int) -> Record:
        """Dispersed starts, ready for the burn."""
        mode, starts = find_starts(np.random.default_rng(seed), self.likelihood, self.prior, chains)
        return Record(
            seed,
            blocks=0,
            thin=math.ceil(self.burn / BURN_DRAWS),
            window=BLOCK,
            warmup=_before_any_sweep([[start] for start in starts]),
            mode=_before_any_sweep([[*[mode] * (chains + 1), *starts]]),  # their median is the mode
        )

    def block_length(self, record: Record) -> int:
        """The number of draws in the next block."""
        if record.sample is not None:
            return BLOCK
        return record.window if record.blocks else BURN_DRAWS

    def horizon(self, record: Record) -> int:
        """The latest sweep that the next block's tuning may draw on."""
        if not record.blocks:
            return 0
        burnt = int(record.warmup.sweep[BURN_DRAWS])
        reach = min(int(record.latest.sweep[0]), burnt + self.adapt)
        return burnt * 2 ** int(math.log2(reach / burnt))

    def tuning(self, record: Record) -> Tuning:
        draws = record.mode or _spread_up_to(self.horizon(record), record)
        return tune(self.likelihood, self.prior, draws.pooled(), self.particles)

    def after_block(self, record: Record, draws: Draws) -> Record:
        """The record with a finished block's draws, and with what follows from them."""
        horizon = self.horizon(record)
        record = replace(record, blocks=record.blocks + 1, block=None, mode=None)
        if record.sample is None:
            sample = draws[:0] if horizon else None
            return replace(record, warmup=record.warmup + draws, sample=sample, thin=1)

        sample = record.sample + draws
        early, late = sample[sample.sweep <= horizon], sample[sample.sweep > horizon]
        may_go = early and not record.is_extension
        if may_go and _least_ess_of(late) > WORTH_SETTING_ASIDE * _least_ess_of(sample):
            spaced = evenly_spaced(len(early), BLOCK)
            return replace(record, warmup=record.warmup + early[spaced], sample=late)
        is_large = len(sample) > MAX_DRAWS or sample.states.alpha.size > MAX_NUMBERS
        if is_large and len(sample) >= 2 * self.fewest_draws:
            return replace(record, sample=sample[(len(sample) - 1) % 2 :: 2], thin=2 * record.thin)
        return replace(record, sample=sample)


def _least_ess_of(draws: Draws) -> float:
    return least_ess(draws.watched())


def _spread_up_to(horizon: int, record: Record) -> Draws:
    run = record.warmup + record.sample if record.sample else record.warmup
    sweeps = np.linspace(horizon / 4, horizon, TUNED_TO)
    return run[np.unique(np.searchsorted(run.sweep, sweeps, side="right") - 1)]


def _before_any_sweep(chains: list[list[State]]) -> Draws:
    states = State.stack([State.stack(chain) for chain in chains])
    shape = states.mu.shape[:2]
    return Draws(states, sweep=np.zeros(shape[1], int), accepted=np.zeros(shape))
