"""A circuit as it really runs: transpiled for the device, with its noise. Cached."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer.noise import QuantumError

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.options import BackendOptions, Noise
from quanvo_circuits.devices import Device
from quanvo_circuits.devices.noise import added_error, native_error
from quanvo_circuits.devices.regions import regions_for
from quanvo_circuits.devices.routing import Region, route
from quanvo_circuits.gates.circuit import Circuit, Observable
from quanvo_circuits.gates.readout import Readout, as_read, end_noise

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


@lru_cache(maxsize=2048)
def _compile(source: Circuit, device: Device | None, region: Region, noise: tuple[Noise, ...]) -> Compiled:
    added, end = tuple(item for item in noise if item.at == "gates"), end_noise(noise)
    if device is None:
        circuit, measured, readouts = source.to_qiskit(), tuple(range(source.wires)), (end,) * source.wires
        errors = {(gate.name, gate.wires): added_error(len(gate.wires), added) for gate in source.gates}
    else:
        routed = route(device, source, region)
        circuit, measured, readouts = routed.circuit, routed.measured, tuple(map(end.then, routed.readouts))
        errors = {step: native_error(device, gate, added) for step, gate in routed.gates.items()}
    return Compiled(source, circuit, measured, {step: e for step, e in errors.items() if e}, readouts)
