"""What each stage of a run is tuned to, how long its blocks are, and when the next stage begins."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ..diagnostics import measure, slowest
from ..models.likelihood import Likelihood
from ..priors import GroupPrior
from .record import Draws, Record
from .start import find_starts
from .state import State
from .surrogate import monomials
from .tuning import Schedule, Tuning, tune

_USUAL = Schedule(gibbs=1, particle=1, random_walk=1, differential_evolution=1, non_centred=1)
WITHOUT_CUBICS = _USUAL._replace(non_centred=2)
SMOOTH = _USUAL._replace(hamiltonian=2)
ROUGH = _USUAL._replace(particle=2, differential_evolution=6, non_centred=3, hamiltonian=1)
POOR_ACCEPTANCE = 0.35  # of Hamiltonian moves; below it the cubics miss something, so ROUGH
SLIDES = 40  # in a sweep, over the square of the subjects, since a slide has to suit them all
MOST_SHARED = 4  # steps of the shared coefficients in a sweep; with fewer of them, one for each

BURN_DRAWS = 50  # in each chain, as the next two are
LEAST_WINDOW = 50
SAMPLE_BLOCK = 100
DRAWS_A_TERM, LEAST_TERMS = 6, 100  # all the chains' window has this many for each term of a cubic

# A lag is the number of draws that are worth one independent draw of the slowest quantity.
WELL_MIXED_LAG = 20  # a window with no greater lag ends adaptation
WANTED_LAG = 5  # the sample is thinned to this
LARGEST_CREDIBLE_LAG = 50  # a window is too short to measure a greater one
# A sample has stalled if, after this many sweeps, each chain is worth fewer draws than this.
STALL_SWEEPS, STALLED_ESS = 8000, 25

MAX_DRAWS = 4000  # in each chain; past this or the next, every other draw is dropped
MAX_NUMBERS = 8_000_000  # of subject effects


class Stage(Enum):
    BURN = auto()  # tuned to the mode
    COLLECT = auto()  # one window, tuned to the burn's end: the first draws that a cubic can fit
    FIRST_WINDOW = auto()  # the first with Hamiltonian moves
    LATER_WINDOW = auto()  # each twice as long as the last, until one mixes well
    SAMPLE = auto()  # tuning is frozen, unless the sample stalls and is set aside


def stage_of(record: Record) -> Stage:
    """That of the next block, or of the one under way."""
    if record.sample is not None:
        return Stage.SAMPLE
    opening = (Stage.BURN, Stage.COLLECT, Stage.FIRST_WINDOW)  # a block each
    return opening[record.blocks] if record.blocks < len(opening) else Stage.LATER_WINDOW


@dataclass(frozen=True)
class Adaptation:
    likelihood: Likelihood
    prior: GroupPrior
    particles: int
    burn: int  # sweeps
    adapt: int  # sweeps after which no further window is taken
    fewest_draws: float  # thinning leaves each chain at least this many

    def start(self, seed: int, chains: int) -> Record:
        """Dispersed starts, ready for the burn stage."""
        mode, starts = find_starts(np.random.default_rng(seed), self.likelihood, self.prior, chains)
        terms = max(len(monomials(self.likelihood)), LEAST_TERMS)
        return Record(
            seed,
            blocks=0,
            thin=math.ceil(self.burn / BURN_DRAWS),
            window=max(math.ceil(DRAWS_A_TERM * terms / chains), LEAST_WINDOW),
            warmup=_before_any_sweep([[start] for start in starts]),
            mode=_before_any_sweep([[mode, mode, starts[0]]]),  # their median is the mode
        )

    def block_length(self, record: Record) -> int:
        """In draws."""
        lengths = {Stage.BURN: BURN_DRAWS, Stage.SAMPLE: SAMPLE_BLOCK}
        return lengths.get(stage_of(record), record.window)

    def tuning(self, record: Record) -> Tuning:
        match stage_of(record):
            case Stage.BURN:
                assert record.mode is not None
                draws, schedule = record.mode, WITHOUT_CUBICS
            case Stage.COLLECT:
                draws, schedule = record.warmup[-BURN_DRAWS // 2 :], WITHOUT_CUBICS
            case Stage.FIRST_WINDOW:
                draws, schedule = record.warmup[-record.window :], SMOOTH
            case Stage.LATER_WINDOW | Stage.SAMPLE:
                draws = record.warmup[-record.window :]
                schedule = ROUGH if draws.accepted.mean() < POOR_ACCEPTANCE else SMOOTH
        weights = self.prior.weights
        slides = SLIDES // len(self.likelihood.subjects) ** 2 if weights.lift.any() else 0
        schedule = schedule._replace(slide=slides, shared=min(weights.shared, MOST_SHARED))
        return tune(self.likelihood, self.prior, draws.pooled(), schedule, self.particles)

    def after_block(self, record: Record, draws: Draws) -> Record:
        """The record with a finished block's draws, and with what follows from them."""
        stage = stage_of(record)
        record = replace(record, blocks=record.blocks + 1, block=None)
        if stage is Stage.SAMPLE:
            return self._add_to_sample(record, draws)
        record = replace(record, warmup=record.warmup + draws)
        if stage is Stage.BURN:
            return replace(record, thin=1, mode=None)
        return record if stage is Stage.COLLECT else self._judge_window(record, draws)

    def _judge_window(self, record: Record, draws: Draws) -> Record:
        """Take a window twice as long, or begin to sample."""
        lag = draws.accepted.size / _least_ess(draws)
        sweeps_adapted = draws.sweep[-1] - record.warmup.sweep[BURN_DRAWS]
        next_window = 2 * record.thin * record.window
        if lag > WELL_MIXED_LAG and sweeps_adapted + next_window <= self.adapt:
            return replace(record, thin=2 * record.thin)
        thin = math.ceil(record.thin * min(lag, LARGEST_CREDIBLE_LAG) / WANTED_LAG)
        return replace(record, thin=thin, sample=draws[:0])

    def _add_to_sample(self, record: Record, draws: Draws) -> Record:
        assert record.sample is not None
        sample = record.sample + draws
        if self._has_stalled(record, sample):
            spaced = sample[np.linspace(0, len(sample) - 1, record.window).round().astype(int)]
            thin = max(record.thin, LARGEST_CREDIBLE_LAG // WANTED_LAG)
            return replace(record, warmup=record.warmup + spaced, sample=sample[:0], thin=thin)
        is_large = len(sample) > MAX_DRAWS or sample.states.alpha.size > MAX_NUMBERS
        if is_large and len(sample) >= 2 * self.fewest_draws:
            return replace(record, sample=sample[1::2], thin=2 * record.thin)
        return replace(record, sample=sample)

    def _has_stalled(self, record: Record, sample: Draws) -> bool:
        """Chains that mixed well in one region may have found another, for which nothing is tuned.

        Their sample then becomes the last window, and sampling begins again.
        """
        began, block = record.warmup.sweep[-1], SAMPLE_BLOCK * record.thin
        is_due = sample.sweep[-1] - began in range(STALL_SWEEPS, STALL_SWEEPS + block)
        may_adapt = began - self.burn <= self.adapt
        return is_due and may_adapt and _least_ess(sample) < STALLED_ESS * len(sample.accepted)


def _least_ess(draws: Draws) -> float:
    values = draws.watched()
    return min(measure(values[slowest(values)])["ess_bulk"])


def _before_any_sweep(chains: list[list[State]]) -> Draws:
    states = State.stack([State.stack(chain) for chain in chains])
    shape = states.mu.shape[:2]
    return Draws(states, sweep=np.zeros(shape[1], int), accepted=np.zeros(shape))
