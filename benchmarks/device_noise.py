"""The encoding circuit under a device's noise: `fast` against Aer's density matrix, on the same threads.

`fast` is timed through `Backend.run`, from patches to results. Aer gets the same compact circuits with their
angles ready, all bindings in one run, and is spared the primitives' overhead.
"""

import argparse

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

import quanvo
from benchmarks.timing import duration, figure, print_table, side_by_side
from quanvo_circuits.devices import device_for
from quanvo_circuits.devices.transpiling import compile_circuit
from quanvo_circuits.gates.experiment import eigenvalues
from quanvo_circuits.programs import lower
from quanvo_circuits.request import Request
from quanvo_circuits.running.shifts import ParameterShift
from quanvo_circuits.simulators.fast.simd.threads import follow

PATCHES = 2048


def density_matrix(circuit, options, threads):
    """A function from bindings to the observables' means."""
    compiled, model = compile_circuit(circuit, options, device_for(options)), NoiseModel()
    for (name, qubits), error in compiled.errors.items():
        model.add_quantum_error(error, name, qubits)
    simulator = AerSimulator(
        method="density_matrix",
        noise_model=model,
        runtime_parameter_bind_enable=True,
        max_parallel_threads=threads,
        max_parallel_experiments=threads,
    )
    saved = compiled.circuit.copy()
    saved.save_probabilities()
    values = eigenvalues(compiled.exact_observables, np.arange(2**saved.num_qubits))

    def means(bindings):
        binds = dict(zip(saved.parameters, bindings[:, compiled.slots].T.tolist(), strict=True))
        results = simulator.run(saved, parameter_binds=[binds], shots=1).result().results
        return np.array([result.data.probabilities for result in results]) @ values

    return means


def compare(device, qubits, threads):
    rng, backend = np.random.default_rng(qubits), quanvo.Backend(f"fast:{device}")
    weights = {name: rng.uniform(-1, 1, (1, 1, qubits)) for name in ("theta", "phi", "lam")}
    spec = {"kind": "quanv1d", "out_channels": qubits, **weights}
    patches, cotangent = rng.normal(size=(PATCHES, 2**qubits)), rng.normal(size=(PATCHES, qubits))
    request = Request.parse({"circuit": spec, "patches": patches, "backend": backend.options})
    program = lower(request, device_for(backend.options))
    settings = [density_matrix(circuit, backend.options, threads) for circuit in program.circuits]
    shift = ParameterShift(np.arange(program.circuits[0].slots))

    # Aer gets enough bindings to hide the cost of starting a run.
    for_values, for_gradients = 4 ** (9 - qubits) // 2, max(1, 4 ** (6 - qubits))
    angles, shifted = (
        program.angles(patches[:for_values]),
        shift.shifted(program.angles(patches[:for_gradients])),
    )
    d_means = program.to_means(cotangent[:for_gradients, None])

    def aer_values():
        return np.hstack([means(angles[:, 0]) for means in settings])

    def aer_gradients():
        means = np.hstack([means(shifted.reshape(-1, shift.pairs)) for means in settings])
        slopes = shift.gradient(means, d_means)
        return program.chain(patches[:for_gradients], slopes, "inputs", by_shifts=True)["inputs"][:, 0]

    def fast_values():
        return backend.run(spec, patches).moments.reshape(PATCHES, -1)

    def fast_gradients():
        return backend.run(spec, patches, gradients=["weights", "inputs"], cotangent=cotangent).gradients[
            "inputs"
        ]

    for work, ours, theirs in (
        ("values", fast_values, aer_values),
        ("all gradients", fast_gradients, aer_gradients),
    ):
        expected = theirs()
        error = np.abs(ours()[: len(expected)] - expected).max()
        fast, aer = side_by_side(ours, theirs, rounds=3)
        fast, aer = fast / PATCHES, aer / len(expected)
        yield qubits, work, duration(fast), duration(aer), f"{figure(aer / fast)}×", f"{error:.0e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="fake_fez")
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    follow(lambda: arguments.threads)
    print_table(
        ["qubits", "work", "`fast`, a patch", "Aer, a patch", "ratio", "largest difference"],
        (row for qubits in arguments.qubits for row in compare(arguments.device, qubits, arguments.threads)),
    )


if __name__ == "__main__":
    main()
