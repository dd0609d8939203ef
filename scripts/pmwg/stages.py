"""The stages of a run, one block of draws at a time: burn, adapt, sample.

A block's random numbers follow from the seed, the chain and the block's number. So the draws
depend neither on the threads nor on where a run was interrupted.
"""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from threading import Event

import numpy as np

from . import tuning
from .diagnostics import measure, screen
from .likelihood import Likelihood
from .prior import GroupPrior
from .record import Draws, Record
from .start import find_starts
from .state import State, Target
from .surrogate import monomials
from .sweep import advance

BURN_DRAWS = 50
BLOCK = 100  # draws a chain
MAX_NUMBERS = 8_000_000  # past this many, every other draw is dropped
CHUNK = 25  # sweeps between looks at the stop signal


@dataclass
class Stages:
    likelihood: Likelihood
    prior: GroupPrior
    particles: int
    burn: int
    adapt: int
    pool: Executor
    stop: Event = field(default_factory=Event)
    frozen: Target | None = None

    def start(self, seed: int, chains: int) -> Record:
        """Dispersed starts, and the burn stage."""
        mode, starts = find_starts(np.random.default_rng(seed), self.likelihood, self.prior, chains)
        states = State(*(np.array(part)[:, None] for part in zip(*starts, strict=True)))
        window = max(math.ceil(6 * max(len(monomials(self.likelihood)), 100) / chains), 50)
        first = Draws(states, np.zeros(1, int), np.zeros((chains, 1)))
        record = Record(seed, 0, math.ceil(self.burn / BURN_DRAWS), window, first)
        near = State(*map(np.array, zip(mode, mode, starts[0], strict=True)))  # median: the mode
        target = tuning.tune(self.likelihood, self.prior, self.particles, near, tuning.BURN)
        return replace(
            record, warmup=first + self._block(record, target, BURN_DRAWS), blocks=1, thin=1
        )

    def adapt_once(self, record: Record) -> Record:
        """A window under fresh tuning. Each is twice as long as the last, until one mixes well."""
        window = self._block(record, self._tune(record), record.window)
        record = replace(record, warmup=record.warmup + window, blocks=record.blocks + 1)
        if record.blocks == 2:  # that window had no cubics yet
            return record
        lag = window.accepted.size / measure(screen(window.watched()))[1].min()
        adapted = window.sweep[-1] - record.warmup.sweep[BURN_DRAWS]
        if lag > 20 and adapted + 2 * record.thin * record.window <= self.adapt:
            return replace(record, thin=2 * record.thin)
        return replace(record, thin=math.ceil(record.thin * min(lag, 50) / 5), sample=window[:0])

    def sample_once(self, record: Record, fewest: float) -> Record:
        """One more block of the posterior, thinned to no fewer than `fewest` draws a chain."""
        assert record.sample is not None
        self.frozen = self.frozen or self._tune(record)
        sample = record.sample + self._block(record, self.frozen, BLOCK)
        record = replace(record, sample=sample, blocks=record.blocks + 1)
        large = len(sample) > 4000 or sample.states.alpha.size > MAX_NUMBERS
        if large and len(sample) >= 2 * fewest:
            return replace(record, sample=sample[1::2], thin=2 * record.thin)
        return record

    def _tune(self, record: Record) -> Target:
        if record.blocks == 1:
            draws, schedule = record.warmup[-BURN_DRAWS // 2 :], tuning.BURN
        else:
            draws = record.warmup[-record.window :]
            rough = record.blocks > 2 and draws.accepted.mean() < tuning.POOR
            schedule = tuning.ROUGH if rough else tuning.SMOOTH
        return tuning.tune(self.likelihood, self.prior, self.particles, draws.pooled(), schedule)

    def _block(self, record: Record, target: Target, draws: int) -> Draws:
        latest, thin = record.latest, record.thin
        chunk = math.ceil(CHUNK / thin)

        def run(chain: int) -> list[np.ndarray]:
            rng = np.random.default_rng([record.seed, chain, record.blocks, 1])
            state, parts = latest.states.at((chain, 0)), []
            for done in range(0, draws, chunk):
                if self.stop.is_set():
                    return []
                path, accepted = advance(rng, state, target, min(chunk, draws - done), thin)
                parts.append([*path, accepted])
            return [np.concatenate(part) for part in zip(*parts, strict=True)]

        chains = list(self.pool.map(run, range(len(latest.accepted))))
        *states, accepted = map(np.array, zip(*chains, strict=True))
        if not all(np.isfinite(part).all() for part in states):
            raise FloatingPointError("A chain overflowed. The likelihood may have no upper bound.")
        return Draws(State(*states), latest.sweep[0] + thin * np.arange(1, draws + 1), accepted)
