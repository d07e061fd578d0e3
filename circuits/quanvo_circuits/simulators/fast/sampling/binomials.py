"""Exact multinomial counts by halving the outcomes, in a time that does not grow with the shots."""

import math

import numba
import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner
from quanvo_circuits.simulators.fast.sampling.streams import stream, uniform

_LEAST_MEAN = 10  # for the rejection method
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(128)])
_ATANH = tuple(2 / (2 * power + 1) for power in range(9, -1, -1))
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))

_inlined = numba.njit(forceinline=True, error_model="numpy")  # a call would stop a loop's vectorisation


@inner
def split_counts(chances: Array, shots: int, seeds: Array, counts: Array, work: Array) -> None:
    """Fill `counts` for a row of 2**n outcomes per seed, with the rows end to end. Overwrites the chances."""
    size, outcomes, half = len(chances), len(chances) // len(seeds), 1
    for low in range(size):
        chances[low] = max(chances[low], 0.0)
    while half < outcomes:  # the upper half's first place takes its share, and the lower half's the sum
        for low in range(0, size, 2 * half):
            chances[low] = both = chances[low] + chances[low + half]
            chances[low + half] = chances[low + half] / both if both else 0.0
        half *= 2
    counts[::outcomes] = shots
    places, states, trials, drawn = work[0], work[1].view(np.uint64), work[2], work[3]
    rares = work[4].view(np.float64)
    while half > 1:
        half //= 2
        waiting = 0
        for row in range(len(seeds)):
            for outcome in range(half, outcomes, 2 * half):
                place = np.uint64(row * outcomes + outcome)
                total, rare = counts[place - np.uint64(half)], min(chances[place], 1 - chances[place])
                state = stream(seeds[row], outcome)
                if total * rare < _LEAST_MEAN:
                    counts[place] = _by_inversion(total, rare, state)
                else:
                    places[waiting], states[waiting], trials[waiting], rares[waiting] = (
                        place,
                        state,
                        total,
                        rare,
                    )
                    waiting += 1
        while waiting:
            _attempt(waiting, trials, rares, states, drawn)
            tried, again = waiting, np.uint64(0)
            for at in range(tried):
                counts[np.uint64(places[at])] = drawn[at]
                places[again], states[again], trials[again] = places[at], states[at], trials[at]
                rares[again] = rares[at]
                again += np.uint64(drawn[at] < 0)
            waiting = int(np.int64(again))
        for low in range(0, size, 2 * half):
            total, count = counts[low], counts[low + half]
            counts[low + half] = count = total - count if chances[low + half] > 0.5 else count
            counts[low] = total - count


@inner
def _by_inversion(trials: int, chance: float, state: np.uint64) -> int:
    if trials == 0 or chance == 0:
        return 0
    rest, odds = uniform(state)[0], chance / (1 - chance)
    mass, count = math.exp(trials * math.log1p(-chance)), 0
    while rest > mass > 1e-18:
        rest -= mass
        count += 1
        mass *= odds * (trials + 1 - count) / count
    return min(count, trials)


@inner
def _attempt(size: int, trials: Array, chances: Array, states: Array, drawn: Array) -> None:
    """One round of Hörmann's transformed rejection (BTRS), with −1 for a rejected draw.

    The loop has no branch, so it is vectorised, and that beats skipping the test with a squeeze.
    """
    for at in range(size):
        total, chance = float(trials[at]), chances[at]
        u, state = uniform(states[at])
        v, states[at] = uniform(state)
        spread = math.sqrt(total * chance * (1 - chance))
        b = 1.15 + 2.53 * spread
        a = -0.0873 + 0.0248 * b + 0.01 * chance
        pole = 1 / (0.5 - abs(u - 0.5))
        proposal = np.floor((2 * a * pole + b) * (u - 0.5) + total * chance + 0.5)
        count, mode = min(max(proposal, 0.0), total), np.floor((total + 1) * chance)
        height = v * (2.83 * b + 5.1) * spread / (b * (a * pole * pole + b))
        ways = _log_factorial(mode) + _log_factorial(total - mode)
        ways -= _log_factorial(count) + _log_factorial(total - count)
        accepted = _log(height) <= ways + (count - mode) * _log(chance / (1 - chance))
        drawn[at] = np.int64(count) if accepted & (count == proposal) else -1


@_inlined
def _log_factorial(count: float) -> float:
    small = 1 / count
    stirling = (count + 0.5) * _log(count) - count + small * (1 / 12 - small * small * (1 / 360))
    listed = _LOG_FACTORIALS[np.uint64(min(int(count), len(_LOG_FACTORIALS) - 1))]
    return listed if count < len(_LOG_FACTORIALS) else stirling + 0.5 * math.log(2 * math.pi)


@_inlined
def _log(value: float) -> float:
    """Compute the logarithm of a positive value. The C library's cannot be inlined."""
    bits = np.float64(value).view(np.int64)
    exponent = bits - _ROOT_HALF >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _ATANH:
        series = series * (ratio * ratio) + coefficient
    return ratio * series + exponent * math.log(2)
