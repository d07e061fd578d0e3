"""Shots of wide, shallow circuits, from Aer's matrix product state. Nothing is truncated.

Its size is bounded beforehand: a bond can only grow by the gates that cross it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest, SimulationError
from quanvo_circuits.contract.options import BASIC_GATES
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.gates.decomposing import Placed, expand, operations

MAX_QUBITS = 100
MAX_BOND = 256

# Each is a sum of two products of one-qubit operators, so it doubles a bond at most. Others quadruple it.
_DOUBLING = {"cx", "cy", "cz", "ecr", "rxx", "ryy", "rzz", "rzx"}


@dataclass(frozen=True, eq=False)
class Chain:
    """A circuit whose qubits stand in a line, and whose gates join only neighbours."""

    circuit: QuantumCircuit  # with its noise, and the measurement of wire w into bit w
    slots: Array  # the binding's column for each of its parameters
    gate_seconds: float  # roughly, for one pass through the gates
    shot_seconds: float
    noisy: bool  # each shot then takes its own pass, with its own errors

    def seconds(self, shots: int) -> float:
        return 2e-3 + self.gate_seconds * (shots if self.noisy else 1) + self.shot_seconds * shots

    def sample(self, binding: Array, shots: int, seed: int) -> Array:
        """Draw bits of shape (shots, wires), before readout error."""
        bound = self.circuit.assign_parameters(binding[self.slots])
        result = _simulator().run(bound, shots=shots, seed_simulator=seed, memory=True).result()
        if not result.success:
            raise SimulationError(f"Aer failed: {result.status}")
        wires = self.circuit.num_clbits
        data = b"".join(int(shot, 16).to_bytes(-(-wires // 8), "little") for shot in result.data(0)["memory"])
        return np.unpackbits(np.frombuffer(data, np.uint8).reshape(shots, -1), 1, wires, "little")


@cache
def _simulator() -> AerSimulator:
    return AerSimulator(
        method="matrix_product_state",
        matrix_product_state_truncation_threshold=0.0,
        mps_sample_measure_algorithm="mps_probabilities",  # five times as quick as the default here
        max_parallel_threads=1,
    )


@cached
def chain_of(compiled: Compiled) -> Chain:
    """Lay a circuit out along a line. Raises `InvalidRequest` if it is too wide or too entangled."""
    from scipy.sparse import csr_array  # these are slow to import, and most shots need neither
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    count = compiled.circuit.num_qubits
    steps = list(_steps(compiled))
    if (used := len({qubit for _, qubits in steps for qubit in qubits})) > MAX_QUBITS:
        problem = f"gates act on {used} qubits, and shots can be drawn for {MAX_QUBITS}"
        raise InvalidRequest("circuit", problem, "Use fewer qubits, or shots=None on fast.", used)
    pairs = np.array([qubits for _, qubits in steps if len(qubits) == 2], np.int32).reshape(-1, 2)
    graph = csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    lines = list(range(count)), np.argsort(reverse_cuthill_mckee(graph)).tolist()
    (gate_seconds, bonds), places = min(((_cost(steps, line), line) for line in lines), key=lambda c: c[0][0])
    if gate_seconds == np.inf:
        problem = f"too entangled for shots: {used} qubits may need a bond dimension above {MAX_BOND}"
        remedy = "Use fewer layers of two-qubit gates, fewer qubits, or shots=None on fast."
        raise InvalidRequest("circuit", problem, remedy, used)

    circuit = QuantumCircuit(count, len(compiled.measured))
    for operation, qubits in steps:
        own = [places[qubit] for qubit in qubits]
        # Aer would leave the qubits where its own swaps put them, where the bound need not hold.
        way = range(min(own), max(own) - 1)
        for place in way:
            circuit.swap(place, place + 1)
        circuit.append(operation, [max(place, max(own) - 1) for place in own], copy=False)
        for place in reversed(way):
            circuit.swap(place, place + 1)
    circuit.measure([places[qubit] for qubit in compiled.measured], circuit.clbits)
    slots = np.array([parameter.index for parameter in circuit.parameters], dtype=np.intp)
    shot_seconds = sum(5e-7 + 2e-9 * 4.0**bond for bond in bonds)
    return Chain(circuit, slots, gate_seconds, shot_seconds, bool(compiled.errors))


def _steps(compiled: Compiled) -> Iterator[Placed]:
    for gate, qubits in operations(compiled.circuit):
        yield from expand(gate, qubits, lambda part: part.name in BASIC_GATES or part.name == "unitary")
        if error := compiled.errors.get((gate.name, qubits)):
            if len(qubits) > 2:
                problem = f"an error on {gate.name} spans {len(qubits)} qubits, and a wide circuit takes two"
                raise InvalidRequest("backend.noise", problem, "Put the noise on one- and two-qubit gates.")
            yield error.to_instruction(), qubits


def _cost(steps: Sequence[Placed], places: Sequence[int]) -> tuple[float, list[int]]:
    """Estimate the gates' seconds with each qubit at its place, and bound log₂ of each final bond."""
    bonds, seconds = [0] * (len(places) + 1), 2e-5 * len(steps)  # bond i lies just before place i
    for operation, qubits in steps:
        cuts = range(min(places[q] for q in qubits) + 1, max(places[q] for q in qubits) + 1)
        # A gate and its error act as one operator, which at most quadruples a bond.
        growth = 1 if operation.name in _DOUBLING or operation.name == "quantum_channel" else 2
        for cut in cuts:
            bonds[cut] = min(bonds[cut] + growth, bonds[cut - 1] + 1)
        for cut in reversed(cuts):
            bonds[cut] = min(bonds[cut], bonds[cut + 1] + 1)
            if 2 ** bonds[cut] > MAX_BOND:
                return np.inf, bonds
            seconds += (2e-5 + 1e-8 * 8.0 ** bonds[cut]) * (1 if len(cuts) == 1 else 8)
    return seconds, bonds
