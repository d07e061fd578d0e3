"""Shots against NumPy's `multinomial` on the same probabilities, on one thread.

Quanvo's time includes each wire's mean and variance. NumPy's is for the counts alone.
"""

import numpy as np

from benchmarks.timing import duration, figure, print_table, side_by_side
from quanvo_circuits.gates.circuit import Circuit, z_on_each
from quanvo_circuits.gates.experiment import Experiment
from quanvo_circuits.gates.readout import PERFECT
from quanvo_circuits.simulators.fast.sampling.shots import sample
from quanvo_circuits.simulators.fast.simd.threads import follow


def compare(qubits, shots):
    rng, rows = np.random.default_rng(0), 2**18 >> qubits
    weights = np.exp(rng.normal(size=(rows, 2**qubits)))
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    experiment = Experiment(Circuit(qubits, 0, (), z_on_each(range(qubits))), np.zeros((rows, 1, 0)), seed=0)
    ours, numpy = side_by_side(
        lambda: sample(experiment, probabilities.copy(), (PERFECT,) * qubits, shots),
        lambda: rng.multinomial(shots, probabilities),
    )
    return qubits, f"{shots:,}", duration(ours / rows), duration(numpy / rows), f"{figure(numpy / ours)}×"


if __name__ == "__main__":
    follow(lambda: 1)
    print_table(
        ["qubits", "shots", "Quanvo, a row", "NumPy, a row", "ratio"],
        (compare(qubits, shots) for qubits in (2, 4, 6, 8, 12) for shots in (100, 1000, 4096, 100_000)),
    )
