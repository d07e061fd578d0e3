"""A layered circuit under one of Aer's noise models: `fast` against Aer's density matrix, on one thread.

`fast` is timed through `Backend.run`. Aer gets the transpiled circuit with all bindings in one run, and is
spared the primitives' overhead. It runs a part of the batch, and its time is scaled to the whole batch and
to the shift rule's circuits. Times are CPU time.
"""

import argparse
import time

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import RXGate, RZZGate
from qiskit_aer import AerSimulator, noise

import quanvo
from benchmarks.timing import duration, figure, print_table, side_by_side
from quanvo_circuits.simulators.fast.simd.threads import follow

KINDS = "depolarizing", "thermal", "coherent"
FLIP = 0.02
CALLS = 10  # in a row, as in training: a single one would mostly time refilling the processor's caches


def noise_model(kind):
    """Depolarising errors on sx and cx, and readout error. Each later kind adds its own errors to these."""
    one, two = noise.depolarizing_error(1e-3, 1), noise.depolarizing_error(1e-2, 2)
    if kind != "depolarizing":
        short, long = (noise.thermal_relaxation_error(100e-6, 80e-6, seconds) for seconds in (35e-9, 300e-9))
        one, two = one.compose(short), two.compose(long.expand(long))
    if kind == "coherent":
        one = one.compose(noise.coherent_unitary_error(RXGate(0.01).to_matrix()))
        two = two.compose(noise.coherent_unitary_error(RZZGate(0.03).to_matrix()))
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.QuantumError(one.to_quantumchannel()), "sx")
    model.add_all_qubit_quantum_error(noise.QuantumError(two.to_quantumchannel()), "cx")
    model.add_all_qubit_readout_error([[1 - FLIP, FLIP], [FLIP, 1 - FLIP]])
    return model


def layered(qubits, layers):
    """RY of each input, then layers of RY and RZ on each qubit and a ring of CX."""
    x, w = ParameterVector("x", qubits), ParameterVector("w", 2 * layers * qubits)
    circuit, weights = QuantumCircuit(qubits), iter(w)
    for qubit in range(qubits):
        circuit.ry(x[qubit], qubit)
    for _ in range(layers):
        for qubit in range(qubits):
            circuit.ry(next(weights), qubit)
            circuit.rz(next(weights), qubit)
        for qubit in range(qubits):
            circuit.cx(qubit, (qubit + 1) % qubits)
    return circuit, x, w


def compare(kind, qubits, layers, batch):
    rng, model, (circuit, x, w) = np.random.default_rng(qubits), noise_model(kind), layered(qubits, layers)
    rows, weights = rng.normal(size=(batch, qubits)), rng.normal(size=len(w))
    backend, spec = quanvo.Backend(noise=model), quanvo.custom_circuit(circuit, x, w, values=weights)
    job = {"gradients": ["inputs", "weights"], "cotangent": np.ones((batch, qubits))}

    native = transpile(circuit, basis_gates=model.basis_gates, optimization_level=0)
    native.save_probabilities()
    simulator = AerSimulator(
        method="density_matrix", noise_model=model, runtime_parameter_bind_enable=True, max_parallel_threads=1
    )
    signs = (1 - 2 * FLIP) * (1 - 2 * (np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1))
    bindings = np.hstack([rows, np.tile(weights, (batch, 1))])

    def on_aer(points):
        binds = dict(zip([*x, *w], points.T.tolist(), strict=True))
        results = simulator.run(native, parameter_binds=[binds], shots=1).result().results
        return np.array([result.data.probabilities for result in results]) @ signs

    start = time.process_time()
    values = backend.run(spec, rows).expectations
    first = time.process_time() - start
    moves, some = np.pi / 2 * np.eye(bindings.shape[1])[:2], bindings[: max(4, 4 ** (8 - qubits))]
    slopes = (on_aer(bindings[0] + moves) - on_aer(bindings[0] - moves)).sum(axis=1) / 2
    error = max(
        abs(values[: len(some)] - on_aer(some)).max(),
        abs(backend.run(spec, rows, **job).gradients["inputs"][0, :2] - slopes).max(),
    )
    forward, both, aer = side_by_side(
        lambda: [backend.run(spec, rows) for _ in range(CALLS)],
        lambda: [backend.run(spec, rows, **job) for _ in range(CALLS)],
        lambda: on_aer(some),
        rounds=3,
        clock=time.process_time,
        warm=True,
    )
    forward, both, aer = forward / CALLS, both / CALLS, aer * batch / len(some)
    shifting = aer * (1 + 2 * bindings.shape[1])
    return (
        *(kind, qubits, duration(first)),
        *(duration(forward), duration(aer), f"{figure(aer / forward)}×"),
        *(duration(both), duration(shifting), f"{figure(shifting / both)}×"),
        f"{error:.0e}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 6, 8])
    parser.add_argument("--errors", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--layers", type=int, default=3)
    parser.add_argument("--batch", type=int, default=256)
    arguments = parser.parse_args()
    follow(lambda: 1)
    compare("coherent", 4, 4, 64)  # loads the kernels
    print_table(
        [
            "errors",
            "qubits",
            "first call",
            "values",
            "Aer",
            "ratio",
            "all gradients",
            "Aer",
            "ratio",
            "difference",
        ],
        (
            compare(kind, qubits, arguments.layers, arguments.batch)
            for kind in arguments.errors
            for qubits in arguments.qubits
        ),
    )


if __name__ == "__main__":
    main()
