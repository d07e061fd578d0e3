"""A user's own chip, as a request describes it."""

from typing import Self

from pydantic import Field, model_validator

from quanvo_circuits.contract.custom_spec import GATES, MAX_QUBITS, Qubit
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.noise import Chance, GateName
from quanvo_circuits.contract.values import LargeValue, Value

MAX_TARGET_GATES = 20_000
# Aer runs the other gates that take an angle wrongly or not at all, once that angle is a parameter.
ROTATIONS = ("rx", "ry", "rz", "r", "p", "u", "u1", "u2", "u3", "rxx", "ryy", "rzz", "rzx")
NATIVE_GATES = tuple(
    name for name, (qubits, angles) in GATES.items() if qubits <= 2 and (not angles or name in ROTATIONS)
)


class TargetQubit(Value):
    """A qubit's calibration. Times are in seconds."""

    t1: float | None = Field(None, gt=0)
    t2: float | None = Field(None, gt=0)
    zero_to_one: Chance = Field(0.0, description="The chance that 0 reads as 1")
    one_to_zero: Chance = 0.0
    readout_seconds: float = Field(0.0, ge=0, le=1000)


class TargetGate(Value):
    """One of Qiskit's standard gates, on qubits that can run it."""

    name: GateName
    qubits: tuple[Qubit, ...] = Field(min_length=1, max_length=2)
    error: Chance = Field(0.0, description="The average infidelity; 1 marks a gate that does not work")
    seconds: float = Field(0.0, ge=0, le=1000)


class TargetSpec(LargeValue):
    """A chip to simulate: what Quanvo takes from a Qiskit `Target`."""

    name: str = Field("target", min_length=1, max_length=64)
    qubits: tuple[TargetQubit, ...] = Field(min_length=1, max_length=MAX_QUBITS, fail_fast=True)
    gates: tuple[TargetGate, ...] = Field(min_length=1, max_length=MAX_TARGET_GATES, fail_fast=True)

    @model_validator(mode="after")
    def _gates_fit(self) -> Self:
        seen = set()
        for index, gate in enumerate(self.gates):
            if gate.name not in NATIVE_GATES:
                remedy = f"The choices are {', '.join(NATIVE_GATES)}."
                raise InvalidRequest(f"gates[{index}].name", f"{gate.name} cannot be a native gate", remedy)
            width, last = GATES[gate.name][0], len(self.qubits) - 1
            if not len(gate.qubits) == len(set(gate.qubits)) == width or max(gate.qubits) > last:
                problem = f"expected {width} different qubits from 0 to {last}, got {list(gate.qubits)}"
                raise InvalidRequest(
                    f"gates[{index}].qubits", problem, "Count qubits from 0, and name each once."
                )
            if (gate.name, gate.qubits) in seen:
                raise InvalidRequest(f"gates[{index}]", "this gate is listed twice", "Remove one.")
            seen.add((gate.name, gate.qubits))
        return self
