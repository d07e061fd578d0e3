"""A device at one calibration, as plain data."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, Self

import orjson

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.errors import QuanvoError
from quanvo_circuits.contract.options import MAX_SHOTS
from quanvo_circuits.contract.target import TargetSpec
from quanvo_circuits.gates.readout import Readout

SNAPSHOT_FORMAT = 1

# Fractional gates stay off: a shifted rzz angle would leave its allowed range.
_NATIVE_GATES = {"rz", "sx", "x", "u1", "u2", "u3", "cx", "cz", "ecr"}
_OLD_NAMES = {"p": "u1", "u": "u3"}  # the properties of one device use the new ones
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_USUAL_REP_DELAY_MICROSECONDS = 250


class Qubit(NamedTuple):
    """A qubit's calibration. Times are in seconds, and None where the calibration has none."""

    works: bool
    t1: float | None
    t2: float | None
    zero_to_one: float
    one_to_zero: float
    readout_seconds: float

    @property
    def readout(self) -> Readout:
        return Readout.from_flips(self.zero_to_one, self.one_to_zero)

    @property
    def readout_error(self) -> float:
        return (self.zero_to_one + self.one_to_zero) / 2

    @property
    def decay_rate(self) -> float:
        """The process infidelity of one idle second."""
        return (0.25 / self.t1 if self.t1 else 0) + (0.5 / self.t2 if self.t2 else 0)


class NativeGate(NamedTuple):
    """One of a device's gates, with its measured error and its duration."""

    name: str
    qubits: tuple[int, ...]
    error: float
    seconds: float


@dataclass(frozen=True, repr=False)
class Device:
    """A chip's qubits and working gates. Equal calibrations compare equal, so they share every cache."""

    name: str
    calibrated_at: str  # ISO 8601, in UTC; empty for a user's target
    rep_delay: float  # seconds between executions
    max_shots: int | None  # IBM is retiring this limit
    qubits: tuple[Qubit, ...]
    gates: tuple[NativeGate, ...]  # only those that work
    edges: tuple[tuple[int, int], ...]  # every coupler, working or not
    positions: tuple[tuple[float, float], ...]  # empty where IBM gives none
    rep_delay_range: tuple[float, ...] = ()  # the shortest and the longest, where known

    def __hash__(self) -> int:
        return hash((self.name, self.calibrated_at))

    def __repr__(self) -> str:
        return f"<Device {self.name} at {self.calibrated_at}>"

    @classmethod
    def from_ibm(
        cls, configuration: Mapping[str, Any], properties: Mapping[str, Any], name: str | None = None
    ) -> Self:
        """Read IBM's JSON, or the `to_dict()` of a backend's configuration and properties."""
        qubits = tuple(_qubit(_values(entries)) for entries in properties["qubits"])
        names, gates = _NATIVE_GATES.intersection(configuration["basis_gates"]), []
        for gate in properties["gates"]:
            kind = _OLD_NAMES.get(gate["gate"], gate["gate"])
            if kind in names and all(qubits[qubit].works for qubit in gate["qubits"]):
                values = _values(gate["parameters"])
                error, seconds = values.get("gate_error", 0.0), values.get("gate_length", 0.0)
                if values.get("operational", True) and error < 1:  # 1 marks a failed calibration
                    gates.append(NativeGate(kind, tuple(gate["qubits"]), error, seconds))
        return cls(
            name or configuration["backend_name"],
            datetime.fromisoformat(str(properties["last_update_date"])).astimezone(UTC).isoformat(),
            (configuration.get("default_rep_delay") or _USUAL_REP_DELAY_MICROSECONDS) / 1e6,
            configuration.get("max_shots"),
            qubits,
            tuple(sorted(gates)),
            tuple(sorted({(min(pair), max(pair)) for pair in configuration.get("coupling_map") or ()})),
            tuple((x, y) for x, y in configuration.get("coords") or ()),
            tuple(microseconds / 1e6 for microseconds in configuration.get("rep_delay_range") or ()),
        )

    @staticmethod
    @cached
    def from_target(target: TargetSpec) -> "Device":
        """Make the device of a user's own chip."""
        qubits = tuple(
            Qubit(qubit.zero_to_one + qubit.one_to_zero < 1, **dict(qubit)) for qubit in target.qubits
        )
        gates = [NativeGate(**dict(gate)) for gate in target.gates]
        return Device(
            target.name,
            "",
            _USUAL_REP_DELAY_MICROSECONDS / 1e6,
            MAX_SHOTS,
            qubits,
            tuple(sorted(g for g in gates if g.error < 1 and all(qubits[qubit].works for qubit in g.qubits))),
            tuple(sorted({(min(gate.qubits), max(gate.qubits)) for gate in gates if len(gate.qubits) == 2})),
            (),
        )

    def snapshot(self) -> bytes:
        """Write the JSON from which `from_snapshot` makes an equal device."""
        *fields, delays = astuple(self)
        stored = {"format": SNAPSHOT_FORMAT, "device": fields, "rep_delay_range": delays}
        return orjson.dumps(stored, default=tuple)

    @staticmethod
    @cached
    def from_snapshot(snapshot: bytes) -> "Device":
        stored = orjson.loads(snapshot)
        if stored["format"] != SNAPSHOT_FORMAT:
            raise QuanvoError(f"a calibration in format {stored['format']} needs a newer Quanvo")
        name, calibrated_at, rep_delay, max_shots, qubits, gates, edges, positions = stored["device"]
        return Device(
            name,
            calibrated_at,
            rep_delay,
            max_shots,
            tuple(Qubit(*qubit) for qubit in qubits),
            tuple(NativeGate(gate, tuple(on), error, seconds) for gate, on, error, seconds in gates),
            tuple(map(tuple, edges)),
            tuple(map(tuple, positions)),
            tuple(stored.get("rep_delay_range", ())),
        )

    @property
    def num_qubits(self) -> int:
        return len(self.qubits)

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it takes, which the cache counts."""
        return 400 * (len(self.qubits) + len(self.gates))

    @cached_property
    def gate(self) -> dict[tuple[str, tuple[int, ...]], NativeGate]:
        """The working gates by name and qubits."""
        return {(gate.name, gate.qubits): gate for gate in self.gates}

    @cached_property
    def couplers(self) -> dict[tuple[int, int], NativeGate]:
        """A working two-qubit gate for each edge that has one."""
        return {(min(gate.qubits), max(gate.qubits)): gate for gate in self.gates if len(gate.qubits) == 2}

    @cached_property
    def coordinates(self) -> tuple[tuple[float, float], ...]:
        """Where to draw each qubit, about one unit from its neighbours."""
        if len(self.positions) == self.num_qubits:
            return self.positions
        import numpy as np
        import rustworkx

        graph = rustworkx.PyGraph()
        graph.add_nodes_from(range(self.num_qubits))
        graph.add_edges_from_no_data(self.edges)
        # Classical scaling: the plane in which distances along the couplers are best kept.
        squares = rustworkx.distance_matrix(graph) ** 2
        centring = np.eye(self.num_qubits) - 1 / self.num_qubits
        sizes, axes = np.linalg.eigh(np.pad(-centring @ squares @ centring / 2, (0, 1)))
        points = (axes * np.sqrt(sizes.clip(0)))[:-1, :-3:-1]
        return tuple(map(tuple, (points - points.min(axis=0)).round(2).tolist()))


def _values(entries: list[dict[str, Any]]) -> dict[str, float]:
    return {entry["name"]: entry["value"] * _SECONDS.get(entry["unit"], 1.0) for entry in entries}


def _qubit(values: dict[str, float]) -> Qubit:
    error = values.get("readout_error", 0.0)
    zero_to_one, one_to_zero = values.get("prob_meas1_prep0", error), values.get("prob_meas0_prep1", error)
    works = bool(values.get("operational", True)) and zero_to_one + one_to_zero < 1
    t1, t2 = values.get("T1") or None, values.get("T2") or None
    return Qubit(works, t1, t2, zero_to_one, one_to_zero, values.get("readout_length", 0.0))
