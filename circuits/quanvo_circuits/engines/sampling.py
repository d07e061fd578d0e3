"""Shots drawn from the whole distribution of outcomes. A row's draws depend only on the seed and its number."""

import math
from functools import lru_cache

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.circuit import Circuit
from quanvo_circuits.engines.draws import binomial, next_bits, stream
from quanvo_circuits.engines.jit import kernel, launch
from quanvo_circuits.experiment import Estimate, Experiment, eigenvalues, estimate_from_samples
from quanvo_circuits.readout import Readout

_CHUNK = 256  # shots drawn in one vectorised pass
_SHOTS_PER_BINOMIAL = 32  # single shots that cost as much as one binomial draw
_LARGEST_TABLE = 2**22


def sample(
    experiment: Experiment, probabilities: Array, readouts: tuple[Readout, ...], shots: int
) -> Estimate:
    """Measure each row of `probabilities` (bindings, 2**wires), which is overwritten, `shots` times."""
    circuit, (rows, outcomes) = experiment.circuit, probabilities.shape
    flips = np.array([readout.flips for readout in readouts]).reshape(-1, 2)
    arguments = probabilities, flips, shots, experiment.seed, experiment.first_row
    if experiment.keep_samples or outcomes * len(circuit.observables) > _LARGEST_TABLE:
        samples = np.empty((rows, shots), dtype=np.int64)
        launch(_sample_rows, rows, 1e-9 * rows * (shots + 10 * outcomes), samples, *arguments)
        return estimate_from_samples(experiment, samples)
    values = _eigenvalues(circuit)
    moments = np.empty((2, rows, len(values)))
    seconds = 1e-9 * rows * (min(shots, _SHOTS_PER_BINOMIAL * outcomes) + 10 * outcomes)
    launch(_estimate_rows, rows, seconds, moments, values, *arguments)
    return Estimate(moments[0], moments[1])


@lru_cache(maxsize=16)
def _eigenvalues(circuit: Circuit) -> Array:
    return eigenvalues(circuit.observables, np.arange(2**circuit.wires)).T.copy()


@kernel
def workspace(outcomes: int) -> Array:
    """Scratch memory for `draw_counts`."""
    return np.empty((3, max(outcomes, _CHUNK)), dtype=np.int64)


@kernel
def read_out(probabilities: Array, flips: Array) -> None:
    """Apply each wire's chances of reading 0 as 1 and 1 as 0, in place."""
    for wire in range(len(flips)):
        up, down, bit = flips[wire, 0], flips[wire, 1], 1 << wire
        if up or down:
            for pair in range(len(probabilities) // 2):
                zero = np.uint64(pair + (pair & -bit))
                one = zero + np.uint64(bit)
                moved = up * probabilities[zero] - down * probabilities[one]
                probabilities[zero] -= moved
                probabilities[one] += moved


@kernel
def draw_counts(probabilities: Array, shots: int, seed: int, row: int, counts: Array, work: Array) -> None:
    """One multinomial draw into the floats `counts`. The probabilities need not sum to 1."""
    outcomes, state = len(probabilities), stream(seed, row)
    if shots > _SHOTS_PER_BINOMIAL * (outcomes - 1):
        rest = 0.0
        for outcome in range(outcomes - 1, -1, -1):
            share = max(probabilities[outcome], 0.0)
            rest += share
            counts[outcome] = share / rest if share else 0.0
        for outcome in range(outcomes):
            count, state = binomial(shots, counts[outcome], state)
            counts[outcome] = count
            shots -= count
        return
    _build_aliases(probabilities, work)
    tally, drawn = counts.view(np.int64), work[2]
    tally[:] = 0
    for done in range(0, shots, _CHUNK):
        size = min(_CHUNK, shots - done)
        state = _draw_outcomes(work, outcomes, state, drawn[:size])
        for shot in range(size):
            tally[np.uint64(drawn[shot])] += 1
    for outcome in range(outcomes):
        counts[outcome] = tally[outcome]


@kernel
def _build_aliases(probabilities: Array, work: Array) -> None:
    """Walker's table, in whole numbers: `work[0, i]` holds column i's alias above its own share."""
    outcomes, table, queue = len(probabilities), work[0], work[1]
    bits = _share_bits(outcomes)
    full, total = 1 << bits, 0.0
    for outcome in range(outcomes):
        total += max(probabilities[outcome], 0.0)
    # Rounding up leaves a surplus, so a column with no share of its own always finds an alias.
    scale = outcomes * full / total * (1 + 2.0**-50 * outcomes)
    short, tall = 0, outcomes - 1
    for outcome in range(outcomes):
        table[outcome] = share = math.ceil(max(probabilities[outcome], 0.0) * scale)
        queue[short] = queue[tall] = outcome
        short += share < full
        tall -= share >= full
    # The short columns come first, and a donor that turns short is next in line after them.
    donor = short
    for place in range(outcomes):
        column = queue[place]
        if place < donor:
            alias = queue[donor]
            table[alias] -= full - table[column]
            table[column] |= alias << bits
            donor += (table[alias] < full) & (donor < outcomes - 1)
        else:
            table[column] = column << bits


@kernel
def _share_bits(outcomes: int) -> int:
    return 63 - math.frexp(outcomes)[1]


@kernel
def _draw_outcomes(work: Array, outcomes: int, state: np.uint64, drawn: Array) -> np.uint64:
    table, bits = work[0], _share_bits(outcomes)
    low = (1 << bits) - 1
    for shot in range(len(drawn)):
        random, state = next_bits(state)
        column = np.int64(random >> np.uint64(bits)) & outcomes - 1
        entry = table[np.uint64(column)]
        drawn[shot] = column if np.int64(random) & low < entry & low else entry >> bits
    return state


@kernel
def _sample_rows(
    start: int,
    stop: int,
    samples: Array,
    probabilities: Array,
    flips: Array,
    _: int,
    seed: int,
    first_row: int,
) -> None:
    outcomes = probabilities.shape[1]
    work = workspace(outcomes)
    for row in range(start, stop):
        read_out(probabilities[row], flips)
        _build_aliases(probabilities[row], work)
        _draw_outcomes(work, outcomes, stream(seed, first_row + row), samples[row])


@kernel
def _estimate_rows(
    start: int,
    stop: int,
    moments: Array,
    values: Array,
    probabilities: Array,
    flips: Array,
    shots: int,
    seed: int,
    first_row: int,
) -> None:
    outcomes = probabilities.shape[1]
    counts, work = np.empty(outcomes), workspace(outcomes)
    for row in range(start, stop):
        read_out(probabilities[row], flips)
        draw_counts(probabilities[row], shots, seed, first_row + row, counts, work)
        for observable in range(len(values)):
            total = squares = 0.0
            for outcome in range(outcomes):
                term = counts[outcome] * values[observable, outcome]
                total += term
                squares += term * values[observable, outcome]
            moments[0, row, observable] = mean = total / shots
            moments[1, row, observable] = max(squares / shots - mean * mean, 0.0) / max(shots - 1, 1)
