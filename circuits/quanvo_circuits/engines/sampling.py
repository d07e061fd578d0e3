"""Shots drawn from the whole distribution of outcomes. A row's depend only on the seed and its number."""

from functools import lru_cache

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.circuit import Circuit
from quanvo_circuits.engines.draws import (
    CHUNK,
    SHOTS_PER_BINOMIAL,
    alias_table,
    draw_counts,
    draw_outcomes,
    stream,
)
from quanvo_circuits.engines.terms import flat_terms
from quanvo_circuits.experiment import Estimate, Experiment
from quanvo_circuits.kernels.bits import lower_of_pair, parity
from quanvo_circuits.kernels.compiler import inner, kernel
from quanvo_circuits.kernels.threads import launch
from quanvo_circuits.readout import Readout


def sample(
    experiment: Experiment, probabilities: Array, readouts: tuple[Readout, ...], shots: int
) -> Estimate:
    """Measure each row of `probabilities` (bindings, 2**wires), which is overwritten, `shots` times."""
    (rows, outcomes), keep = probabilities.shape, experiment.keep_samples
    flips = np.array([readout.flips for readout in readouts], np.float64).reshape(-1, 2)
    moments = np.empty((2, rows, len(experiment.circuit.observables)))
    samples = np.empty((rows, shots if keep else 0), np.int64)
    seconds = rows * sampling_seconds(outcomes, shots)
    run = shots, experiment.seed, experiment.first_row
    launch(
        _measure, rows, seconds, probabilities, flips, *run, *_products(experiment.circuit), moments, samples
    )
    return Estimate(moments[0], moments[1], samples if keep else None)


def sampling_seconds(outcomes: int, shots: int) -> float:
    """A rough time for one row on one core."""
    return 1e-9 * (min(shots, SHOTS_PER_BINOMIAL * outcomes) + 10 * outcomes)


@lru_cache(maxsize=256)
def _products(circuit: Circuit) -> tuple[Array, Array, Array]:
    """The observables' masks and coefficients, and where each observable's start."""
    masks, columns, weights = flat_terms(circuit.observables)
    return masks, weights, np.searchsorted(columns, np.arange(len(circuit.observables) + 1))


@kernel
def _measure(
    start: int,
    stop: int,
    probabilities: Array,
    flips: Array,
    shots: int,
    seed: int,
    first_row: int,
    masks: Array,
    weights: Array,
    starts: Array,
    moments: Array,
    samples: Array,
) -> None:
    outcomes = probabilities.shape[1]
    counts, table = np.empty(outcomes, np.int64), np.empty(outcomes, np.int64)
    scratch, values = np.empty(max(outcomes, CHUNK), np.int64), np.empty(outcomes)
    for row in range(start, stop):
        chances, state = probabilities[row], stream(seed, first_row + row)
        _read_out(chances, flips)
        if samples.shape[1]:
            alias_table(chances, table, scratch)
            draw_outcomes(table, state, samples[row])
            counts[:] = 0
            for outcome in samples[row]:
                counts[outcome] += 1
        else:
            draw_counts(chances, shots, state, counts, table, scratch)
        seen = _drop_zeros(counts, scratch)
        for observable in range(len(starts) - 1):
            values[:seen] = 0.0
            for term in range(starts[observable], starts[observable + 1]):
                mask, weight = masks[term], weights[term]
                for place in range(seen):
                    values[place] += -weight if parity(scratch[place] & mask) else weight
            moments[0, row, observable], moments[1, row, observable] = _moments(values[:seen], counts, shots)


@inner
def _read_out(chances: Array, flips: Array) -> None:
    """Apply each wire's chances of reading 0 as 1 and 1 as 0."""
    for wire in range(len(flips)):
        up, down, bit = flips[wire, 0], flips[wire, 1], 1 << wire
        if up or down:
            for pair in range(len(chances) >> 1):
                zero = np.uint64(lower_of_pair(pair, bit))
                one = zero + np.uint64(bit)
                moved = up * chances[zero] - down * chances[one]
                chances[zero] -= moved
                chances[one] += moved


@inner
def _drop_zeros(counts: Array, outcomes: Array) -> int:
    """Move the counts that are not 0 to the front, note their outcomes, and say how many they are."""
    seen = np.uint64(0)
    for outcome in range(len(counts)):
        count = counts[outcome]
        counts[seen], outcomes[seen] = count, outcome
        seen += np.uint64(count != 0)
    return np.int64(seen)


@inner
def _moments(values: Array, counts: Array, shots: int) -> tuple[float, float]:
    """The mean, and its variance. Counting from one of the values keeps a large offset from cancelling."""
    total = squares = 0.0
    for place in range(len(values)):
        distance = values[place] - values[0]
        total += counts[place] * distance
        squares += counts[place] * distance * distance
    return values[0] + total / shots, max(squares - total * total / shots, 0.0) / (shots * max(shots - 1, 1))
