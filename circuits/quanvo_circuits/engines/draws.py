"""Multinomial draws for kernels. A stream's state is one number, so starting one for each row is free."""

import math

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.kernels.compiler import inner, kernel

_CHUNK = 256  # shots drawn in one vectorised pass
SHOTS_PER_BINOMIAL = 48  # single shots that cost as much as one binomial draw

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(2**13)])


@kernel
def workspace(outcomes: int) -> Array:
    return np.empty((4, max(2 * outcomes, _CHUNK)), np.int64)


@inner
def _next_bits(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """SplitMix64: 64 random bits, and the next state."""
    state += _GOLDEN
    bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31), state


@inner
def stream(seed: int, row: int) -> np.uint64:
    """The state from which a row draws."""
    return _next_bits(_next_bits(np.uint64(seed))[0] + np.uint64(row) * _GOLDEN)[0]


@inner
def _uniform(state: np.uint64) -> tuple[float, np.uint64]:
    """A number strictly between 0 and 1, and the next state."""
    bits, state = _next_bits(state)
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52, state


@inner
def draw_counts(chances: Array, shots: int, state: np.uint64, counts: Array, work: Array) -> None:
    """How often each of 2**n outcomes occurs. The chances need not sum to 1, and are overwritten."""
    outcomes = len(chances)
    if shots > SHOTS_PER_BINOMIAL * (outcomes - 1):
        _split_counts(chances, shots, state, counts)
        return
    limits, aliases, randoms, tally = work[0], work[1], work[2], work[3]
    shift = _alias_table(chances, limits, aliases, randoms)
    tally[: 2 * outcomes] = 0
    for done in range(0, shots, _CHUNK):
        size = min(_CHUNK, shots - done)
        state = _fill(randoms, size, state)
        for shot in range(size):
            column = np.uint64(randoms[shot] >> shift)
            tally[column + column + np.uint64(randoms[shot] < limits[column])] += 1
    for column in range(outcomes):
        counts[column] = tally[2 * column + 1]
    for column in range(outcomes):
        counts[np.uint64(aliases[column])] += tally[2 * column]


@inner
def draw_outcomes(chances: Array, state: np.uint64, drawn: Array, counts: Array, work: Array) -> None:
    """`draw_counts` that also keeps each shot."""
    limits, aliases = work[0], work[1]
    shift = _alias_table(chances, limits, aliases, work[2])
    _fill(drawn, len(drawn), state)
    counts[:] = 0
    for shot in range(len(drawn)):
        column = drawn[shot] >> shift
        drawn[shot] = column if drawn[shot] < limits[column] else aliases[column]
        counts[drawn[shot]] += 1


@inner
def _fill(randoms: Array, size: int, state: np.uint64) -> np.uint64:
    """Numbers below 2**62."""
    for place in range(size):
        bits, state = _next_bits(state)
        randoms[place] = bits >> np.uint64(2)
    return state


@inner
def _alias_table(chances: Array, limits: Array, aliases: Array, queue: Array) -> int:
    """Walker's table over the numbers below 2**62, and the shift that gives a number's column.

    A number below its column's limit stands for that column, and any other for its alias.
    """
    outcomes, total, shift = len(chances), 0.0, 63 - math.frexp(len(chances))[1]
    for outcome in range(outcomes):
        total += max(chances[outcome], 0.0)
    # Rounding up leaves a surplus, so a column with no share of its own always finds an alias.
    full, scale = 1 << shift, 2.0**62 / total * (1 + 2.0**-50 * outcomes)
    short, tall = 0, outcomes - 1
    for outcome in range(outcomes):
        limits[outcome] = share = math.ceil(max(chances[outcome], 0.0) * scale)
        queue[np.uint64(short)] = queue[np.uint64(tall)] = aliases[outcome] = outcome
        short += share < full
        tall -= share >= full
    # The short columns come first, and a donor that turns short is next in line after them.
    donor, place = short, 0
    while place < donor:
        column, alias = np.uint64(queue[np.uint64(place)]), np.uint64(queue[np.uint64(donor)])
        aliases[column] = alias
        limits[alias] = left = limits[alias] + limits[column] - full
        donor += (left < full) & (donor < outcomes - 1)
        place += 1
    for outcome in range(outcomes):
        limits[outcome] += outcome << shift
    return shift


@inner
def _split_counts(chances: Array, shots: int, state: np.uint64, counts: Array) -> None:
    """Halve the outcomes again and again. The draws of one level do not wait for each other."""
    outcomes, half = len(chances), 1
    for outcome in range(outcomes):
        chances[outcome] = max(chances[outcome], 0.0)
    while half < outcomes:  # the upper half's first place takes its share, and the lower half's the sum
        for low in range(0, outcomes, 2 * half):
            chances[low] = both = chances[low] + chances[low + half]
            chances[low + half] = chances[low + half] / both if both else 0.0
        half *= 2
    counts[0] = shots
    while half > 1:
        half //= 2
        for low in range(0, outcomes, 2 * half):
            counts[low + half], state = _binomial(counts[low], chances[low + half], state)
            counts[low] -= counts[low + half]


@inner
def _binomial(trials: int, chance: float, state: np.uint64) -> tuple[int, np.uint64]:
    """An exact binomial draw, and the next state."""
    rare = min(chance, 1 - chance)
    if trials == 0 or rare <= 0:
        count = 0
    elif trials * rare < 10:
        count, state = _by_inversion(trials, rare, state)
    else:
        count, state = _by_rejection(trials, rare, state)
    return (trials - count if chance > 0.5 else count), state


@inner
def _by_inversion(trials: int, chance: float, state: np.uint64) -> tuple[int, np.uint64]:
    rest, state = _uniform(state)
    odds, mass, count = chance / (1 - chance), math.exp(trials * math.log1p(-chance)), 0
    while rest > mass > 1e-18:
        rest -= mass
        count += 1
        mass *= odds * (trials + 1 - count) / count
    return min(count, trials), state


@inner
def _by_rejection(trials: int, chance: float, state: np.uint64) -> tuple[int, np.uint64]:
    """Hörmann's transformed rejection with a squeeze (BTRS), for a mean of at least 10."""
    spread = math.sqrt(trials * chance * (1 - chance))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    while True:
        u, state = _uniform(state)
        v, state = _uniform(state)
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


@inner
def _log_factorial(count: int) -> float:
    if count < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS[count]
    return (
        (count + 0.5) * math.log(count) - count + 0.5 * math.log(2 * math.pi) + 1 / (12 * count)
    )  # Stirling
