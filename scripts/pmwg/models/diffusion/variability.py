"""The diffusion's density, averaged over a uniform start point and a uniform non-decision time.

Decision time is cut into panels, from the latest that any trial needs backwards. On each, the
density is averaged over start points at a few times, and a polynomial is put through the results.
A trial's average over non-decision times is then that polynomial's, which is known exactly. So
trials that share their parameters share nearly all the work.
"""

import math

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy.special import roots_sh_legendre

from ..._numerics.compilation import in_place, inlined, on_stack
from ..._numerics.special import dot, normal_between
from ..compiled.kernel import T0
from . import wiener
from .wiener import LOWER, UPPER, Boundary

SZ, ST0 = 4, 5  # their places among a trial's values

# These keep the density within a millionth of itself, or within 1e-10 where it is below 1e-4.
NODES = 16  # times in a panel
WIDEST_RATIO = 2.4  # of a panel's end to its beginning
MOST_RISE, MOST_FALL = 6.0, 4.5  # of the log density within a panel, unless it is tiny there
NEGLIGIBLE = 18.0  # a term counts for nothing if its log is this far below another's
REACH = 7.5  # in SDs; evidence that would have to stray further never arrives
MOST_POINTS, MOST_PANELS = 32, 80
TERMS = NODES + 1
LATE = 0.25  # a decision time, in units of a squared

# From the heights at a panel's nodes to the powers of the polynomial on (-1, 1), or its integral.
_NODES = legendre.leggauss(NODES)[0]
_POWERS = np.linalg.inv(polynomial.polyvander(_NODES, NODES - 1))
_TO_POWERS = np.array([np.pad(_POWERS, [(0, 1), (0, 0)]), polynomial.polyint(_POWERS, lbnd=-1)])
# Gauss-Legendre rules on (0, 1), by their number of nodes less one.
_RULES = np.array(
    [
        np.pad(roots_sh_legendre(count), [(0, 0), (0, MOST_POINTS - count)])
        for count in range(1, MOST_POINTS + 1)
    ]
)


@in_place
def density(
    rt: np.ndarray, values: np.ndarray, response: int, correct: int, out: np.ndarray
) -> None:
    """Fill in the densities of trials that share these values."""
    for i in range(len(out)):
        out[i] = 0.0
    _add_panels(rt, values, response, correct, 0, out)
    for i in range(len(out)):
        out[i] = out[i] if out[i] > 0 else 0.0


@inlined
def survival(time: float, values: np.ndarray, correct: int, out: np.ndarray) -> None:
    """As `wiener.survival`, but within 1e-7."""
    rt = on_stack(1)
    rt[0] = time
    for i in range(len(out)):
        own = values[0, :, i]
        if time - own[T0] - own[ST0] > max(LATE * own[0] ** 2, own[ST0]):
            left = _late_survival(time, own, correct)
        else:
            out[i] = 0.0
            for response in (LOWER, UPPER):
                _add_panels(rt, own, response, correct, 1, out[i : i + 1])
            left = 1.0 - out[i]
        out[i] = min(left, 1.0) if left > 0 else 0.0


@in_place
def _late_survival(time: float, values: np.ndarray, correct: int) -> float:
    """By Gauss's rule in both ranges, over which the chance has by then become smooth."""
    a, v, z, sv, t0 = wiener.prepare(values, LOWER, correct)[:5]
    half_range, st0, total = values[SZ] * min(z, 1.0 - z), values[ST0], 0.0
    starts = _rule(half_range * (abs(v) * a + 2 * math.pi))
    delays = _rule(st0 * (0.5 * (math.pi / a) ** 2 + 0.25 * v * v + 1.0 / (time - t0)))
    for k in range(starts + 1):
        start = wiener.starting_at(z + half_range * (2 * _RULES[starts, 0, k] - 1), a, v, sv, t0)
        for j in range(delays + 1):
            chance = wiener.late_survival(time - t0 - st0 * _RULES[delays, 0, j], start)
            total += _RULES[starts, 1, k] * _RULES[delays, 1, j] * chance
    return total


@inlined
def _rule(change: float) -> int:
    """The place in `_RULES` of one for a function whose log changes so much, middle to end."""
    return int(1.8 + 2.8 * math.sqrt(change)) if 0 <= change < 100 else MOST_POINTS - 1


@in_place
def _add_panels(
    rt: np.ndarray, values: np.ndarray, response: int, correct: int, integrals: int, out: np.ndarray
) -> None:
    """Add the density at each time or, with one of `integrals`, this response's chance by then."""
    boundary, st0 = wiener.prepare(values, response, correct), max(values[ST0], 1e-12)
    half_range = values[SZ] * min(boundary.z, 1.0 - boundary.z)
    heights, powers = on_stack(NODES), on_stack(TERMS)
    earliest, end = np.inf, 0.0
    for time in rt:
        earliest, end = min(earliest, time - boundary.t0 - st0), max(end, time - boundary.t0)

    for _ in range(MOST_PANELS):
        begin = _beginning(end, boundary, half_range)
        if not (begin < end and (integrals or end > earliest)):
            break
        _fill_heights(begin, end, boundary, half_range, heights)
        half_width, whole = (end - begin) / 2, 0.0
        for k in range(TERMS):
            powers[k] = dot(_TO_POWERS[integrals, k], heights) * half_width**integrals
            whole += integrals * powers[k]
        middle, per_half_width, per_st0 = begin + half_width, 1.0 / half_width, 1.0 / st0
        for i in range(len(rt)):
            last = rt[i] - boundary.t0  # of the decision times that can give this trial's time
            later, last_within = min(max(last - end, 0.0), st0), min(max(last, begin), end)
            within = min(last_within - begin, st0 - later)
            high = (last_within - middle) * per_half_width
            mean = _mean_between(powers, high - within * per_half_width, high)
            out[i] += (within * mean + later * whole) * per_st0
        end = begin


@inlined
def _mean_between(powers: np.ndarray, low: float, high: float) -> float:
    """A polynomial's, by Horner's rule for the divided difference of its integral."""
    at_low, slope = 0.0, 0.0
    for k in range(TERMS - 1, -1, -1):
        at_low = at_low * low + powers[k] * (1.0 / (k + 1))
        slope = slope * high + at_low
    return slope


@inlined
def _beginning(end: float, boundary: Boundary, half_range: float) -> float:
    """Of the panel with this end, or the end itself if nothing arrives before it.

    The density rises as exp(-distance^2 / 2t) and falls exponentially. A depth is how far its log
    is below the peak on that account. Deeper panels need fewer digits, and may be wider.
    """
    a, v, sv = boundary.a, abs(boundary.v), boundary.sv
    nearest, inflation = (boundary.z - half_range) * a, 1.0 + sv * sv * end
    early_depth = max(nearest - v * end, 0.0) ** 2 / (2.0 * end * inflation)
    if not early_depth < REACH**2 / 2:
        return end
    fade = 0.5 * (math.pi / a) ** 2
    late_depth = fade * end + (0.5 * v * v * end - v * a) / inflation
    decay = fade + 0.5 * (v / (1.0 + sv * sv * end / WIDEST_RATIO)) ** 2
    for_the_rise = 1.0 / (1.0 / end + 2.0 * max(MOST_RISE, early_depth / 1.5) / nearest**2)
    for_the_fall = end - max(MOST_FALL, late_depth / 2.5) / decay
    return max(end / WIDEST_RATIO, for_the_rise, for_the_fall)


@inlined
def _fill_heights(
    begin: float, end: float, boundary: Boundary, half_range: float, heights: np.ndarray
) -> None:
    """The density at a panel's nodes, averaged over the starts that are within reach."""
    a, v, z, sv = boundary[:4]
    sd, first = math.sqrt(end + (sv * end) ** 2), z - half_range
    per_range = 1.0 / max(2.0 * half_range, 1e-300)
    low = max(((min(-v * begin, -v * end) - REACH * sd) / a - first) * per_range, 0.0)
    high = min(((max(-v * begin, -v * end) + REACH * sd) / a - first) * per_range, 1.0)
    first, width = first + 2.0 * half_range * low, 2.0 * half_range * (high - low)
    times = on_stack(NODES)
    for j in range(len(times)):
        times[j], heights[j] = (begin + end + (end - begin) * _NODES[j]) / 2, 0.0

    # How much the other boundary matters, on a log scale from 0 to 1.
    interference = 1.0 - 2.0 * a * a * (1.0 - first - width) / (NEGLIGIBLE * end)
    if interference < 0 and a * width > 1e-4 * sd:
        for j in range(len(times)):
            heights[j] = _one_sided(times[j], a * first, a * width, v, sv) * per_range / a
    elif high > low:
        half, variance = a * width / 2, begin + (sv * begin) ** 2
        slope = (abs(a * first + half + v * begin) + 2.0 * half) / variance
        rule = _rule(half * max(slope, 2.0 * a * interference / begin) + 2.0 * width)
        for k in range(rule + 1):
            start = wiener.starting_at(first + width * _RULES[rule, 0, k], a, v, sv, 0.0)
            weight = _RULES[rule, 1, k] * (high - low)
            for j in range(len(times)):
                heights[j] += weight * wiener.pdf(times[j], start)


@inlined
def _one_sided(t: float, nearest: float, width: float, v: float, sv: float) -> float:
    """The density's integral over these distances, while the other boundary makes no difference."""
    sd = math.sqrt(t + (sv * t) ** 2)
    low = (nearest + v * t) * (1.0 / sd)
    area, density_low, density_high = normal_between(low, low + width * (1.0 / sd))
    return (density_low - density_high) * sd / t - v * area
