"""Shots drawn from the joint distribution. A row's shots depend only on the seed and its number."""

from typing import NamedTuple

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import Readout
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.sampling.aliases import CHUNK, draw_counts, draw_outcomes
from quanvo_circuits.simulators.fast.sampling.binomials import split_counts
from quanvo_circuits.simulators.fast.sampling.streams import stream
from quanvo_circuits.simulators.fast.simd.bits import lower_of_pair, parity
from quanvo_circuits.simulators.fast.simd.threads import launch
from quanvo_circuits.simulators.fast.terms import flat_terms

_SHOTS_PER_BINOMIAL = 24  # single shots that cost as much as one binomial draw
_OUTCOMES_AT_ONCE = 2048  # of several rows, so that the binomial draws fill whole vectors


class _Sampling(NamedTuple):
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
    means, variances = np.empty((2, rows, len(experiment.circuit.observables)))
    samples = np.empty((rows, shots if keep else 0), np.int64)
    flips, masks, weights, starts = _tables(experiment.circuit, readouts)
    seed, first_row = experiment.seed, experiment.first_row
    job = _Sampling(flips, shots, seed, first_row, masks, weights, starts, means, variances, samples)
    probabilities = np.ascontiguousarray(probabilities, np.float64)
    launch(_measure, rows, rows * sampling_seconds(outcomes, shots), probabilities, job)
    if distribution := experiment.circuit.distribution:
        return Estimate(*distribution.estimate(probabilities, shots))
    return Estimate(means, variances, samples if keep else None).bounded(experiment.circuit, shots)


def sampling_seconds(outcomes: int, shots: int) -> float:
    """Estimate the time for one row on one core."""
    return 1e-9 * (min(shots, _SHOTS_PER_BINOMIAL * outcomes) + 10 * outcomes)


@cached
def _tables(circuit: Circuit, readouts: tuple[Readout, ...]) -> tuple[Array, Array, Array, Array]:
    """List each wire's chances to flip, the terms' masks and weights, and where each observable's start."""
    flips = np.array([readout.flips for readout in readouts], np.float64).reshape(-1, 2)
    masks, columns, weights = flat_terms(circuit.observables)
    return flips, masks, weights, np.searchsorted(columns, np.arange(len(circuit.observables) + 1))


@kernel
def _measure(start: int, stop: int, probabilities: Array, job: _Sampling) -> None:
    outcomes = probabilities.shape[1]
    rows = max(1, _OUTCOMES_AT_ONCE // outcomes)
    seeds, counts = np.empty(rows, np.uint64), np.empty((rows, outcomes), np.int64)
    work = np.empty((5, max(2 * counts.size, CHUNK)), np.int64)
    for first in range(start, stop, rows):
        size = min(rows, stop - first)
        _draw(first, probabilities[first : first + size], job, seeds[:size], counts[:size], work)
        if job.means.shape[1]:
            _estimate(first, counts[:size], job, work[0], work[1].view(np.float64))
        else:  # a distribution's counts take the place of its chances
            for row in range(size):
                for outcome in range(outcomes):
                    probabilities[first + row, outcome] = counts[row, outcome]


@inner
def _draw(first: int, chances: Array, job: _Sampling, seeds: Array, counts: Array, work: Array) -> None:
    split = not job.samples.shape[1] and job.shots > _SHOTS_PER_BINOMIAL * (chances.shape[1] - 1)
    for row in range(len(chances)):
        seeds[row] = stream(job.seed, job.first_row + first + row)
        _read_out(chances[row], job.flips)
        if job.samples.shape[1]:
            draw_outcomes(chances[row], seeds[row], job.samples[first + row], counts[row], work)
        elif not split:
            draw_counts(chances[row], job.shots, seeds[row], counts[row], work)
    if split:
        split_counts(chances.reshape(-1), job.shots, seeds, counts.reshape(-1), work)


@inner
def _estimate(first: int, counts: Array, job: _Sampling, outcomes: Array, scratch: Array) -> None:
    for row in range(len(counts)):
        values = scratch[: _drop_zeros(counts[row], outcomes)]
        for observable in range(len(job.starts) - 1):
            values[:] = 0.0
            for term in range(job.starts[observable], job.starts[observable + 1]):
                mask, weight = job.masks[term], job.weights[term]
                for place in range(len(values)):
                    values[place] += -weight if parity(outcomes[place] & mask) else weight
            cell = first + row, observable
            job.means[cell], job.variances[cell] = _moments(values, counts[row], job.shots)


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
def _drop_zeros(counts: Array, outcomes: Array) -> np.int64:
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
