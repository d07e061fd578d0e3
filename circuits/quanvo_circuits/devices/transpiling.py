"""A circuit as it really runs: transpiled for the device, with its noise. Cached."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.equivalence_library import SessionEquivalenceLibrary
from qiskit.transpiler import TranspilerError
from qiskit.transpiler.passes import BasisTranslator
from qiskit_aer.noise import QuantumError

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.noise import AnyNoise, Noise, model_among
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.target import NATIVE_GATES
from quanvo_circuits.devices import Device
from quanvo_circuits.devices.noise import added_error, native_error
from quanvo_circuits.devices.regions import regions_for
from quanvo_circuits.devices.routing import Region, route
from quanvo_circuits.gates.circuit import Circuit, Observable, as_read
from quanvo_circuits.gates.decomposing import operations
from quanvo_circuits.gates.readout import Readout, end_noise, model_readouts

GateErrors = dict[tuple[str, tuple[int, ...]], QuantumError]


@dataclass(frozen=True, eq=False)
class Compiled:
    """Everything that a simulator needs. Equal inputs give the same object, so it serves as a cache key."""

    source: Circuit
    circuit: QuantumCircuit  # on the active qubits only, without measurements
    measured: tuple[int, ...]  # the qubit that holds each wire at the end
    errors: GateErrors  # the channel that follows each (gate name, qubits)
    readouts: tuple[Readout, ...]  # of each wire
    applied: frozenset[AnyNoise]  # the user's noise that found a gate to follow

    @cached_property
    def slots(self) -> Array:
        """The binding's column for each of `circuit.parameters`."""
        return np.array([parameter.index for parameter in self.circuit.parameters], dtype=np.intp)

    @cached_property
    def marginal(self) -> "Compiled":
        """This circuit with only the wires of its distribution measured, in the order of their bits."""
        if not (distribution := self.source.distribution):
            return self
        measured = tuple(self.measured[wire] for wire in distribution.wires)
        return replace(self, measured=measured, readouts=tuple(self.readouts[w] for w in distribution.wires))

    @cached_property
    def exact_observables(self) -> tuple[Observable, ...]:
        """The source's observables with readout error folded in, and masks over qubits, not wires."""

        def on_qubits(mask: int) -> int:
            return sum(1 << qubit for wire, qubit in enumerate(self.measured) if mask >> wire & 1)

        return tuple(
            tuple((on_qubits(mask), coefficient) for mask, coefficient in as_read(observable, self.readouts))
            for observable in self.source.observables
        )


def compile_circuit(
    circuit: Circuit, options: BackendOptions, device: Device | None = None, region: Region | None = None
) -> Compiled:
    """Transpile a circuit and attach its noise. Without a `region`, the device's best one is used."""
    if device is None:
        return _compile(circuit, None, (), options.noise)
    return _compile(circuit, device, region or regions_for(device, circuit, options)[0], options.noise)


@cached
def in_model_basis(source: Circuit, noise: tuple[AnyNoise, ...]) -> QuantumCircuit:
    """Build a circuit in the gates of the noise model, if there is one. No gate is optimised away."""
    circuit = source.to_qiskit()
    if (model := model_among(noise)) is None:
        return circuit
    # Other gates with angles stay only where the user wrote them, since they cannot take a parameter.
    usable = {*NATIVE_GATES, *(gate.name for gate in source.gates)}
    basis = sorted(usable & {*model.basis_gates, *model.named_gates})
    try:
        circuit = BasisTranslator(SessionEquivalenceLibrary, basis or ["id"])(circuit)
    except TranspilerError as error:
        problem = f"the circuit cannot be written exactly in the model's gates {', '.join(model.basis_gates)}"
        raise InvalidRequest("backend.noise", problem, "Add basis gates, such as rz, sx and cx.") from error
    circuit.global_phase = 0
    return circuit


@cached
def _compile(source: Circuit, device: Device | None, region: Region, noise: tuple[AnyNoise, ...]) -> Compiled:
    model, end = model_among(noise), end_noise(noise)
    applied: set[AnyNoise] = set()

    def added(name: str, qubits: tuple[int, ...]) -> tuple[Noise, ...]:
        following = [item for item in noise if item.follows(name, qubits)]
        applied.update(following)
        return tuple(item for item in following if isinstance(item, Noise))

    def error_after(name: str, wires: tuple[int, ...]) -> QuantumError | None:
        qubits = source.qubits_of(wires)
        return added_error(len(wires), added(name, qubits), model.error(name, qubits) if model else None)

    if device is None:
        circuit, measured = in_model_basis(source, noise), tuple(range(source.wires))
        readouts = model_readouts(noise, source.qubits_of(measured))
        steps = dict.fromkeys((gate.name, wires) for gate, wires in operations(circuit))
        errors = {step: error_after(*step) for step in steps}
        if before := {wire: error for wire in measured if (error := error_after("measure", (wire,)))}:
            circuit = circuit.copy()
            for wire, error in before.items():  # an identity gate carries the error, under a name of its own
                circuit.unitary(np.eye(2), wire)
                errors["unitary", (wire,)] = error
    else:
        routed = route(device, source, region)
        circuit, measured, readouts = routed.circuit, routed.measured, routed.readouts
        errors = {step: native_error(device, gate, added(*step)) for step, gate in routed.gates.items()}
    noisy = {step: error for step, error in errors.items() if error}
    return Compiled(source, circuit, measured, noisy, tuple(map(end.then, readouts)), frozenset(applied))
