"""What a plan asks of a backend, and what it gets."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.gates.circuit import Circuit, Observable

_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True, eq=False)
class Experiment:
    """One circuit with its bindings.

    A binding's sampling noise may depend only on `seed` and on its row, counted from `first_row`.
    """

    circuit: Circuit
    angles: Array  # (patches, variants, slots); the variants of a patch are its filters and shifts
    seed: int
    first_patch: int = 0
    region: tuple[int, ...] | None = None  # physical qubits, on a device
    keep_samples: bool = False

    @property
    def bindings(self) -> Array:
        patches, variants, slots = self.angles.shape
        return self.angles.reshape(patches * variants, slots)

    @property
    def first_row(self) -> int:
        return self.first_patch * self.angles.shape[1]

    def parts(self, size: int) -> "Iterator[Experiment]":
        """Cut it into experiments of at most `size` bindings, which draw the same shots as the whole."""
        bindings = self.bindings
        for start in range(0, len(bindings), size):
            yield replace(
                self, angles=bindings[start : start + size, None], first_patch=self.first_row + start
            )


@dataclass(frozen=True, eq=False)
class Estimate:
    """An experiment's outcome, a row for each binding."""

    means: Array  # (bindings, observables)
    variances: Array | None = None  # of those means; None when they are exact
    samples: Array | None = None  # (bindings, shots) outcomes, if the experiment keeps them

    @staticmethod
    def joined(parts: "Collection[Estimate]", order: Array | None = None) -> "Estimate":
        """Stack the rows of several estimates, and put them in `order`."""
        fields = zip(*((part.means, part.variances, part.samples) for part in parts), strict=True)
        stacked = (np.concatenate(arrays) for arrays in fields if arrays[0] is not None)
        return Estimate(*(array if order is None else array.take(order, axis=0) for array in stacked))

    def bounded(self, circuit: Circuit, shots: int) -> "Estimate":
        """Give one shot, which shows no spread, the largest variance that each observable can have."""
        if shots > 1:
            return self
        spans = np.array([sum(abs(c) for mask, c in terms if mask) for terms in circuit.observables])
        return replace(self, variances=np.tile(spans**2.0, (len(self.means), 1)))

    def doubting_agreement(self, circuits: tuple[Circuit, ...], shots: int | None) -> "Estimate":
        """Raise the variances that are small only because nearly all shots happened to agree.

        An outcome with a chance of 3 / shots is missed one time in twenty, so two standard errors must
        reach that far. The estimate holds the observables of all `circuits` side by side.
        """
        if shots is None or self.variances is None:
            return self
        least = _one_bit_steps(circuits) ** 2 * min(9 / shots**2, 1 / shots)
        return Estimate(self.means, np.maximum(self.variances, least), self.samples)


@cached
def _one_bit_steps(circuits: tuple[Circuit, ...]) -> Array:
    """For each observable, half of the most that one flipped bit can change it by."""
    if circuits[0].distribution:  # it stands alone, and each of its outputs is 0 or 1 in a shot
        return np.array([0.5])
    steps = [
        max(sum(abs(c) for mask, c in terms if mask >> wire & 1) for wire in range(max(1, circuit.wires)))
        for circuit in circuits
        for terms in circuit.observables
    ]
    return np.array(steps, dtype=np.float64)


def eigenvalues(observables: tuple[Observable, ...], outcomes: Array) -> Array:
    """Compute each observable's value at each outcome, on a new last axis."""
    values = np.zeros((*outcomes.shape, len(observables)))
    for column, observable in enumerate(observables):
        for mask, coefficient in observable:
            odd = np.bitwise_count(outcomes & mask) & 1
            values[..., column] += np.where(odd, -coefficient, coefficient)
    return values


def estimate_from_samples(experiment: Experiment, samples: Array) -> Estimate:
    """Estimate means and their variances from outcomes of shape (bindings, shots)."""
    from scipy.sparse import csr_array

    bindings, shots = samples.shape
    if distribution := experiment.circuit.distribution:
        return Estimate(*distribution.estimate(distribution.counts(samples), shots))
    if 2**experiment.circuit.wires <= min(samples.size, 256):  # sorting would take longer than all the rest
        outcomes, columns = np.arange(2**experiment.circuit.wires), samples
    else:
        outcomes, columns = np.unique(samples, return_inverse=True)
    if bindings > 1 and len(outcomes) * experiment.circuit.outputs > _VALUES_AT_ONCE:
        return Estimate.joined(
            [estimate_from_samples(experiment, half) for half in np.array_split(samples, 2)]
        )
    frequencies = csr_array(
        (np.full(samples.size, 1 / shots), columns.ravel(), np.arange(bindings + 1) * shots),
        shape=(bindings, len(outcomes)),
    )
    values = eigenvalues(experiment.circuit.observables, outcomes)
    means = frequencies @ values
    variances = np.maximum(frequencies @ values**2 - means**2, 0) / max(shots - 1, 1)
    return Estimate(means, variances, samples if experiment.keep_samples else None).bounded(
        experiment.circuit, shots
    )
