"""Qiskit's standard gates, in terms of those that every backend runs and shifts rightly."""

from functools import cache, reduce
from typing import NamedTuple

from quanvo_circuits.contract.custom_spec import Step
from quanvo_circuits.contract.expressions import Expression, call
from quanvo_circuits.contract.options import BASIC_GATES


class _BasicGate(NamedTuple):
    name: str
    qubits: tuple[int, ...]  # positions among the whole gate's qubits
    angles: tuple[tuple[float, ...], ...]  # each is an offset, and a factor for each of the gate's parameters


def part_count(name: str) -> int:
    """Count the basic gates that `decompose` makes of a gate."""
    return 1 if name in BASIC_GATES else len(_parts(name))


def can_stay(step: Step) -> bool:
    """Say whether a gate can run whole: its angles are fixed, or the two-term shift rule holds for them."""
    return step.name in (*BASIC_GATES, "u1", "u2", "u3") or all(isinstance(p, float) for p in step.params)


def decompose(step: Step) -> list[Step]:
    """Write a gate in basic gates, up to a global phase."""
    if step.name in BASIC_GATES:
        return [step]
    return [
        Step(
            part.name,
            tuple(step.qubits[position] for position in part.qubits),
            tuple(_combine(step.params, *angle) for angle in part.angles),
        )
        for part in _parts(step.name)
    ]


def _combine(params: tuple[Expression, ...], offset: float, *factors: float) -> Expression:
    terms = [call("*", factor, param) for factor, param in zip(factors, params, strict=True) if factor]
    if offset or not terms:
        terms.append(offset)
    return reduce(lambda total, term: call("+", total, term), terms)


@cache
def _parts(name: str) -> tuple[_BasicGate, ...]:
    """Expand a standard gate by Qiskit's definition, whose angles are affine in the gate's parameters."""
    from qiskit.circuit.library import get_standard_gate_name_mapping  # most circuits never need Qiskit here

    from quanvo_circuits.gates.decomposing import affine, expand

    gate = get_standard_gate_name_mapping()[name]
    parts = []
    for part, qubits in expand(gate, tuple(range(gate.num_qubits)), lambda part: part.name in BASIC_GATES):
        angles = (
            (offset, *(factors.get(param, 0.0) for param in gate.params))
            for offset, factors in map(affine, part.params)
        )
        parts.append(_BasicGate(part.name, qubits, tuple(angles)))
    return tuple(parts)
