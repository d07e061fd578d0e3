"""Random numbers for kernels. A stream is one number, so starting one for every row costs nothing."""

import math

import numpy as np

from quanvo_circuits.engines.jit import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(128)])


@kernel
def next_bits(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """SplitMix64: 64 random bits, and the next state."""
    state += _GOLDEN
    bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31), state


@kernel
def stream(seed: int, row: int) -> np.uint64:
    """The state from which a row draws."""
    return next_bits(next_bits(np.uint64(seed))[0] + np.uint64(row) * _GOLDEN)[0]


@kernel
def uniform(state: np.uint64) -> tuple[float, np.uint64]:
    """A number strictly between 0 and 1, and the next state."""
    bits, state = next_bits(state)
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52, state


@kernel
def binomial(trials: int, chance: float, state: np.uint64) -> tuple[int, np.uint64]:
    """An exact binomial draw, and the next state."""
    rare = min(chance, 1 - chance)
    if trials == 0 or rare <= 0:
        count = 0
    elif trials * rare < 10:
        count, state = _by_inversion(trials, rare, state)
    else:
        count, state = _by_rejection(trials, rare, state)
    return (trials - count if chance > 0.5 else count), state


@kernel
def _by_inversion(trials: int, chance: float, state: np.uint64) -> tuple[int, np.uint64]:
    rest, state = uniform(state)
    odds, mass, count = chance / (1 - chance), math.exp(trials * math.log1p(-chance)), 0
    while rest > mass > 1e-18:
        rest -= mass
        count += 1
        mass *= odds * (trials + 1 - count) / count
    return min(count, trials), state


@kernel
def _by_rejection(trials: int, chance: float, state: np.uint64) -> tuple[int, np.uint64]:
    """Hörmann's transformed rejection with a squeeze (BTRS), for a mean of at least 10."""
    spread = math.sqrt(trials * chance * (1 - chance))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    while True:
        u, state = uniform(state)
        v, state = uniform(state)
        edge = 0.5 - abs(u - 0.5)
        count = math.floor((2 * a / edge + b) * (u - 0.5) + trials * chance + 0.5)
        if edge >= 0.07 and v * b <= 0.92 * b - 4.2:
            return count, state
        if 0 <= count <= trials:
            mode = math.floor((trials + 1) * chance)
            height = v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)
            ways = _log_factorial(mode) + _log_factorial(trials - mode)
            ways -= _log_factorial(count) + _log_factorial(trials - count)
            if math.log(height) <= ways + (count - mode) * math.log(chance / (1 - chance)):
                return count, state


@kernel
def _log_factorial(count: int) -> float:
    if count < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS[count]
    small = 1 / count  # Stirling's series is exact to rounding from here on
    series = small * (1 / 12 - small * small * (1 / 360 - small * small / 1260))
    return (count + 0.5) * math.log(count) - count + 0.5 * math.log(2 * math.pi) + series
