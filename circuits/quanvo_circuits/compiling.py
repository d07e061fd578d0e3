"""A circuit as it really runs: transpiled for the device, with its noise. Cached."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer.noise import QuantumError, amplitude_damping_error, depolarizing_error, pauli_error

from quanvo_circuits.arrays import Array
from quanvo_circuits.circuit import Circuit, Observable
from quanvo_circuits.devices import Device, device_named
from quanvo_circuits.devices.noise import gate_error
from quanvo_circuits.devices.regions import regions_for
from quanvo_circuits.devices.routing import Region, route
from quanvo_circuits.options import BackendOptions, Noise
from quanvo_circuits.readout import PERFECT, Readout, as_read, end_noise

GateErrors = dict[tuple[str, tuple[int, ...]], QuantumError]


@dataclass(frozen=True, eq=False)
class Compiled:
    """Everything that a simulator needs. Equal inputs give the same object, so it serves as a cache key."""

    source: Circuit
    circuit: QuantumCircuit  # on the active qubits only, without measurements
    measured: tuple[int, ...]  # the qubit that holds each wire at the end
    errors: GateErrors  # the channel that follows each (gate name, qubits)
    readouts: tuple[Readout, ...]  # of each wire

    @cached_property
    def slots(self) -> Array:
        """The binding's column for each of `circuit.parameters`."""
        return np.array([parameter.index for parameter in self.circuit.parameters], dtype=np.intp)

    @cached_property
    def exact_observables(self) -> tuple[Observable, ...]:
        """The source's observables with readout error folded in, and masks over qubits, not wires."""

        def on_qubits(mask: int) -> int:
            return sum(1 << qubit for wire, qubit in enumerate(self.measured) if mask >> wire & 1)

        return tuple(
            tuple((on_qubits(mask), coefficient) for mask, coefficient in as_read(observable, self.readouts))
            for observable in self.source.observables
        )


def compile_circuit(circuit: Circuit, options: BackendOptions, region: Region | None = None) -> Compiled:
    """`region` names physical qubits; without one, the options' qubits or the device's best are used."""
    if options.device is None:
        return _compile(circuit, None, (), options.noise)
    device = device_named(options.device)
    return _compile(circuit, device, region or regions_for(device, circuit, options)[0], options.noise)


@lru_cache(maxsize=2048)
def _compile(source: Circuit, device: Device | None, region: Region, noise: tuple[Noise, ...]) -> Compiled:
    if device is None:
        wires = tuple(range(source.wires))
        compiled = Compiled(source, source.to_qiskit(), wires, {}, (PERFECT,) * source.wires)
    else:
        routed = route(device, source, region)
        errors = {step: error for step, gate in routed.gates.items() if (error := gate_error(device, gate))}
        compiled = Compiled(source, routed.circuit, routed.measured, errors, routed.readouts)
    end = end_noise(noise)
    return replace(
        compiled,
        errors=_with_gate_noise(compiled, [_channel(item) for item in noise if item.at == "gates"]),
        readouts=tuple(end.then(readout) for readout in compiled.readouts),
    )


def _channel(noise: Noise) -> QuantumError:
    if noise.channel == "depolarizing":
        return depolarizing_error(noise.p, 1)
    if noise.channel == "amplitude_damping":
        return amplitude_damping_error(noise.p)
    return pauli_error([("X" if noise.channel == "bit_flip" else "Z", noise.p), ("I", 1 - noise.p)])


def _with_gate_noise(compiled: Compiled, channels: list[QuantumError]) -> GateErrors:
    """Aer attaches noise by gate name, so the names are read from the circuit that runs."""
    if not channels:
        return compiled.errors
    # As one Kraus map: composed as they are, the channels' branches would multiply.
    on_one_wire = reduce(
        lambda first, second: first.compose(second), (c.to_quantumchannel() for c in channels)
    )
    circuit = compiled.circuit
    gates = {(step.name, tuple(circuit.find_bit(qubit).index for qubit in step.qubits)) for step in circuit}
    errors = {}
    for name, qubits in gates:
        error = reduce(QuantumError.tensor, [QuantumError(on_one_wire)] * len(qubits))
        own = compiled.errors.get((name, qubits))
        errors[name, qubits] = error if own is None else own.compose(error)
    return errors
