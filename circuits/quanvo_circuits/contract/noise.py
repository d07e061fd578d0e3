"""Noise that a simulator adds: plain channels, and Aer's noise models as data."""

import base64
import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    model_validator,
)

from quanvo_circuits.contract.arrays import Array, finite_array
from quanvo_circuits.contract.custom_spec import GATES, MAX_QUBITS, Qubit
from quanvo_circuits.contract.errors import InvalidRequest, shown
from quanvo_circuits.contract.values import LargeValue, Value, is_none, suggestion

MAX_MODEL_NUMBERS = 2**19  # the model of a 156-qubit chip has about 200,000
_TOLERANCE = 1e-6


def _known_gate(name: str) -> str:
    if name not in GATES and name != "measure":
        remedy = suggestion(name, GATES) or "Name one of Qiskit's standard gates; labels are not kept."
        raise InvalidRequest("", f"{shown(name)} is not a gate here", remedy, name)
    return name


GateName: TypeAlias = Annotated[
    str, Field(max_length=100, examples=["sx", "cx"]), AfterValidator(_known_gate)
]
Chance: TypeAlias = Annotated[float, Field(ge=0, le=1)]


def _packed(kraus: object, info: ValidationInfo) -> object:
    """Write matrices as text. As lists, a chip's model would pass a service's limit on JSON values."""
    if isinstance(kraus, str):
        return kraus
    values = finite_array(kraus, "operators", "rows", "columns", "2")
    size = 2 ** _width(info.data.get("gate"))
    if values.shape[1:] != (size, size, 2):
        raise _wrong_shape(info.data.get("gate"), "")
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _width(gate: Any) -> int:
    return GATES.get(gate, (1, 0))[0]


def _wrong_shape(gate: Any, field: str) -> InvalidRequest:
    size = 2 ** _width(gate)
    problem = f"{gate} takes matrices of {size} rows and columns"
    return InvalidRequest(field, problem, f"Give an array of shape (operators, {size}, {size}, 2).")


class Noise(Value):
    """A one-wire channel that acts before measurement, or after gates on each of their wires."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"channel": "depolarizing", "p": 0.01}]})

    channel: Literal[
        "depolarizing", "amplitude_damping", "phase_flip", "bit_flip", "readout", "thermal_relaxation"
    ]
    p: Chance | None = Field(None, exclude_if=is_none, description="Of every channel but thermal_relaxation")
    at: Literal["end", "gates"] = "end"
    gates: tuple[GateName, ...] | None = Field(
        None, min_length=1, max_length=64, exclude_if=is_none, description="Act after these gates only"
    )
    t1: float | None = Field(None, gt=0, exclude_if=is_none, description="Of thermal_relaxation, in seconds")
    t2: float | None = Field(None, gt=0, exclude_if=is_none, description="At most 2·t1")
    duration: float | None = Field(None, ge=0, exclude_if=is_none, description="For which a wire relaxes")

    @model_validator(mode="before")
    @classmethod
    def _chosen_gates_say_where(cls, given: Any) -> Any:
        if not isinstance(given, dict) or (gates := given.get("gates")) is None:
            return given
        return {"at": "gates"} | given | {"gates": [gates] if isinstance(gates, str) else gates}

    @model_validator(mode="after")
    def _fields_suit_the_channel(self) -> Self:
        needed = ("t1", "t2", "duration") if self.channel == "thermal_relaxation" else ("p",)
        for field in ("p", "t1", "t2", "duration"):
            if (missing := getattr(self, field) is None) == (field in needed):
                problem = "this field is required" if missing else "this channel has no such field"
                raise InvalidRequest(field, problem, f"{self.channel} takes {', '.join(needed)}.")
        if self.t1 and self.t2 and self.t2 > 2 * self.t1:
            raise InvalidRequest(
                "t2", f"no qubit has a t2 above 2·t1 = {2 * self.t1:g}", "Give at most that.", self.t2
            )
        if self.channel == "readout" and self.at == "gates":
            raise InvalidRequest("at", "readout error touches no gate", 'Use "end", and no gates.', self.at)
        if self.gates and (self.at == "end" or "measure" in self.gates):
            remedy = 'Use "at": "end" for the measurement, and another channel for the gates.'
            raise InvalidRequest("gates", "a channel acts either after gates or at the end", remedy)
        return self

    @property
    def chance(self) -> float:
        """The probability `p`, or under thermal relaxation the chance that |1⟩ decays."""
        return -math.expm1(-(self.duration or 0) / self.t1) if self.t1 else self.p or 0.0

    @property
    def named_gates(self) -> frozenset[str]:
        return frozenset(self.gates or ())

    def follows(self, gate: str, qubits: tuple[int, ...]) -> bool:
        """Say whether the channel acts after this gate."""
        return self.at == "gates" and gate != "measure" and (self.gates is None or gate in self.gates)


class GateError(Value):
    """The channel after a gate, or before "measure"."""

    gate: GateName
    qubits: tuple[Qubit, ...] | None = Field(
        None, max_length=4, description="In the gate's order; null is all that have no error of their own"
    )
    kraus: Annotated[str, BeforeValidator(_packed, str | list[list[list[tuple[float, float]]]])] = Field(
        max_length=11 * MAX_MODEL_NUMBERS,
        description="Matrices of [real, imaginary], or their little-endian float64 values in base64",
    )

    @model_validator(mode="after")
    def _is_a_channel(self) -> Self:
        width = _width(self.gate)
        if self.qubits is not None and not len(self.qubits) == len(set(self.qubits)) == width:
            problem = f"{self.gate} acts on {width} different qubits, got {self.qubits}"
            raise InvalidRequest("qubits", problem, f"List {width}, or leave them out for all qubits.")
        try:
            operators = self.operators
        except ValueError:
            raise _wrong_shape(self.gate, "kraus") from None
        with np.errstate(all="ignore"):
            miss = abs(np.einsum("kji,kjl->il", operators.conj(), operators) - np.eye(2**width)).max()
        if not miss <= _TOLERANCE:
            problem = f"the sum of K†K misses the identity by {miss:.2g}, so probability is not kept"
            raise InvalidRequest("kraus", problem, "Give all operators, to at least seven digits.")
        return self

    @property
    def operators(self) -> Array:
        """The Kraus operators, with shape (operators, rows, columns)."""
        values = np.frombuffer(base64.b64decode(self.kraus, validate=True), "<c16")
        return values.reshape(-1, 2 ** _width(self.gate), 2 ** _width(self.gate))


class ReadoutError(Value):
    """The chances that a qubit is read wrongly."""

    qubit: Qubit | None = Field(None, description="null is all that have no error of their own")
    zero_to_one: Chance
    one_to_zero: Chance


class NoiseModelSpec(LargeValue):
    """One of Aer's noise models. A circuit is transpiled to `basis_gates`, and keeps its qubits' numbers."""

    channel: Literal["model"] = "model"
    basis_gates: tuple[GateName, ...] = Field(min_length=1, max_length=64)
    errors: tuple[GateError, ...] = Field((), max_length=20_000, fail_fast=True)
    readouts: tuple[ReadoutError, ...] = Field((), max_length=MAX_QUBITS + 1, fail_fast=True)

    _errors: dict[tuple[str, tuple[int, ...] | None], GateError]
    _readouts: dict[int | None, ReadoutError]

    @model_validator(mode="after")
    def _index(self) -> Self:
        require_small(sum(2 * error.operators.size for error in self.errors))
        if not self.errors and not self.readouts:
            raise InvalidRequest("", "the model touches no gate and no measurement", "Add an error to it.")
        self._errors = {(error.gate, error.qubits): error for error in self.errors}
        self._readouts = {error.qubit: error for error in self.readouts}
        for field, index in (("errors", self._errors), ("readouts", self._readouts)):
            if len(index) < len(getattr(self, field)):
                raise InvalidRequest(field, "two of them have the same place", "Compose them into one.")
        return self

    @property
    def at(self) -> Literal["gates"]:
        return "gates"

    @property
    def named_gates(self) -> frozenset[str]:
        return frozenset(error.gate for error in self.errors)

    def follows(self, gate: str, qubits: tuple[int, ...]) -> bool:
        """Say whether an error follows this gate. Readout errors count only where there are no others."""
        if not self.errors:
            return gate == "measure" and self.readout(qubits[0]) is not None
        return self.error(gate, qubits) is not None

    def error(self, gate: str, qubits: tuple[int, ...]) -> GateError | None:
        return self._errors.get((gate, qubits)) or self._errors.get((gate, None))

    def readout(self, qubit: int) -> ReadoutError | None:
        return self._readouts.get(qubit) or self._readouts.get(None)


def require_small(numbers: int) -> None:
    """Refuse a model whose Kraus operators hold more numbers than the limit."""
    if numbers > MAX_MODEL_NUMBERS:
        problem = (
            f"the model's errors hold at least {numbers:,} numbers, and the limit is {MAX_MODEL_NUMBERS:,}"
        )
        raise InvalidRequest(
            "", problem, "Leave out unused qubits, or give a whole chip as `target`.", numbers
        )


def _kind(given: object) -> str:
    is_model = isinstance(given, dict) and (given.get("channel") == "model" or "basis_gates" in given)
    return "NoiseModelSpec" if is_model or isinstance(given, NoiseModelSpec) else "Noise"


AnyNoise: TypeAlias = Annotated[
    Annotated[Noise, Tag("Noise")] | Annotated[NoiseModelSpec, Tag("NoiseModelSpec")], Discriminator(_kind)
]


def model_among(noise: Iterable[AnyNoise]) -> NoiseModelSpec | None:
    """Pick the noise model out of a backend's noise, if it has one."""
    return next((item for item in noise if isinstance(item, NoiseModelSpec)), None)
