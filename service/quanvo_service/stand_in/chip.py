"""A chip that runs each connected part of a circuit alone, as a density matrix with the device's noise.

It shares no code with Quanvo's simulators, so agreement between the two means something.
"""

from collections import defaultdict
from functools import cache, cached_property, reduce

import numpy as np
import rustworkx
from qiskit.circuit import ParameterExpression
from qiskit.quantum_info import Operator, SuperOp
from qiskit_ibm_runtime import fake_provider

from quanvo_service.stand_in.calibrations import published, stored_name

MAX_PART_QUBITS = 10
_IDLE = {"barrier", "delay"}


class Chip:
    """`ibm_fez` has the calibration of Qiskit's FakeFez, and so on."""

    def __init__(self, name):
        self.name = name
        self.city = stored_name(name)
        self.configuration = published(name, "conf")
        self.properties = published(name, "props")
        self._channel = cache(self._channel)

    @cached_property
    def target(self):
        classes = vars(fake_provider).values()
        return next(c for c in classes if getattr(c, "backend_name", "") == f"fake_{self.city}")().target

    def unsupported(self, circuit):
        """The first instruction that the chip does not have, in words."""
        for step, qubits in _steps(circuit):
            if not self.target.instruction_supported(step.name, qubits):
                return f"The instruction {step.name} on qubits {qubits} is not supported by the target system"
        return None

    def duration(self, circuit):
        ends = defaultdict(float)
        for step, qubits in _steps(circuit):
            end = max(ends[qubit] for qubit in qubits) + (self.target[step.name][qubits].duration or 0)
            ends.update(dict.fromkeys(qubits, end))
        return max(ends.values())

    def sample(self, circuit, values, shots, rng):
        """Each register's bits, of shape (rows, shots, bits), for `values` of shape (rows, parameters)."""
        columns = dict(zip(circuit.parameters, values.T, strict=True))
        bits = np.zeros((len(values), shots, circuit.num_clbits), dtype=bool)
        for qubits, steps in _connected_parts(circuit):
            chances = self._probabilities(qubits, steps, columns, len(values))
            outcomes = np.array([rng.choice(len(row), shots, p=row / row.sum()) for row in chances])
            for step, on in steps:
                if step.name == "measure":
                    true = (outcomes >> (len(qubits) - 1 - qubits.index(on[0])) & 1).astype(bool)
                    flipped = rng.random(true.shape) < np.where(true, *self._misread(on[0]))
                    bits[..., circuit.find_bit(step.clbits[0]).index] = true ^ flipped
        return {
            register.name: bits[..., [circuit.find_bit(bit).index for bit in register]]
            for register in circuit.cregs
        }

    def _misread(self, qubit):
        """The chances that a 1 reads as 0, and that a 0 reads as 1."""
        values = {entry["name"]: entry["value"] for entry in self.properties["qubits"][qubit]}
        return values["prob_meas0_prep1"], values["prob_meas1_prep0"]

    def _probabilities(self, qubits, steps, columns, rows):
        width = len(qubits)
        if width > MAX_PART_QUBITS:
            raise ValueError(f"the stand-in cannot simulate {width} connected qubits")
        # Axis 1 + i holds qubit i's entry of the density matrix, numbered 2·column + row.
        state = np.zeros((rows, *[4] * width), dtype=complex)
        state[(slice(None), *[0] * width)] = 1
        for step, on in steps:
            axes = [1 + qubits.index(qubit) for qubit in on]
            if step.name == "rz":
                phases = np.exp(1j * _angles(step.params[0], columns, rows)[:, None] * [0, 1, -1, 0])
                state *= phases.reshape(rows, *[4 if axis in axes else 1 for axis in range(1, width + 1)])
            elif step.name != "measure":
                moved = np.tensordot(self._channel(step.name, on), state, (range(len(on), 2 * len(on)), axes))
                state = np.moveaxis(moved, range(len(on)), axes)
        return state[(slice(None), *[slice(0, 4, 3)] * width)].real.reshape(rows, -1).clip(0)

    def _channel(self, name, on):
        """A gate and then its noise, with an output axis for each qubit and then an input axis for each."""
        width, calibration = len(on), self.target[name][on]
        # Qiskit orders an index's bits as columns, then rows, each with the last qubit first.
        pairs = [axis for qubit in range(width) for axis in (width - 1 - qubit, 2 * width - 1 - qubit)]
        ideal = SuperOp(Operator(self.target.operation_from_name(name))).data.reshape([2] * 4 * width)
        ideal = ideal.transpose(pairs + [2 * width + axis for axis in pairs]).reshape(4**width, -1)

        # As in Aer: relaxation, after as much depolarising as makes up the calibrated error.
        relaxation = reduce(np.kron, (self._relaxation(qubit, calibration.duration or 0) for qubit in on))
        size, identity = 2**width, reduce(np.kron, [np.array([1, 0, 0, 1])] * width)
        fidelity = (np.trace(relaxation) / size + 1) / (size + 1)
        p = size * max(0, (calibration.error or 0) - (1 - fidelity)) / (size * fidelity - 1)
        depolarising = (1 - p) * np.eye(size**2) + p * np.outer(identity, identity) / size
        return (relaxation @ depolarising @ ideal).reshape([4] * 2 * width)

    def _relaxation(self, qubit, seconds):
        own = self.target.qubit_properties[qubit]
        t1 = own.t1 or np.inf
        kept, coherent = np.exp(-seconds / t1), np.exp(-seconds / min(own.t2 or np.inf, 2 * t1))
        return np.array([[1, 0, 0, 1 - kept], [0, coherent, 0, 0], [0, 0, coherent, 0], [0, 0, 0, kept]])


def _steps(circuit):
    index = {qubit: position for position, qubit in enumerate(circuit.qubits)}
    return [(step, tuple(index[q] for q in step.qubits)) for step in circuit.data if step.name not in _IDLE]


def _connected_parts(circuit):
    steps = _steps(circuit)
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(circuit.num_qubits))
    graph.add_edges_from_no_data([qubits for _, qubits in steps if len(qubits) == 2])
    part_of = {qubit: tuple(sorted(part)) for part in rustworkx.connected_components(graph) for qubit in part}
    parts = defaultdict(list)
    for step, qubits in steps:
        parts[part_of[qubits[0]]].append((step, qubits))
    return parts.items()


def _angles(angle, columns, rows):
    if not isinstance(angle, ParameterExpression):
        return np.full(rows, float(angle))
    if angle.is_symbol():
        return columns[next(iter(angle.parameters))]
    names = list(angle.parameters)
    return np.array([angle.bind_all({name: columns[name][row] for name in names}) for row in range(rows)])
