"""Disjoint, well-calibrated regions of a chip for one circuit."""

from collections import Counter
from itertools import islice

import numpy as np
import rustworkx
from qiskit import QuantumCircuit
from qiskit.transpiler import CouplingMap, PassManager, TranspilerError
from qiskit.transpiler.passes import SabreLayout, Unroll3qOrMore

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices.device import Device
from quanvo_circuits.devices.routing import Region
from quanvo_circuits.gates.circuit import Circuit, Gate

_MAX_CANDIDATES = 20_000
_MAX_SEARCH_STEPS = 1_000_000
_PULSES_PER_GATE = 2  # on each qubit, around a two-qubit gate
_PULSE_GATES = ("sx", "u2")
_STAND_INS = {2: "cz", 3: "ccx", 4: "c3sx"}


def regions_for(device: Device, circuit: Circuit, options: BackendOptions) -> tuple[Region, ...]:
    """Choose the regions that these options use, best first.

    They depend only on the entangling gates, so a circuit has the same ones in every measurement basis.
    """
    if options.qubits:
        return (_checked(device, circuit, options.qubits),)
    regions = _regions(device, _skeleton(circuit), options.spacing)
    return regions if options.packed else regions[:1]


def _checked(device: Device, circuit: Circuit, qubits: Region) -> Region:
    for qubit in qubits:
        if qubit >= device.num_qubits:
            problem = f"{device.name} has qubits 0 to {device.num_qubits - 1}, got {qubit}"
            raise InvalidRequest("backend.qubits", problem, "Name qubits among those.", qubit)
        if not device.qubits[qubit].works:
            problem = f"qubit {qubit} of {device.name} is faulty"
            raise InvalidRequest(
                "backend.qubits", problem, "Name another, or leave `qubits` out for the best ones.", qubit
            )
    if len(qubits) < circuit.wires:
        problem = f"the circuit needs {circuit.wires} qubits, got {len(qubits)}"
        raise InvalidRequest("backend.qubits", problem, "Name more, or leave the choice to Quanvo.")
    return qubits


@cached
def _skeleton(circuit: Circuit) -> Circuit:
    entangling = (gate for gate in circuit.gates if len(gate.wires) > 1)
    gates = (Gate(_STAND_INS[len(gate.wires)], gate.wires) for gate in entangling)
    return Circuit(circuit.wires, 0, tuple(gates), ())


@cached
def _regions(device: Device, skeleton: Circuit, spacing: int) -> tuple[Region, ...]:
    chip = _Chip(device)
    if skeleton.wires <= chip.works.sum():
        circuit = PassManager(Unroll3qOrMore()).run(skeleton.to_qiskit())
        if regions := _pack(chip, circuit, list(range(skeleton.wires)), spacing):
            return regions
        if routed := _with_swaps(device, circuit):
            return _pack(chip, *routed, spacing) or (tuple(routed[1]),)
    problem = f"{device.name} has no {skeleton.wires} working qubits that are coupled as the circuit needs"
    raise InvalidRequest("circuit", problem, "Use a smaller circuit or a larger device.", skeleton.wires)


def _with_swaps(device: Device, circuit: QuantumCircuit) -> tuple[QuantumCircuit, list[int]] | None:
    """The circuit routed somewhere on the chip, and the qubits that it takes there."""
    coupling = CouplingMap(device.couplers)
    coupling.make_symmetric()
    try:
        routed = PassManager(SabreLayout(coupling, seed=0, swap_trials=8, layout_trials=8)).run(circuit)
    except TranspilerError:
        return None
    touched = {routed.find_bit(qubit).index for step in routed for qubit in step.qubits}
    return routed.decompose("swap"), sorted(touched.union(routed.layout.final_index_layout()))


class _Chip:
    """A device's error rates as arrays. A load is minus the logarithm of a fidelity."""

    def __init__(self, device: Device) -> None:
        size = device.num_qubits
        self.couplers = list(device.couplers)
        self.works = np.array([qubit.works for qubit in device.qubits])
        self.readout = np.array([qubit.readout_error for qubit in device.qubits])
        self.decay = np.array([qubit.decay_rate for qubit in device.qubits])
        self.pulse = np.full(size, np.inf)
        single = [gate for gate in device.gates if len(gate.qubits) == 1]
        pulses = [gate for gate in single if gate.name in _PULSE_GATES]
        for gate in pulses or sorted(single, key=lambda gate: gate.error):  # or else each qubit's worst gate
            self.pulse[gate.qubits] = gate.error
        self.works &= np.isfinite(self.pulse)
        self.error, self.seconds = np.zeros((2, size, size))
        for (a, b), gate in device.couplers.items():
            self.error[[a, b], [b, a]], self.seconds[[a, b], [b, a]] = gate.error, gate.seconds
        self.touches = np.eye(size, dtype=bool)
        for a, b in device.edges:
            self.touches[[a, b], [b, a]] = True

    def graph(self, free: Array) -> rustworkx.PyGraph:
        graph = rustworkx.PyGraph()
        graph.add_nodes_from(range(len(free)))
        graph.add_edges_from_no_data(self.couplers)
        graph.remove_nodes_from(np.flatnonzero(~free))
        return graph


class _Component:
    """Qubits that a circuit's gates connect, and the places on the chip that are wired like them."""

    def __init__(self, chip: _Chip, wires: list[int], pairs: Counter[tuple[int, ...]], depth: int) -> None:
        self.wires, self._chip, self._depth = wires, chip, depth
        own = [pair for pair in pairs if pair[0] in wires]
        self._pairs = np.array([list(map(wires.index, pair)) for pair in own], dtype=np.intp).reshape(-1, 2)
        self._counts = np.array([pairs[pair] for pair in own])
        self._limit = np.inf
        self._search(chip.works)

    def _search(self, free: Array) -> None:
        chip, pattern = self._chip, rustworkx.PyGraph()
        pattern.add_nodes_from(self.wires)
        pattern.add_edges_from_no_data(list(map(tuple, self._pairs)))
        mappings = rustworkx.vf2_mapping(
            chip.graph(free),
            pattern,
            subgraph=True,
            induced=False,
            id_order=False,
            call_limit=_MAX_SEARCH_STEPS,
        )
        found = [sorted(mapping, key=mapping.__getitem__) for mapping in islice(mappings, _MAX_CANDIDATES)]
        self._complete = len(found) < _MAX_CANDIDATES
        places = np.array(found, dtype=np.intp).reshape(-1, len(self.wires))
        a, b = places[:, self._pairs[:, 0]], places[:, self._pairs[:, 1]]
        loads = (chip.error[a, b] + _PULSES_PER_GATE * (chip.pulse[a] + chip.pulse[b])) @ self._counts
        loads += (chip.readout + _PULSES_PER_GATE * chip.pulse)[places].sum(axis=1)
        seconds = chip.seconds[a, b] @ self._counts * self._depth / max(1, self._counts.sum())
        loads += seconds * chip.decay[places].sum(axis=1)
        order = np.lexsort((*places.T, loads.round(12)))
        _, firsts = np.unique(np.sort(places[order], axis=1), axis=0, return_index=True)
        order = order[np.sort(firsts)]  # the best arrangement of each set of qubits
        self._places, self._loads = places[order], loads[order]

    def take(self, free: Array) -> Array | None:
        """Choose the best place at first, and from then on a good one that blocks few others."""
        left = free[self._places].all(axis=1) & (self._loads <= self._limit)
        if not left.any() and not self._complete:
            self._search(free)
            left = self._loads <= self._limit
        places, loads = self._places[left], self._loads[left]
        if not len(places):
            return None
        if self._limit == np.inf:
            self._limit = _worst_load(loads[0])
            return places[0]
        crowding = np.bincount(places.ravel(), minlength=len(free))[places].sum(axis=1)
        return places[np.argmin((2 * loads + np.log(crowding)).round(9))]


def _worst_load(best: float) -> float:
    """Limit a region to about twice the best one's error, and to 0.6 of its fidelity."""
    return best + min(best + 0.05, 0.5)


def _pack(chip: _Chip, circuit: QuantumCircuit, wires: list[int], spacing: int) -> tuple[Region, ...]:
    pairs = Counter(
        tuple(sorted(circuit.find_bit(qubit).index for qubit in step.qubits))
        for step in circuit
        if len(step.qubits) == 2
    )
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(circuit.num_qubits))
    graph.add_edges_from_no_data([(a, b) for a, b in pairs])
    groups = [sorted(group) for group in rustworkx.connected_components(graph) if group <= {*wires}]
    depth = circuit.depth(lambda step: len(step.qubits) == 2)
    components = [
        _Component(chip, group, pairs, depth) for group in sorted(groups, key=lambda g: (-len(g), g))
    ]

    free = chip.works.copy()
    regions: list[Region] = []
    while True:
        region = np.zeros(circuit.num_qubits, dtype=np.intp)
        for component in components:
            if (place := component.take(free)) is None:
                return tuple(regions)
            region[component.wires], free[place] = place, False
        regions.append(tuple(region[wires].tolist()))
        near = region[wires]
        for _ in range(spacing):
            near = np.flatnonzero(chip.touches[near].any(axis=0))
        free[near] = False
