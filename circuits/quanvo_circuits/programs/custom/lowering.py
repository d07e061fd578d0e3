"""From a user's gates and observables to measured circuits: one for each setting, cut to its light cone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import Structure, Term
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.expressions import Expression
from quanvo_circuits.gates.circuit import Circuit, Gate
from quanvo_circuits.gates.distribution import Distribution
from quanvo_circuits.gates.readout import PERFECT
from quanvo_circuits.programs.custom.angles import Angles
from quanvo_circuits.programs.custom.decomposing import can_stay, decompose, part_count
from quanvo_circuits.programs.quanv.encoding import Encoding

MAX_SETTINGS = 256
MAX_LOWERED_GATES = 150_000


@dataclass(frozen=True, eq=False)
class Lowered:
    """The encoding takes the first slots, and `angles` gives the rest. The first circuit gives samples."""

    circuits: tuple[Circuit, ...]
    footprint: Circuit  # the gates of all light cones
    outputs: Array  # the output that each observable of each circuit is a part of
    expressions: tuple[Expression, ...]
    angles: Angles
    input_slots: tuple[int, ...]  # without the encoding's
    weight_slots: tuple[int, ...]
    wire_of: dict[int, int]  # for each of the user's qubits that is used


@dataclass
class _Setting:
    """A basis for some of the qubits, written as a `Term`'s, and the terms that it measures."""

    x: int = 0
    z: int = 0
    terms: list[Term] = field(default_factory=list)

    def suits(self, term: Term) -> bool:
        return not ((self.x ^ term.x) | (self.z ^ term.z)) & (self.x | self.z) & (term.x | term.z)

    @property
    def qubits(self) -> set[int]:
        return set(_bits(self.x | self.z))


@cached
def lower(
    structure: Structure,
    encoding: Encoding | None,
    whole_encoding: bool,
    sampled: bool,
    keep_idle: bool,
    noisy_gates: frozenset[str],
) -> Lowered:
    """Lower a circuit.

    With `whole_encoding`, a light cone holds all of the encoding's gates or none. `sampled` adds Z on the
    measured qubits to the first setting. `keep_idle` leaves wire q as qubit q. `noisy_gates` are not
    decomposed where that can be avoided, so that their noise finds them.
    """
    settings = _settings(structure.terms, _mask(structure.measure if sampled else structure.probabilities))
    first = encoding.slots if encoding else 0
    size = sum(part_count(step.name) for step in structure.steps) + len(encoding.gates if encoding else ())
    if size * len(settings) > MAX_LOWERED_GATES:
        problem = (
            f"{len(settings)} settings of {size:,} basic gates pass the limit of {MAX_LOWERED_GATES:,} gates"
        )
        raise InvalidRequest("circuit", problem, "Use fewer gates, or observables that share a basis.")

    gates, expressions = _basic_gates(structure, encoding, noisy_gates)
    whole = len(encoding.gates) if encoding and whole_encoding else 0
    cones = [_light_cone(gates, setting.qubits, whole) for setting in settings]
    used = set(range(structure.qubits)) if keep_idle else set().union(*(qubits for _, qubits in cones))
    wire_of = {qubit: wire for wire, qubit in enumerate(sorted(used or {0}))}
    on_wires = {
        at: gates[at]._replace(wires=tuple(wire_of[qubit] for qubit in gates[at].wires))
        for at in sorted(set().union(*(kept for kept, _ in cones)))
    }

    circuits: list[Circuit] = []
    outputs: list[int] = []
    for setting, (kept, _) in zip(settings, cones, strict=True):
        observables: dict[int, list[tuple[int, float]]] = {}
        for term in setting.terms or [Term(0, 0, 0, 0.0)]:  # a circuit has at least one observable
            mask = _mask(wire_of[qubit] for qubit in _bits(term.x | term.z))
            observables.setdefault(term.output, []).append((mask, term.coefficient))
        own = (*(on_wires[at] for at in kept), *_to_z_basis(setting, wire_of))
        slots, measured = first + len(expressions), tuple(map(tuple, observables.values()))
        circuits.append(Circuit(len(wire_of), slots, own, measured, qubits=tuple(wire_of)))
        outputs += observables
    if wires := tuple(wire_of[qubit] for qubit in structure.probabilities):
        distribution = Distribution(wires, (PERFECT,) * len(wires))
        circuits = [replace(circuits[0], observables=(), distribution=distribution)]
        outputs = [*range(2 ** len(wires))]
    angles = Angles(expressions)
    inputs, weights = (tuple(first + slot for slot in angles.slots_using(vector)) for vector in "xw")
    footprint = replace(circuits[0], gates=tuple(on_wires.values())) if circuits[1:] else circuits[0]
    return Lowered(
        tuple(circuits), footprint, np.array(outputs), tuple(expressions), angles, inputs, weights, wire_of
    )


def _settings(terms: Iterable[Term], sampled: int) -> list[_Setting]:
    """Group the terms that commute on every qubit. The widest are placed first, each where it fits."""
    settings = [_Setting(z=sampled)]
    for term in sorted(terms, key=lambda term: -(term.x | term.z).bit_count()):
        setting = next((setting for setting in settings if setting.suits(term)), None)
        if setting is None:
            if len(settings) == MAX_SETTINGS:
                problem = f"they take more than {MAX_SETTINGS} measurement settings"
                raise InvalidRequest("circuit.observables", problem, "Split them over several jobs.")
            settings.append(setting := _Setting())
        setting.x |= term.x
        setting.z |= term.z
        setting.terms.append(term)
    return settings


def _basic_gates(
    structure: Structure, encoding: Encoding | None, noisy_gates: frozenset[str]
) -> tuple[list[Gate], list[Expression]]:
    """List the gates on the user's qubits, and the expression in each slot after the encoding's."""
    gates: list[Gate] = []
    expressions: list[Expression] = []
    if encoding:
        # The encoding's wire 0 is the most significant bit, and Qiskit's qubit 0 the least.
        top = encoding.wires - 1
        gates = [gate._replace(wires=tuple(top - wire for wire in gate.wires)) for gate in encoding.gates]
    for step in structure.steps:
        for name, qubits, params in (
            [step] if step.name in noisy_gates and can_stay(step) else decompose(step)
        ):
            constants = tuple(param for param in params if isinstance(param, float))
            if len(constants) == len(params):
                gates.append(Gate(name, qubits, constants=constants))
            else:
                start = len(expressions) + (encoding.slots if encoding else 0)
                gates.append(Gate(name, qubits, tuple(range(start, start + len(params)))))
                expressions += params
    return gates, expressions


def _light_cone(gates: Sequence[Gate], qubits: set[int], whole: int) -> tuple[list[int], set[int]]:
    """Find the gates that can affect these qubits, and all their qubits. The first `whole` count as one."""
    kept = []
    for at in reversed(range(len(gates))):
        if at == whole - 1 and not qubits.isdisjoint(
            wires := {w for gate in gates[:whole] for w in gate.wires}
        ):
            qubits |= wires
        if not qubits.isdisjoint(gates[at].wires):
            qubits.update(gates[at].wires)
            kept.append(at)
    return kept[::-1], qubits


def _to_z_basis(setting: _Setting, wire_of: dict[int, int]) -> list[Gate]:
    """List the gates that rotate a setting's basis into Z: H for X, and √X for Y."""
    return [Gate("sx" if setting.z >> qubit & 1 else "h", (wire_of[qubit],)) for qubit in _bits(setting.x)]


def _mask(bits: Iterable[int]) -> int:
    return sum(1 << bit for bit in bits)


def _bits(mask: int) -> list[int]:
    bits = []
    while mask:
        bits.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return bits
