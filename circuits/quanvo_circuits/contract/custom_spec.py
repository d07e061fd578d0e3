"""A user's circuit, as a request describes it."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from quanvo_circuits.caching import cached
from quanvo_circuits.contract import expressions
from quanvo_circuits.contract.arrays import Array, Shape, finite_array
from quanvo_circuits.contract.errors import InvalidRequest, NotFinite, shown
from quanvo_circuits.contract.expressions import Expression
from quanvo_circuits.contract.specs import MAX_ENCODED_WIRES
from quanvo_circuits.contract.values import Value, suggestion

MAX_QUBITS = 1024  # a circuit transpiled for a device names all of its qubits
MAX_GATES = 20_000
MAX_TERMS = 4096
MAX_PROBABILITY_QUBITS = 20
MAX_EXPRESSION_TEXT = 300_000
MAX_MAGNITUDE = 1e100  # of a parameter or coefficient, so that sums and squares of them stay finite

# Qiskit's standard gates, as (qubits, parameters).
GATES = {
    name: arity
    for arity, names in {
        (1, 0): "id x y z h s sdg t tdg sx sxdg",
        (1, 1): "rx ry rz p u1",
        (1, 2): "r u2",
        (1, 3): "u u3",
        (2, 0): "cx cy cz ch cs csdg csx dcx ecr swap iswap",
        (2, 1): "crx cry crz cp cu1 rxx ryy rzz rzx",
        (2, 2): "xx_plus_yy xx_minus_yy",
        (2, 3): "cu3",
        (2, 4): "cu",
        (3, 0): "ccx ccz cswap rccx",
        (4, 0): "c3sx rcccx",
    }.items()
    for name in names.split()
}
_PAULI_LABEL = re.compile("[IXYZ]*")


def _number_or_text(value: object) -> float | str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= MAX_MAGNITUDE:
        return float(value)
    raise ValueError(f'expected a finite number or an expression such as "2*x[0]", got {shown(value)}')


InputEncoding: TypeAlias = Literal["angle", "amplitude", "state"]
Qubit: TypeAlias = Annotated[int, Field(ge=0, lt=MAX_QUBITS)]
Parameter: TypeAlias = Annotated[
    float | str, PlainValidator(_number_or_text, float | str), Field(examples=[0.5, "2*x[0]"])
]
PauliSum: TypeAlias = Annotated[
    dict[str, Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]],
    Field(min_length=1, max_length=MAX_TERMS),
    BeforeValidator(lambda given: {given: 1.0} if isinstance(given, str) else given, str | dict[str, float]),
    Field(examples=["ZI", {"ZI": 0.5, "XX": 1}]),
]


class GateSpec(Value):
    """One of Qiskit's standard gates."""

    name: str = Field(max_length=100, examples=["rx", "cx"])
    qubits: tuple[Qubit, ...] = Field(max_length=4)
    params: tuple[Parameter, ...] = Field(
        (), max_length=4, description='Numbers, or expressions of the patch and weights: "2*x[0]*w[1]"'
    )


class Step(NamedTuple):
    """A gate whose parameters have been read into expressions."""

    name: str
    qubits: tuple[int, ...]
    params: tuple[Expression, ...]


class Term(NamedTuple):
    """A Pauli product in one output. Bit q of `x` is set for X or Y on qubit q, and of `z` for Z or Y."""

    output: int
    x: int
    z: int
    coefficient: float


@dataclass(frozen=True, eq=False)
class Structure:
    """A circuit read and checked, without its weights. Equal ones are one object, a cheap cache key."""

    qubits: int
    steps: tuple[Step, ...]
    terms: tuple[Term, ...]
    measure: tuple[int, ...]
    probabilities: tuple[int, ...]  # if there are any, their distribution is the output, and there is no term
    lengths: dict[str, int]  # the least that the expressions need of "x" and of "w"


class CustomSpec(Value):
    """Gates on |0…0⟩, or on the patch's amplitudes. The outputs are expectations or probabilities."""

    kind: Literal["custom"] = "custom"
    qubits: int = Field(ge=1, le=MAX_QUBITS, description="The number of qubits")
    gates: tuple[GateSpec, ...] = Field(
        max_length=MAX_GATES,
        fail_fast=True,
        description="Each the name of a standard gate, with its qubits and params in Qiskit's order",
    )
    weights: Annotated[Array, Shape("weights")] = Field(default_factory=lambda: np.zeros(0))
    observables: Annotated[tuple[PauliSum, ...], Field(fail_fast=True)] | None = Field(
        None,
        min_length=1,
        max_length=MAX_TERMS,
        description='Each "ZI" or {"ZI": 0.5, "XX": 1}, qubit 0 rightmost; null is Z on each of `measure`',
    )
    measure: Annotated[tuple[Qubit, ...], Field(fail_fast=True)] | None = Field(
        None, min_length=1, max_length=MAX_QUBITS, description="The qubit in each bit of a sample"
    )
    probabilities: Annotated[tuple[Qubit, ...], Field(fail_fast=True)] | None = Field(
        None,
        min_length=1,
        max_length=MAX_PROBABILITY_QUBITS,
        description="In place of observables, the chances of these qubits' outcomes; the first is bit 0",
    )
    encoding: InputEncoding = Field(
        "angle", description="state and amplitude start from the patch as amplitudes, as in CircuitLayer"
    )
    amplitudes: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], Field(fail_fast=True)] | None = (
        Field(
            None,
            min_length=1,
            max_length=2**MAX_ENCODED_WIRES,
            description="The patch's positions to encode; null is all",
        )
    )
    temperature: float = Field(1.0, gt=0, description="Of the amplitude encoding")
    inputs: int | None = Field(None, ge=0, description="The patch length, where the gates do not tell it")

    _structure: Structure | None = None  # `replace` hands it on, so new weights cost no second reading

    @property
    def structure(self) -> Structure:
        if (structure := self._structure) is None:  # pydantic reads a private attribute slowly
            observables = tuple(tuple(terms.items()) for terms in self.observables or ())
            structure = _read(self.qubits, self.gates, observables, self.measure, self.probabilities)
            self._structure = structure
        return structure

    @model_validator(mode="after")
    def _fields_suit_each_other(self) -> Self:
        if self.probabilities and self.observables:
            raise InvalidRequest("probabilities", "the circuit has observables too", "Give one of the two.")
        if self.encoding == "state" and self.temperature != 1:
            raise InvalidRequest("temperature", "x / ‖x‖ has none", 'Remove it, or use encoding="amplitude".')
        if self.amplitudes and self.encoding == "angle":
            raise InvalidRequest(
                "amplitudes", "nothing is encoded", 'Set encoding to "state" or "amplitude".'
            )
        if self.amplitudes and len(set(self.amplitudes)) < len(self.amplitudes):
            raise InvalidRequest("amplitudes", "a position is named twice", "Name each one once.")
        if len(self.weights) < (count := self.structure.lengths["w"]):
            problem = f"the gates use w[{shown(count - 1)}], got {len(self.weights)} weights"
            raise InvalidRequest("weights", problem, f"Give at least {shown(count)}.")
        if self.inputs is not None and self.inputs < (count := self._least_inputs):
            problem = f"the gates use x[{shown(count - 1)}], got {self.inputs}"
            raise InvalidRequest("inputs", problem, f"Give at least {shown(count)}, or leave it out.")
        return self

    @property
    def _least_inputs(self) -> int:
        return max(self.structure.lengths["x"], max(self.amplitudes or [-1]) + 1)

    def with_weights(self, weights: object) -> Self:
        """Copy the circuit with as many other weights. Only they are checked."""
        try:
            values = finite_array(weights, "weights")
            if len(values) != len(self.weights):
                raise ValueError(f"expected {len(self.weights)} values, got {len(values)}")
        except NotFinite as error:
            raise NotFinite("circuit.weights", error.problem, error.remedy) from None
        except ValueError as error:
            remedy = f"Give a list of {len(self.weights)} numbers."
            raise InvalidRequest("circuit.weights", str(error), remedy) from None
        return self.replace(weights=values)

    @property
    def wires(self) -> int:
        return self.qubits

    @property
    def outputs(self) -> int:
        if self.probabilities:
            return 2 ** len(self.probabilities)
        return len(self.observables or self.structure.measure)

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weights": self.weights.shape}

    def check_patch_length(self, length: int) -> None:
        expected = self._least_inputs if self.inputs is None else self.inputs
        if self.encoding != "angle":
            capacity = 2 ** min(self.qubits, MAX_ENCODED_WIRES)
            if not 1 <= (count := len(self.amplitudes or range(length))) <= capacity:
                problem = f"the amplitudes of {self.qubits} qubits hold 1 to {capacity} values, got {count}"
                remedy = f"n qubits hold 2ⁿ values, and at most {MAX_ENCODED_WIRES} can be encoded."
                raise InvalidRequest("patches", problem, remedy, length)
            if self.inputs is None and not self.amplitudes:
                expected = max(expected, length)
        if length != expected:
            problem = f"the circuit takes patches of {shown(expected)} values, got {length}"
            raise InvalidRequest("patches", problem, "Give each patch one value for each input.", length)


@cached
def _read(
    qubits: int,
    gates: tuple[GateSpec, ...],
    observables: tuple[tuple[tuple[str, float], ...], ...],
    measure: tuple[int, ...] | None,
    probabilities: tuple[int, ...] | None,
) -> Structure:
    text = sum(len(param) for gate in gates for param in gate.params if isinstance(param, str))
    if text > MAX_EXPRESSION_TEXT:
        problem = f"the expressions have {text:,} characters, and the limit is {MAX_EXPRESSION_TEXT:,}"
        raise InvalidRequest("gates", problem, "Compute the angles beforehand, and pass them in the patch.")
    steps = tuple(_step(gate, f"gates[{index}]", qubits) for index, gate in enumerate(gates))
    lengths = {"x": 0, "w": 0}
    for param in {param for step in steps for param in step.params}:
        for vector, position in expressions.variables(param):
            lengths[vector] = max(lengths[vector], position + 1)

    measure = measure or tuple(range(qubits))
    _check_qubits(measure, "measure", qubits)
    terms: tuple[Term, ...] = ()
    if probabilities:
        _check_qubits(probabilities, "probabilities", qubits)
    elif not observables:
        terms = tuple(Term(output, 0, 1 << qubit, 1.0) for output, qubit in enumerate(measure))
    elif (count := sum(map(len, observables))) > MAX_TERMS:
        problem = f"{count:,} Pauli terms are more than the limit of {MAX_TERMS:,}"
        raise InvalidRequest("observables", problem, "Split them over several jobs.")
    else:
        terms = tuple(_term(at, *term, qubits) for at, terms in enumerate(observables) for term in terms)
    return Structure(qubits, steps, terms, measure, probabilities or (), lengths)


def _step(gate: GateSpec, field: str, qubits: int) -> Step:
    if gate.name not in GATES:
        remedy = suggestion(gate.name, GATES) or f"The gates are {', '.join(GATES)}."
        if gate.name in ("measure", "reset"):
            remedy = "Every qubit starts at 0 and is measured once, after the last gate."
        raise InvalidRequest(f"{field}.name", f"{shown(gate.name)} is not a gate here", remedy, gate.name)
    for name, given, expected in zip(
        ("qubits", "params"), (gate.qubits, gate.params), GATES[gate.name], strict=True
    ):
        if len(given) != expected:
            remedy = f"Give a list of {expected}, in Qiskit's order." if expected else "Leave them out."
            raise InvalidRequest(f"{field}.{name}", f"{gate.name} takes {expected}, got {len(given)}", remedy)
    _check_qubits(gate.qubits, f"{field}.qubits", qubits)
    try:
        params = tuple(expressions.parse(param) if isinstance(param, str) else param for param in gate.params)
    except ValueError as error:
        remedy = 'Give a number, or a short expression such as "2*x[0] + w[1]".'
        raise InvalidRequest(f"{field}.params", str(error), remedy) from None
    return Step(gate.name, gate.qubits, params)


def _check_qubits(named: tuple[int, ...], field: str, qubits: int) -> None:
    if max(named) >= qubits or len(set(named)) < len(named):
        problem = f"expected different qubits from 0 to {qubits - 1}, got {shown(list(named))}"
        raise InvalidRequest(field, problem, "Count the circuit's qubits from 0, and name each once.")


def _term(output: int, label: str, coefficient: float, qubits: int) -> Term:
    if len(label) != qubits or not _PAULI_LABEL.fullmatch(label):
        problem = f"expected one of I, X, Y and Z for each of {qubits} qubits, got {shown(label)}"
        remedy = (
            f"Give a label such as {shown('Z'.rjust(qubits, 'I'))}, in which qubit 0 is the rightmost letter."
        )
        if label and not label.strip("01"):
            remedy += " For the chances of outcomes, use `probabilities`."
        raise InvalidRequest(f"observables[{output}]", problem, remedy)
    x, z = (int(label.translate(str.maketrans("IXYZ", bits)), 2) for bits in ("0110", "0011"))
    return Term(output, x, z, coefficient)
