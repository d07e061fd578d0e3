"""One of IBM's chips: what it publishes, what it accepts, and what it measures."""

import copy
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit

from quanvo_service.stand_in.calibrations import published
from quanvo_service.stand_in.chip import kernel
from quanvo_service.stand_in.chip.calibration import Calibration
from quanvo_service.stand_in.chip.compiling import Compiler
from quanvo_service.stand_in.chip.noise import EFFECTS, ExtraNoise
from quanvo_service.stand_in.chip.schedule import TICK, WAITS, connected_parts, instructions, schedule

MAX_PART_QUBITS = 10

NoiseScale: TypeAlias = float | Mapping[str, float]


class Chip:
    """A simulated QPU. `ibm_fez` publishes the calibration of Qiskit's FakeFez, and so on.

    Args:
        extra_noise: multiplies all noise that the calibration leaves out. 1 gives the reported sizes, and 0
            the calibration alone. A mapping, such as `{"zz": 2}`, gives only the `EFFECTS` that it names.
        seed: decides that noise on each qubit and coupler, and the shots.
    """

    def __init__(self, name: str, extra_noise: NoiseScale = 1, seed: int = 0) -> None:
        self.name, self.seed, self._first_noise = name, seed, extra_noise
        self.configuration = published(name, "conf")
        self._history = [published(name, "props")]
        self._calibration = Calibration.read(self.configuration, self.properties())
        self.reset()

    def reset(self) -> None:
        """Go back to the first calibration and extra noise."""
        self.extra_noise = self._first_noise
        del self._history[1:]

    @property
    def extra_noise(self) -> dict[str, float]:
        """The multiple of its reported size at which each effect acts."""
        return self._scales

    @extra_noise.setter
    def extra_noise(self, scales: NoiseScale) -> None:
        scales = scales if isinstance(scales, Mapping) else dict.fromkeys(EFFECTS, scales)
        if unknown := sorted(scales.keys() - set(EFFECTS)):
            raise ValueError(f"extra_noise has no effect named {unknown[0]!r}. It has {', '.join(EFFECTS)}.")
        if wrong := [scale for scale in scales.values() if not 0 <= scale < math.inf]:
            raise ValueError(f"extra_noise must be a finite number of 0 or more, got {wrong[0]}")
        self._scales = {effect: scales.get(effect, 0.0) for effect in EFFECTS}

    def properties(self, at: datetime | None = None) -> dict[str, Any]:
        """The calibration that was the latest at this time, or is now, in IBM's JSON."""
        known = (one for one in self._history[:0:-1] if not at or _date(one) <= at)
        return next(known, self._history[0])

    def recalibrate(self, readout_factor: float) -> None:
        """Multiply every readout error by this factor from now on, and publish a calibration that says so."""
        properties = copy.deepcopy(self.properties())
        properties["last_update_date"] = datetime.now(UTC).isoformat()
        for entry in (entry for qubit in properties["qubits"] for entry in qubit):
            if entry["name"] in ("readout_error", "prob_meas0_prep1", "prob_meas1_prep0"):
                entry["value"] = min(readout_factor * entry["value"], max(entry["value"], 0.5))
        self._history.append(properties)

    def unsupported(self, circuit: QuantumCircuit) -> str | None:
        """Why the chip cannot run a circuit, if it cannot."""
        measured: set[int] = set()
        for step, qubits in instructions(circuit):
            if step.name in WAITS:
                continue
            if (step.name, qubits) not in self._calibration.gates:
                return f"The instruction {step.name} on qubits {qubits} is not supported by the target system"
            if not measured.isdisjoint(qubits):
                return "The stand-in cannot use a qubit again after measuring it"
            measured.update(qubits if step.name == "measure" else ())
        width = max(map(len, connected_parts(schedule(circuit, self._calibration))), default=0)
        if width > MAX_PART_QUBITS:
            return f"The stand-in simulates at most {MAX_PART_QUBITS} connected qubits, and this has {width}"
        return None

    def duration(self, circuit: QuantumCircuit) -> float:
        """The seconds from a circuit's first gate to the end of its measurement."""
        return -TICK * min((event.start for event in schedule(circuit, self._calibration)), default=0)

    def during_job(self, number: int, at: datetime | None = None) -> "ChipDuringJob":
        """The chip as a job meets it at this time. Each job's `number` gives other drift and shots."""
        calibration = Calibration.read(self.configuration, self.properties(at))
        own_seed = [self.seed, zlib.crc32(self.name.encode())]
        of_chip, of_job = np.random.default_rng([*own_seed, 1]), np.random.default_rng([*own_seed, 2, number])
        return ChipDuringJob(calibration, ExtraNoise.draw(calibration, self._scales, of_chip, of_job), of_job)


@dataclass(frozen=True, eq=False)
class ChipDuringJob:
    calibration: Calibration
    noise: ExtraNoise
    rng: np.random.Generator

    def sample(self, circuit: QuantumCircuit, values: NDArray, shots: int) -> dict[str, NDArray]:
        """Each register's bits, of shape (rows, shots, bits), for `values` of shape (rows, parameters)."""
        parameters = list(circuit.parameters)
        compiler = Compiler(schedule(circuit, self.calibration), parameters, self.calibration, self.noise)
        if compiler.curved_angles:
            rows = (dict(zip(parameters, row, strict=True)) for row in values.tolist())
            values = np.hstack(
                [values, [[one.bind_all(row) for one in compiler.curved_angles] for row in rows]]
            )
        bits = np.zeros((len(values), shots, circuit.num_clbits), dtype=bool)
        kernel.sample(compiler.compile(), values, bits, self.rng)
        if [list(register) for register in circuit.cregs] == [circuit.clbits]:  # the usual case needs no copy
            return {circuit.cregs[0].name: bits}
        return {
            register.name: bits[..., [circuit.find_bit(bit).index for bit in register]]
            for register in circuit.cregs
        }


def _date(properties: dict[str, Any]) -> datetime:
    return datetime.fromisoformat(properties["last_update_date"])
