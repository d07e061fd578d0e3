"""Multinomial draws for kernels. A stream's state is one number, so starting one for each row is free."""

import math

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.kernels.compiler import inner

CHUNK = 256  # shots drawn in one vectorised pass
SHOTS_PER_BINOMIAL = 32  # single shots that cost as much as one binomial draw

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(128)])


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
def draw_counts(
    chances: Array, shots: int, state: np.uint64, counts: Array, table: Array, scratch: Array
) -> None:
    """How often each outcome occurs. The chances need not sum to 1, and are overwritten."""
    outcomes = len(chances)
    if shots > SHOTS_PER_BINOMIAL * (outcomes - 1):
        rest = 0.0
        for outcome in range(outcomes - 1, -1, -1):
            own = max(chances[outcome], 0.0)
            rest += own
            chances[outcome] = own / rest if own else 0.0
        for outcome in range(outcomes):
            counts[outcome], state = _binomial(shots, chances[outcome], state)
            shots -= counts[outcome]
        return
    alias_table(chances, table, scratch)
    counts[:] = 0
    for done in range(0, shots, CHUNK):
        drawn = scratch[: min(CHUNK, shots - done)]
        state = draw_outcomes(table, state, drawn)
        for shot in range(len(drawn)):
            counts[np.uint64(drawn[shot])] += 1


@inner
def alias_table(chances: Array, table: Array, queue: Array) -> None:
    """Walker's table for 2**n outcomes, in whole numbers: a column holds its alias above its own share."""
    outcomes, bits, total = len(table), _share_bits(len(table)), 0.0
    for outcome in range(outcomes):
        total += max(chances[outcome], 0.0)
    # Rounding up leaves a surplus, so a column with no share of its own always finds an alias.
    full = 1 << bits
    scale = outcomes * full / total * (1 + 2.0**-50 * outcomes)
    short, tall = 0, outcomes - 1
    for outcome in range(outcomes):
        table[outcome] = share = math.ceil(max(chances[outcome], 0.0) * scale)
        queue[np.uint64(short)] = queue[np.uint64(tall)] = outcome
        short += share < full
        tall -= share >= full
    # The short columns come first, and a donor that turns short is next in line after them.
    donor = short
    for place in range(outcomes):
        column = np.uint64(queue[place])
        if place < donor:
            alias = queue[np.uint64(donor)]
            table[np.uint64(alias)] = left = table[np.uint64(alias)] + table[column] - full
            table[column] |= alias << bits
            donor += (left < full) & (donor < outcomes - 1)
        else:
            table[column] = queue[place] << bits


@inner
def draw_outcomes(table: Array, state: np.uint64, drawn: Array) -> np.uint64:
    """Fill `drawn` from an alias table, and give the next state."""
    bits = _share_bits(len(table))
    low = (1 << bits) - 1
    for shot in range(len(drawn)):
        random, state = _next_bits(state)
        column = np.int64(random) >> bits & len(table) - 1
        entry = table[np.uint64(column)]
        drawn[shot] = column if np.int64(random) & low < entry & low else entry >> bits
    return state


@inner
def _share_bits(outcomes: int) -> int:
    return 63 - math.frexp(outcomes)[1]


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
    small = 1 / count  # Stirling's series is exact to rounding from here on
    series = small * (1 / 12 - small * small * (1 / 360 - small * small / 1260))
    return (count + 0.5) * math.log(count) - count + 0.5 * math.log(2 * math.pi) + series
