"""When each instruction of a circuit runs."""

from collections import defaultdict
from typing import Any, NamedTuple

import rustworkx
from qiskit import QuantumCircuit
from qiskit.utils import apply_prefix

from quanvo_service.stand_in.chip.calibration import Calibration

TICK = 1e-12  # Times are whole picoseconds, so that rounding cannot change the order of gates.
WAITS = {"barrier", "delay"}


class Event(NamedTuple):
    """A gate or a measurement, with its times in ticks."""

    name: str
    qubits: tuple[int, ...]
    start: int
    end: int
    angle: Any  # of an rz: a number or a ParameterExpression
    clbit: int | None  # of a measurement


def instructions(circuit: QuantumCircuit) -> list[tuple[Any, tuple[int, ...]]]:
    """Each instruction, with the numbers of its qubits."""
    number = {qubit: position for position, qubit in enumerate(circuit.qubits)}
    return [(step, tuple(number[qubit] for qubit in step.qubits)) for step in circuit.data]


def schedule(circuit: QuantumCircuit, calibration: Calibration) -> list[Event]:
    """Run everything as late as possible, as IBM does. The circuit ends at time 0.

    The events are in the order of their midpoints.
    """
    free_until: defaultdict[int, int] = defaultdict(int)
    events = []
    for step, qubits in reversed(instructions(circuit)):
        end = min(free_until[qubit] for qubit in qubits)
        start = end - round(_seconds(step, qubits, calibration) / TICK)
        free_until.update(dict.fromkeys(qubits, start))
        if step.name not in WAITS:
            angle = step.params[0] if step.name == "rz" else None
            clbit = circuit.find_bit(step.clbits[0]).index if step.clbits else None
            events.append(Event(step.name, qubits, start, end, angle, clbit))
    events.reverse()  # ties keep the circuit's order
    return sorted(events, key=lambda event: event.start + event.end)


def _seconds(step: Any, qubits: tuple[int, ...], calibration: Calibration) -> float:
    if step.name == "delay":
        length, unit = step.params[0], step.operation.unit
        return length * calibration.dt if unit == "dt" else apply_prefix(length, unit)
    return 0 if step.name == "barrier" else calibration.gates[step.name, qubits].seconds


def connected_parts(events: list[Event]) -> list[list[int]]:
    """The groups of qubits that gates join, each in rising order."""
    used = {qubit for event in events for qubit in event.qubits}
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(max(used, default=0) + 1))
    graph.extend_from_edge_list([(event.qubits[0], event.qubits[-1]) for event in events])
    return sorted(sorted(part) for part in rustworkx.connected_components(graph) if part <= used)
