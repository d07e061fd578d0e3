"""Aer's primitives: the Estimator for exact values, the Sampler for shots."""

from dataclasses import replace
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.primitives.containers import BindingsArray, ObservablesArray
from qiskit_aer import AerError, AerSimulator
from qiskit_aer.library import SaveProbabilities
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_aer.primitives import EstimatorV2, SamplerV2

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest, SimulationError
from quanvo_circuits.contract.options import BASIC_GATES
from quanvo_circuits.contract.target import ROTATIONS
from quanvo_circuits.devices.routing import Region
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.gates.circuit import Circuit, Gate
from quanvo_circuits.gates.experiment import Estimate, Experiment, estimate_from_samples
from quanvo_circuits.gates.readout import PERFECT
from quanvo_circuits.simulators.base import Simulator

MAX_QUBITS = 24
MAX_NOISY_QUBITS = 12

# Aer seeds binding i with seed + 2113·i, so an offset of the same size continues a run at any row.
_SEED_STRIDE = 2113
# Aer holds a Python object for each binding and a string for each shot.
_BINDINGS_PER_PUB = 1024
_SHOTS_PER_PUB = 2**20


class Aer(Simulator):
    """Simulates a state vector, or a density matrix where gates are noisy."""

    def seconds_per_binding(self, circuit: Circuit, region: Region | None = None) -> float:
        qubits, gates, noisy = circuit.wires, len(circuit.gates), not self.options.has_ideal_gates
        if noisy and qubits <= MAX_QUBITS:
            compiled = self.compiled(circuit, region)
            qubits, gates, noisy = compiled.circuit.num_qubits, len(compiled.circuit), bool(compiled.errors)
        limit, kind = (MAX_NOISY_QUBITS, " with noise on its gates") if noisy else (MAX_QUBITS, "")
        if qubits > limit:
            problem = f"{qubits} qubits are more than the {limit} that aer holds{kind}"
            raise InvalidRequest("circuit", problem, "Use a smaller circuit, or the fast backend.", qubits)
        per_gate = 2e-6 + (5e-9 * 4**qubits if noisy else 5e-10 * 2**qubits)
        return 1e-4 + gates * per_gate + 1e-6 * (self.options.shots or 0)

    def run(self, experiment: Experiment) -> Estimate:
        circuit = _with_rzz(experiment.circuit) if self.options.has_ideal_gates else experiment.circuit
        compiled = _in_aers_gates(self.compiled(circuit, experiment.region))
        bindings, shots = experiment.bindings[:, compiled.slots], self.options.shots
        fixed = not len(compiled.slots)  # Aer runs such a circuit once, however many rows it is given
        size = 1 if fixed else min(_BINDINGS_PER_PUB, max(1, _SHOTS_PER_PUB // (shots or 1)))
        starts = range(0, len(bindings), size)
        try:
            if shots is None and fixed:
                return Estimate(_exact(compiled, bindings[:1]).repeat(len(bindings), axis=0))
            if shots is None:
                return Estimate(np.concatenate([_exact(compiled, bindings[at : at + size]) for at in starts]))
            seed = experiment.seed + _SEED_STRIDE * experiment.first_row
            parts = [
                _sample(compiled, bindings[at : at + size], shots, seed + _SEED_STRIDE * at) for at in starts
            ]
        except AerError as error:
            raise SimulationError(f"Aer failed: {error.message}") from error
        return estimate_from_samples(experiment, np.concatenate(parts))


@cached
def _with_rzz(circuit: Circuit) -> Circuit:
    """Join each CX, RZ or P, CX into one RZZ. Feature maps are mostly these, and Aer's time is per gate."""
    gates: list[Gate] = []
    for gate in circuit.gates:
        closes = gate.name == "cx" and gates[-2:-1] == [gate]
        if closes and gates[-1].name in ("rz", "p") and gates[-1].wires == gate.wires[1:]:
            gates[-2:] = [gates[-1]._replace(name="rzz", wires=gate.wires)]
        else:
            gates.append(gate)
    return replace(circuit, gates=tuple(gates))


@cached
def _in_aers_gates(compiled: Compiled) -> Compiled:
    """Give as a matrix each gate that one of Aer's methods lacks. Its noise then finds it by its label."""
    if not (lacking := compiled.circuit.count_ops().keys() - {*BASIC_GATES, *ROTATIONS, "unitary"}):
        return compiled
    circuit = compiled.circuit.copy_empty_like()
    for step in compiled.circuit:
        gate = UnitaryGate(step.matrix, label=step.name) if step.name in lacking else step.operation
        circuit.append(gate, step.qubits, copy=False)
    return replace(compiled, circuit=circuit)


def _exact(compiled: Compiled, bindings: Array) -> Array:
    if distribution := compiled.source.distribution:
        return distribution.after(compiled.readouts).mapped(_chances(compiled, bindings))
    estimator, products, coefficients = _estimator(compiled)
    values = BindingsArray({tuple(compiled.circuit.parameters): bindings[:, None]}, shape=(len(bindings), 1))
    return estimator.run([(compiled.circuit, products, values)]).result()[0].data.evs @ coefficients


def _chances(compiled: Compiled, bindings: Array) -> Array:
    """Find the distribution before readout error. No primitive gives it exactly."""
    circuit = compiled.circuit.copy()
    circuit.append(SaveProbabilities(len(qubits := compiled.marginal.measured)), qubits)
    values = [dict(zip(circuit.parameters, bindings.T.tolist(), strict=True))] if circuit.parameters else None
    result = _simulator(compiled, NoiseModel()).run(circuit, parameter_binds=values, shots=1).result()
    if not result.success:
        raise AerError(result.status)
    return np.array([result.data(row)["probabilities"] for row in range(len(bindings))])


def _sample(compiled: Compiled, bindings: Array, shots: int, seed: int) -> Array:
    simulator, circuit = _measuring(compiled)
    values = BindingsArray({tuple(circuit.parameters): bindings}, shape=(len(bindings),))
    sampler = SamplerV2.from_backend(simulator, seed=seed)
    big_endian = sampler.run([(circuit, values)], shots=shots).result()[0].data.meas.array
    return big_endian @ (1 << 8 * np.arange(big_endian.shape[-1])[::-1])


def _simulator(compiled: Compiled, model: NoiseModel) -> AerSimulator:
    for (name, qubits), error in compiled.errors.items():
        model.add_quantum_error(error, name, qubits, warnings=False)
    options: dict[str, Any] = {} if model.is_ideal() else {"noise_model": model}
    # Left to choose, Aer turns to random trajectories at 10 qubits and still reports no error.
    method = "density_matrix" if compiled.errors else "statevector"
    return AerSimulator(method=method, runtime_parameter_bind_enable=True, max_parallel_threads=1, **options)


@cached
def _estimator(compiled: Compiled) -> tuple[EstimatorV2, ObservablesArray, Array]:
    """The Estimator, the Z products that it measures, and their coefficients in each observable.

    It ignores readout error, so the coefficients carry that. They stay outside because Qiskit drops
    small ones and refuses an observable that is zero.
    """
    observables = [dict(observable) for observable in compiled.exact_observables]
    masks = sorted({mask for observable in observables for mask in observable})
    coefficients = np.array([[observable.get(mask, 0.0) for observable in observables] for mask in masks])
    width, letters = compiled.circuit.num_qubits, str.maketrans("01", "IZ")
    products = ObservablesArray([f"{mask:0{width}b}".translate(letters) for mask in masks])
    return EstimatorV2.from_backend(_simulator(compiled, NoiseModel())), products, coefficients


@cached
def _measuring(compiled: Compiled) -> tuple[AerSimulator, QuantumCircuit]:
    model = NoiseModel()
    for qubit, readout in zip(compiled.measured, compiled.readouts, strict=True):
        if readout != PERFECT:
            up, down = readout.flips
            model.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [qubit])
    circuit = compiled.circuit.copy()
    circuit.add_register(ClassicalRegister(len(compiled.measured), "meas"))
    circuit.measure(compiled.measured, circuit.clbits)
    return _simulator(compiled, model), circuit
