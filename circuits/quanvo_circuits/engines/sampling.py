"""Shots drawn from the whole distribution of outcomes. A row's depend only on the seed and its number."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.circuit import Circuit
from quanvo_circuits.engines.draws import SHOTS_PER_BINOMIAL, draw_counts, draw_outcomes, stream, workspace
from quanvo_circuits.engines.terms import flat_terms
from quanvo_circuits.experiment import Estimate, Experiment
from quanvo_circuits.kernels.bits import lower_of_pair, parity
from quanvo_circuits.kernels.compiler import inner, kernel
from quanvo_circuits.kernels.threads import launch
from quanvo_circuits.readout import Readout


class _Job(NamedTuple):
    flips: Array
    shots: int
    seed: int
    first_row: int
    masks: Array
    weights: Array
    starts: Array
    means: Array
    variances: Array
    samples: Array


def sample(
    experiment: Experiment, probabilities: Array, readouts: tuple[Readout, ...], shots: int
) -> Estimate:
    """Measure each row of `probabilities` (bindings, 2**wires), which is overwritten, `shots` times."""
    (rows, outcomes), keep = probabilities.shape, experiment.keep_samples
    flips = np.array([readout.flips for readout in readouts], np.float64).reshape(-1, 2)
    means, variances = np.empty((2, rows, len(experiment.circuit.observables)))
    samples = np.empty((rows, shots if keep else 0), np.int64)
    products = _products(experiment.circuit)
    job = _Job(flips, shots, experiment.seed, experiment.first_row, *products, means, variances, samples)
    launch(_measure, rows, rows * sampling_seconds(outcomes, shots), probabilities, job)
    return Estimate(means, variances, samples if keep else None)


def sampling_seconds(outcomes: int, shots: int) -> float:
    """A rough time for one row on one core."""
    return 1e-9 * (min(shots, SHOTS_PER_BINOMIAL * outcomes) + 10 * outcomes)


@lru_cache(maxsize=256)
def _products(circuit: Circuit) -> tuple[Array, Array, Array]:
    """The observables' masks and coefficients, and where each observable's start."""
    masks, columns, weights = flat_terms(circuit.observables)
    return masks, weights, np.searchsorted(columns, np.arange(len(circuit.observables) + 1))


@kernel
def _measure(start: int, stop: int, probabilities: Array, job: _Job) -> None:
    outcomes = probabilities.shape[1]
    _measure_rows(start, stop, probabilities, job, np.empty(outcomes, np.int64), workspace(outcomes))


@inner
def _measure_rows(start: int, stop: int, probabilities: Array, job: _Job, counts: Array, work: Array) -> None:
    for row in range(start, stop):
        chances, state = probabilities[row], stream(job.seed, job.first_row + row)
        _read_out(chances, job.flips)
        if job.samples.shape[1]:
            draw_outcomes(chances, state, job.samples[row], counts, work)
        else:
            draw_counts(chances, job.shots, state, counts, work)
        outcomes = work[0]
        seen = _drop_zeros(counts, outcomes)
        values = chances[:seen]
        for observable in range(len(job.starts) - 1):
            values[:] = 0.0
            for term in range(job.starts[observable], job.starts[observable + 1]):
                mask, weight = job.masks[term], job.weights[term]
                for place in range(seen):
                    values[place] += -weight if parity(outcomes[place] & mask) else weight
            job.means[row, observable], job.variances[row, observable] = _moments(values, counts, job.shots)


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
