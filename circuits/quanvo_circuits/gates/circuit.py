"""A measured circuit as plain, hashable data: the key under which its transpiled form is cached."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from quanvo_circuits.gates.distribution import Distribution
from quanvo_circuits.gates.readout import Readout

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


class Gate(NamedTuple):
    """One of Qiskit's standard gates. Its angles are columns of a binding (`slots`) or `constants`.

    A slot belongs to one angle of one gate, and the two-term shift rule holds for it. So only rx, ry,
    rz, p, u, u1, u2, u3, rxx, ryy, rzz and rzx take slots.
    """

    name: str
    wires: tuple[int, ...]
    slots: tuple[int, ...] = ()
    constants: tuple[float, ...] = ()


# A sum of (mask, coefficient) terms. A term is the product of Z on each wire whose bit is set in the mask.
Observable: TypeAlias = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Circuit:
    """Gates on |0…0⟩, then Z measured on every wire. Wire w is Qiskit's qubit w, and bit w of an outcome."""

    wires: int
    slots: int
    gates: tuple[Gate, ...]
    observables: tuple[Observable, ...]
    distribution: Distribution | None = None  # gives the outputs in place of the observables
    qubits: tuple[int, ...] = ()  # the user's number for each wire, where unused qubits were left out

    @property
    def outputs(self) -> int:
        return 2 ** len(self.distribution.wires) if self.distribution else len(self.observables)

    @cached_property
    def used_slots(self) -> frozenset[int]:
        return frozenset(slot for gate in self.gates for slot in gate.slots)

    @cached_property
    def _hash(self) -> int:
        return hash((self.wires, self.slots, self.gates, self.observables, self.distribution, self.qubits))

    def __hash__(self) -> int:
        return self._hash

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it takes, which the cache counts."""
        return 1000 + 300 * len(self.gates) + 150 * sum(map(len, self.observables))

    def qubits_of(self, wires: Iterable[int]) -> tuple[int, ...]:
        """Give the numbers by which the user and a noise model know these wires."""
        return tuple(self.qubits[wire] if self.qubits else wire for wire in wires)

    def to_qiskit(self) -> "QuantumCircuit":
        """Build the gates without the measurement. Slot i is the parameter `angle[i]`."""
        from qiskit.circuit import ParameterVector, QuantumCircuit
        from qiskit.circuit.library import get_standard_gate_name_mapping

        standard = get_standard_gate_name_mapping()
        angle = ParameterVector("angle", self.slots)
        circuit = QuantumCircuit(self.wires)
        for gate in self.gates:
            angles = [angle[slot] for slot in gate.slots] or gate.constants
            circuit.append(standard[gate.name].base_class(*angles), gate.wires, copy=False)
        return circuit


def z_on_each(wires: Iterable[int]) -> tuple[Observable, ...]:
    """Make the observable Z for each wire."""
    return tuple(((1 << wire, 1.0),) for wire in wires)


def as_read(observable: Observable, readouts: tuple[Readout, ...]) -> Observable:
    """Build the observable whose exact value is the mean that these readouts give for `observable`."""
    terms = dict(observable)
    for wire, (scale, offset) in enumerate(readouts):
        mapped: defaultdict[int, float] = defaultdict(float)
        for mask, coefficient in terms.items():
            if mask >> wire & 1:
                mapped[mask] += scale * coefficient
                if offset:
                    mapped[mask ^ 1 << wire] += offset * coefficient
            else:
                mapped[mask] += coefficient
        terms = mapped
    return tuple(terms.items())
