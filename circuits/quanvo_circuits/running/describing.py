"""Describes the circuits that a request really runs."""

from qiskit.circuit import ParameterExpression

from quanvo_circuits.contract.transpiled import TranspiledCircuit, TranspiledGate
from quanvo_circuits.devices.routing import route
from quanvo_circuits.devices.transpiling import in_model_basis
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.decomposing import affine, operations
from quanvo_circuits.running.placement import Placement


def describe(placement: Placement) -> tuple[TranspiledCircuit, ...]:
    """List each measurement setting's circuit as the backend runs it, on a device in the best region."""
    return tuple(_described(placement, circuit) for circuit in placement.plan.program.circuits)


def _described(placement: Placement, source: Circuit) -> TranspiledCircuit:
    seconds = fidelity = None
    if placement.device and (region := placement.regions[0]):
        routed = route(placement.device, source, region)
        circuit, qubits, measured = routed.circuit, routed.physical, routed.measured
        seconds, fidelity = routed.seconds, routed.fidelity
    else:
        circuit, measured = in_model_basis(source, placement.options.noise), tuple(range(source.wires))
        qubits = source.qubits_of(measured)
    gates = tuple(
        TranspiledGate(name=gate.name, qubits=own, params=tuple(map(_written, gate.params)))
        for gate, own in operations(circuit)
    )
    depths = [0] * len(qubits)
    for own in (*(gate.qubits for gate in gates), *((qubit,) for qubit in measured)):
        depth = 1 + max(depths[qubit] for qubit in own)
        for qubit in own:
            depths[qubit] = depth
    return TranspiledCircuit(
        qubits=qubits,
        gates=gates,
        angles=source.slots,
        measured=measured,
        depth=max(depths),
        two_qubit_gates=sum(len(gate.qubits) == 2 for gate in gates),
        seconds=seconds,
        fidelity=fidelity,
        regions=len(placement.regions),
    )


def _written(angle: ParameterExpression | float) -> float | str:
    offset, factors = affine(angle)
    terms = sorted((parameter.index, factor) for parameter, factor in factors.items())
    return (
        " + ".join([*(f"{factor!r}*x[{slot}]" for slot, factor in terms), repr(offset)]) if terms else offset
    )
