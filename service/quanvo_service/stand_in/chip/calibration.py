"""What a chip publishes about itself."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_GATES = {"id", "rz", "sx", "x", "cx", "cz", "ecr"}


class QubitCalibration(NamedTuple):
    t1: float
    t2: float
    zero_to_one: float  # the chance that a 0 is read as 1
    one_to_zero: float


class GateCalibration(NamedTuple):
    error: float
    seconds: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """A chip's configuration and properties, with all times in seconds."""

    family: str
    dt: float  # the unit of a delay
    couplers: list[tuple[int, int]]  # each with the lower qubit first
    qubits: list[QubitCalibration]
    gates: dict[tuple[str, tuple[int, ...]], GateCalibration]  # by name and qubits, with "measure"

    @classmethod
    def read(cls, configuration: dict[str, Any], properties: dict[str, Any]) -> Self:
        """Read a calibration from IBM's JSON."""
        qubits, gates = [], {}
        for gate in properties["gates"]:
            if gate["gate"] in _GATES:
                values = _values(gate["parameters"])
                own = GateCalibration(values.get("gate_error", 0), values.get("gate_length", 0))
                gates[gate["gate"], tuple(gate["qubits"])] = own
        for number, values in enumerate(map(_values, properties["qubits"])):
            t1, t2 = (values.get(name) or math.inf for name in ("T1", "T2"))
            flips = values["prob_meas1_prep0"], values["prob_meas0_prep1"]
            qubits.append(QubitCalibration(t1, min(t2, 2 * t1), *flips))
            gates["measure", (number,)] = GateCalibration(0, values.get("readout_length", 0))
        couplers = sorted({(min(pair), max(pair)) for pair in configuration.get("coupling_map") or ()})
        family = configuration.get("processor_type", {}).get("family", "")
        return cls(family, configuration["dt"] * 1e-9, couplers, qubits, gates)


def _values(entries: list[dict[str, Any]]) -> dict[str, float]:
    return {entry["name"]: entry["value"] * _SECONDS.get(entry["unit"], 1.0) for entry in entries}
