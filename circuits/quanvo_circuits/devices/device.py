"""A device at one calibration."""

from dataclasses import dataclass
from functools import cache, lru_cache

from qiskit import QuantumCircuit
from qiskit.transpiler import Target, generate_preset_pass_manager
from qiskit_aer.noise import QuantumError
from qiskit_aer.noise.device import basic_device_gate_errors

from quanvo_circuits.circuit import Circuit
from quanvo_circuits.errors import InvalidRequest
from quanvo_circuits.readout import Readout
from quanvo_circuits.values import suggestion


@dataclass(frozen=True, eq=False)
class Routed:
    """A circuit in a device's own gates, renumbered to the qubits that it touches."""

    circuit: QuantumCircuit
    physical: tuple[int, ...]  # the device's number for each of those qubits
    measured: tuple[int, ...]  # the qubit that holds each wire at the end
    errors: dict[tuple[str, tuple[int, ...]], QuantumError]
    readouts: tuple[Readout, ...]  # of each wire


@dataclass(frozen=True, eq=False)
class Device:
    name: str
    target: Target

    def route(self, circuit: Circuit, region: tuple[int, ...] | None) -> Routed:
        return _route(self, circuit, region)


@lru_cache(maxsize=512)
def _route(device: Device, source: Circuit, region: tuple[int, ...] | None) -> Routed:
    target = device.target
    if source.wires > target.num_qubits:
        raise InvalidRequest("circuit", f"{source.wires} qubits are more than {device.name} has")
    passes = generate_preset_pass_manager(2, target=target, initial_layout=region, seed_transpiler=0)
    wide = passes.run(source.to_qiskit())
    final = wide.layout.final_index_layout()
    steps = [(step, [wide.find_bit(qubit).index for qubit in step.qubits]) for step in wide]
    physical = sorted({*final, *(qubit for _, qubits in steps for qubit in qubits)})
    circuit = QuantumCircuit(len(physical))
    used: dict[str, dict] = {}
    for step, qubits in steps:
        compact = tuple(map(physical.index, qubits))
        circuit.append(step.operation, compact)
        used.setdefault(step.name, {})[compact] = target[step.name][tuple(qubits)]
    small = Target(num_qubits=len(physical), qubit_properties=[target.qubit_properties[q] for q in physical])
    for name, properties in used.items():
        small.add_instruction(target.operation_from_name(name), properties)
    errors = {(name, tuple(qubits)): error for name, qubits, error in basic_device_gate_errors(target=small)}
    flips = (target["measure"][qubit,].error for qubit in final)
    readouts = tuple(Readout.from_flips(flip, flip) for flip in flips)
    return Routed(circuit, tuple(physical), tuple(map(physical.index, final)), errors, readouts)


@cache
def _fake_classes() -> dict[str, type]:
    from qiskit_ibm_runtime import fake_provider

    members = vars(fake_provider).values()
    return {member.backend_name: member for member in members if getattr(member, "backend_name", None)}


def fake_device_names() -> list[str]:
    return sorted(_fake_classes())


@cache
def device_named(name: str) -> Device:
    if name not in _fake_classes():
        remedy = suggestion(name, _fake_classes()) or "`quanvo backends` lists the devices."
        raise InvalidRequest("backend.name", f"unknown device {name!r}", remedy, name)
    return Device(name, _fake_classes()[name]().target)
