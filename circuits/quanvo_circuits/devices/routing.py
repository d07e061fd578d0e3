"""A circuit in a device's own gates, inside one region."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations, groupby
from typing import NamedTuple, TypeAlias

from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import Target, TranspilerError, generate_preset_pass_manager

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.errors import InvalidRequest, shown
from quanvo_circuits.devices.device import Device, NativeGate
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.readout import Readout

Region: TypeAlias = tuple[int, ...]  # physical qubits
Step: TypeAlias = tuple[str, tuple[int, ...]]  # a gate's name and qubits


@dataclass(frozen=True, eq=False)
class Routed:
    """A circuit in native gates, renumbered to the qubits that it touches."""

    circuit: QuantumCircuit
    physical: Region  # the device's number for each of those qubits
    measured: tuple[int, ...]  # the qubit that holds each wire at the end
    gates: dict[Step, NativeGate]  # the calibration of each gate in the circuit
    readouts: tuple[Readout, ...]  # of each wire
    seconds: float  # of one execution, with its measurement
    fidelity: float  # the estimated chance of no error in any gate, idle qubit or readout


class _Native(NamedTuple):
    circuit: QuantumCircuit
    steps: list[Step]
    kept: list[int]  # each qubit's place in the region
    measured: tuple[int, ...]


@cached
def route(device: Device, circuit: Circuit, region: Region) -> Routed:
    """Transpile a circuit for a region. Wire i starts on `region[i]`, if that needs no swap."""
    place = {qubit: index for index, qubit in enumerate(region)}
    inside = (gate for gate in device.gates if all(qubit in place for qubit in gate.qubits))
    available = tuple(sorted((gate.name, tuple(place[qubit] for qubit in gate.qubits)) for gate in inside))
    try:
        native = _transpile(replace(circuit, observables=()), len(region), available)
    except TranspilerError as error:
        problem = f"the working gates on qubits {shown(list(region))} of {device.name} cannot run the circuit"
        raise InvalidRequest(
            "backend.qubits", problem, "Name qubits that are coupled, with gates that suffice."
        ) from error
    physical = tuple(region[index] for index in native.kept)
    gates = {
        (name, qubits): device.gate[name, tuple(physical[qubit] for qubit in qubits)]
        for name, qubits in dict.fromkeys(native.steps)
    }

    qubits = [device.qubits[qubit] for qubit in physical]
    clock, busy, fidelity = [0.0] * len(qubits), [0.0] * len(qubits), 1.0
    for step in native.steps:
        gate = gates[step]
        end = max(clock[qubit] for qubit in step[1]) + gate.seconds
        for qubit in step[1]:
            clock[qubit] = end
            busy[qubit] += gate.seconds
        fidelity *= 1 - gate.error
    idle = sum((max(clock) - used) * qubit.decay_rate for qubit, used in zip(qubits, busy, strict=True))
    read = [qubits[qubit] for qubit in native.measured]
    fidelity *= math.exp(-idle) * math.prod(1 - qubit.readout_error for qubit in read)
    seconds = max(clock) + max(qubit.readout_seconds for qubit in read)
    readouts = tuple(qubit.readout for qubit in read)
    return Routed(native.circuit, physical, native.measured, gates, readouts, seconds, fidelity)


@cached
def _transpile(source: Circuit, width: int, available: tuple[Step, ...]) -> _Native:
    """Transpile for some gates. Error rates play no part, so regions that are wired alike share it."""
    coupled = {frozenset(qubits) for _, qubits in available}
    fits = all(frozenset(pair) in coupled for gate in source.gates for pair in combinations(gate.wires, 2))
    mixed = len({name for name, qubits in available if len(qubits) == 2}) > 1
    # Qiskit cannot turn a gate around on a coupler of another kind, so all are first taken for cx.
    alike = {("cx" if mixed and len(qubits) == 2 else name, qubits) for name, qubits in available}
    wide = _in_gates(source.to_qiskit(), width, alike, level=2, keep_layout=fits)
    final = wide.layout.final_index_layout() if wide.layout else range(source.wires)
    if mixed:
        wide = _in_gates(wide, width, available, level=1, keep_layout=True)  # level 2 could undo swaps
    touched = [[wide.find_bit(qubit).index for qubit in step.qubits] for step in wide]
    kept = sorted({*final}.union(*touched))
    circuit, steps = QuantumCircuit(len(kept)), []
    for step, qubits in zip(wide, touched, strict=True):
        steps.append((step.name, tuple(map(kept.index, qubits))))
        circuit.append(step.operation, steps[-1][1], copy=False)
    return _Native(circuit, steps, kept, tuple(map(kept.index, final)))


def _in_gates(
    circuit: QuantumCircuit, width: int, gates: Iterable[Step], level: int, keep_layout: bool
) -> QuantumCircuit:
    target, standard = Target(num_qubits=width), get_standard_gate_name_mapping()
    for name, steps in groupby(sorted(gates), key=lambda step: step[0]):
        target.add_instruction(standard[name], {qubits: None for _, qubits in steps})
    target.add_instruction(standard["measure"], {(qubit,): None for qubit in range(width)})
    layout = list(range(circuit.num_qubits)) if keep_layout else None
    passes = generate_preset_pass_manager(level, target=target, initial_layout=layout, seed_transpiler=0)
    if keep_layout:
        return passes.run(circuit)
    # Sabre panics on a region in several pieces if a wire is empty, so each is measured meanwhile.
    routed = passes.run(circuit.measure_all(inplace=False))
    routed.data = [step for step in routed if step.name not in ("measure", "barrier")]
    return routed
