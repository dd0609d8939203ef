"""Marks that recording leaves on a set of times, found without any model of those times."""

from collections.abc import Sequence

import numpy as np

# An edge is judged on this many of the last times, and against these numbers of lost ones for each.
TAILS, LOST = (12, 25, 50, 100, 200, 400), np.array([0.15, 0.5, 2.0, 20.0])
SHORTEST_TAIL = 6
FAR_BEYOND = 25  # gaps

LEAST_TIMES, TIMES_A_STEP = 30, 3  # for a grid to be evident
ON_GRID = 0.9  # the length of the mean of the times' phases

JITTER = 0.02  # seconds; a deadline may be noticed a frame late
LEAST_PILE, PILE_RATIO, PILE_Z = 5, 4, 6


def edge_evidence(tails: Sequence[np.ndarray], known: int = 0) -> float:
    """The log likelihood ratio for sorted tails having each been cut off at its upper end.

    In an exponential tail, the gap below the i-th greatest value has a mean in proportion to 1 / i.
    With m greater values lost, that is 1 / (i + m). A heavier tail counts against an edge.
    If some are `known` to be lost, it is the evidence that more are.
    """
    total = np.zeros((len(TAILS), len(LOST)))
    for sample in tails:
        for row, length in enumerate(TAILS):
            k = min(length, len(sample) - 1)
            if k >= SHORTEST_TAIL and sample[-1] > sample[-k - 1]:
                gaps, rank = np.diff(sample[-k - 1 :])[::-1], known + np.arange(1, k + 1)
                shifted = rank + k * LOST[:, None]
                total[row] += np.log(shifted / rank).sum(axis=1)
                total[row] -= k * np.log(shifted @ gaps / (rank @ gaps))
    return float(total.max())


def tail(times: np.ndarray, subject: np.ndarray, share: float) -> np.ndarray:
    """The greatest times, sorted: up to this share of any subject's who has a fair number."""
    counts = np.unique(subject, return_counts=True)[1]
    by_subject = times[np.lexsort((times, subject))]
    starts = by_subject[counts.cumsum() - np.ceil(share * counts).astype(int)]
    return np.sort(times[times >= starts[counts >= np.median(counts) / 2].max()])


def ends_before(times: np.ndarray, limit: float) -> bool:
    """Whether the limit is not what ended these times.

    Either an exponential tail from their lower nine tenths would hardly reach it, or it lies far
    beyond the last, for the gaps before that. Neither favours a tail that looks cut off by chance.
    """
    last = np.sort(times)[-11:]
    if limit - last[-1] > FAR_BEYOND * np.diff(last).mean():
        return True
    middling, slow = np.quantile(times, [0.6, 0.9])
    return (limit - slow) * np.log(4) > (slow - middling) * np.log(len(times))


def grid_step(times: np.ndarray) -> float:
    """The step of the grid on or near which sorted times lie, or 0 if there is none."""
    middle = times[len(times) // 10 : len(times) - len(times) // 10]
    gaps = np.sort(np.diff(middle))
    if len(times) < LEAST_TIMES or not gaps.any():
        return 0.0
    # The gap in which a random moment falls. Jitter makes it a little less than the step.
    usual = gaps[np.searchsorted(gaps.cumsum(), gaps.sum() / 2)]
    steps = gaps.sum() / usual
    if len(middle) < TIMES_A_STEP * steps or steps > 1000:
        return 0.0
    some = middle[:: len(middle) // 1000 + 1]
    candidates = usual * np.linspace(1, 1.3, 2000)
    coherence = np.abs(np.exp(2j * np.pi * some / candidates[:, None]).mean(axis=1))
    return float(f"{candidates[coherence.argmax()]:.4g}") if coherence.max() > ON_GRID else 0.0


def spread_over_step(times: np.ndarray, step: float) -> np.ndarray:
    """The times as they might have been before they were rounded."""
    return times + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(times))


def pile_at_end(times: np.ndarray, step: float) -> float | None:
    """The first of the sorted times that pile up at their upper end, if any do."""
    for width in (0.0, JITTER):
        start = times[-1] - width - step / 2 - 1e-9
        reach = 5 * max(JITTER, step)
        count = len(times) - np.searchsorted(times, start)
        before = len(times) - count - np.searchsorted(times, start - reach)
        expected = (before + 1) * max(width + step, 0.001) / reach
        if count < len(times) and _is_pile(count, expected):
            return float(times[-count])
    return None


def pile_anywhere(times: np.ndarray) -> float | None:
    """A value that a fiftieth of the sorted times share, while few share its neighbours."""
    values, counts = np.unique(times, return_counts=True)
    for at in np.flatnonzero(counts >= max(0.02 * len(times), 2 * LEAST_PILE)):
        distance = np.abs(values - values[at])
        reach = max(3 * JITTER, np.partition(distance, 2)[2])  # at least two neighbours
        around = counts[(distance > 0) & (distance <= reach)]
        if _is_pile(counts[at], around.max()):
            return float(values[at])
    return None


def _is_pile(count: float, expected: float) -> bool:
    return count >= max(LEAST_PILE, PILE_RATIO * expected, expected + PILE_Z * expected**0.5)
