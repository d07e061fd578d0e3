"""Shots drawn one by one from an alias table. The chances need not sum to 1."""

import math

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner
from quanvo_circuits.simulators.fast.sampling.streams import next_bits

CHUNK = 256  # random numbers made in one vectorised pass


@inner
def draw_counts(chances: Array, shots: int, state: np.uint64, counts: Array, work: Array) -> None:
    """Draw how often each of 2**n outcomes occurs."""
    outcomes = len(chances)
    limits, aliases, randoms, tally = work[0], work[1], work[2], work[3]
    shift = _alias_table(chances, limits, aliases, randoms)
    tally[: 2 * outcomes] = 0
    for done in range(0, shots, CHUNK):
        size = min(CHUNK, shots - done)
        state = _fill(randoms, size, state)
        for shot in range(size):
            column = np.uint64(randoms[shot] >> shift)
            tally[column + column + np.uint64(randoms[shot] < limits[column])] += 1
    for outcome in range(outcomes):
        counts[outcome] = tally[2 * outcome + 1]
    for outcome in range(outcomes):
        counts[np.uint64(aliases[outcome])] += tally[2 * outcome]


@inner
def draw_outcomes(chances: Array, state: np.uint64, drawn: Array, counts: Array, work: Array) -> None:
    """Draw the counts as `draw_counts` does, and keep each shot too."""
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
    """Fill `randoms` with `size` random numbers below 2**62, and return the generator's next state."""
    for place in range(size):
        bits, state = next_bits(state)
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
