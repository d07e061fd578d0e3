"""Qiskit's standard gates, in terms of those that every backend runs and shifts rightly."""

from collections.abc import Iterator
from functools import cache, reduce
from typing import TYPE_CHECKING, NamedTuple

from quanvo_circuits.contract.custom_spec import Step
from quanvo_circuits.contract.expressions import Expression, call

if TYPE_CHECKING:
    from qiskit.circuit import Instruction

# Both of Aer's methods run these, and the two-term shift rule holds for each of their angles. Given a
# parameter, Aer runs crx, cry, crz and cp at angle 0.
_ROTATIONS = {"rx", "ry", "rz", "p", "u", "rxx", "ryy", "rzz", "rzx"}
_FIXED = {"id", "x", "y", "z", "h", "s", "sdg", "t", "tdg", "sx", "sxdg", "cx", "cy", "cz", "ecr", "swap"}
_PLAIN = _ROTATIONS | _FIXED


class _Part(NamedTuple):
    name: str
    qubits: tuple[int, ...]  # positions among the whole gate's qubits
    angles: tuple[tuple[float, ...], ...]  # each is an offset, and a factor for each of the gate's parameters


def part_count(name: str) -> int:
    return 1 if name in _PLAIN else len(_parts(name))


def decompose(step: Step) -> list[Step]:
    """The same gate up to a global phase."""
    if step.name in _PLAIN:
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
def _parts(name: str) -> tuple[_Part, ...]:
    """Qiskit's own definition, in which every angle is an affine function of the gate's parameters."""
    from qiskit.circuit import ParameterExpression
    from qiskit.circuit.library import get_standard_gate_name_mapping

    gate = get_standard_gate_name_mapping()[name]

    def affine(angle: "float | ParameterExpression") -> tuple[float, ...]:
        if not isinstance(angle, ParameterExpression):
            return float(angle), *(0.0 for _ in gate.params)
        offset = angle.bind_all(dict.fromkeys(gate.params, 0.0))
        return float(offset), *(float(angle.gradient(param)) for param in gate.params)

    def expand(operation: "Instruction", qubits: tuple[int, ...]) -> Iterator[_Part]:
        if operation.name in _PLAIN:
            yield _Part(operation.name, qubits, tuple(map(affine, operation.params)))
            return
        definition = operation.definition
        for inner in definition:
            yield from expand(
                inner.operation, tuple(qubits[definition.find_bit(q).index] for q in inner.qubits)
            )

    return tuple(expand(gate, tuple(range(gate.num_qubits))))
