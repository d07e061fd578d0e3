"""A job of IBM's executor program: its checks, its cost and its results."""

import base64
import math
import time
import uuid
import zlib
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from quanvo_service.stand_in.chip import Chip, ChipDuringJob

RAN_TOO_LONG = 1305
_FAILED_JOB_SECONDS = 2


class Job:
    """A job that is queued until `starts`, and over from then on."""

    def __init__(self, payload: dict[str, Any], chip: Chip, instance: str, seed: int) -> None:
        self.id = uuid.uuid4().hex[:20]
        self.payload, self.chip, self.instance, self._seed = payload, chip, instance, seed
        self.tags: list[str] = payload.get("tags", [])
        self.accepted_at = self.starts = time.monotonic()
        self.needed_seconds = 0  # its bill, if its cap lets it finish
        self.failure: str | None = None  # makes it end as Failed, for this reason
        self.cancelled = False
        self._params = ParamsModel.model_validate(payload["params"])
        self.program, options = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"].decoder(self._params)
        usual, asked = chip.configuration["default_rep_delay"] / 1e6, options.execution.rep_delay
        self.rep_delay: float = usual if asked is None else asked
        self.rows: int = sum(item.size() for item in self.program.items)
        self.executions: int = self.rows * self.program.shots

    def refusal(self, max_executions: int) -> str | None:
        """Why IBM would answer this job with a 400."""
        configuration = self.chip.configuration
        shortest, longest = configuration["rep_delay_range"]
        if self.executions > max_executions:
            return f"The job has {self.executions} executions, and the limit is {max_executions}"
        if self.program.shots > configuration["max_shots"]:
            return f"The number of shots exceeds the system limit of {configuration['max_shots']}"
        if not shortest / 1e6 <= self.rep_delay <= longest / 1e6:
            return f"The rep_delay must lie between {shortest} and {longest} microseconds"
        if len(self.tags) > 8 or any(len(tag) > 86 for tag in self.tags):
            return "A job takes at most 8 tags of 86 characters"
        return next(filter(None, (self.chip.unsupported(item.circuit) for item in self.program.items)), None)

    @property
    def running_seconds(self) -> float:
        """The time of all its circuits, with the delay before each."""
        circuits = sum(item.size() * self.chip.duration(item.circuit) for item in self.program.items)
        return circuits * self.program.shots + self.executions * self.rep_delay

    @property
    def _cap(self) -> float:
        return self.payload.get("cost", math.inf)

    @property
    def state(self) -> dict[str, Any]:
        if self.cancelled:
            return {"status": "Cancelled"}
        if time.monotonic() < self.starts:
            return {"status": "Queued"}
        if self.failure:
            return {"status": "Failed", "reason": self.failure, "reason_code": 9999}
        if self.needed_seconds > self._cap:  # IBM's own text for this can be garbled too
            return {"status": "Cancelled", "reason": "Error code 1305; {}", "reason_code": RAN_TOO_LONG}
        return {"status": "Completed"}

    @property
    def status(self) -> str:
        return self.state["status"]

    @property
    def charged_seconds(self) -> float:
        if self.cancelled or self.status == "Queued":
            return 0
        return _FAILED_JOB_SECONDS if self.failure else min(self.needed_seconds, self._cap)

    @property
    def ran_at(self) -> datetime | None:
        """When it left the queue, if it has."""
        ago = time.monotonic() - self.starts
        return None if self.cancelled or ago < 0 else datetime.now(UTC) - timedelta(seconds=ago)

    def summary(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "backend": self.chip.name,
            "program": {"id": "executor"},
            "tags": self.tags,
            "cost": self.payload.get("cost"),
            "state": self.state,
        }

    @cached_property
    def results(self) -> dict[str, Any]:
        chip = self.chip.during_job(self._seed, self.ran_at)
        sent = self._params.quantum_program.model_dump(
            mode="json", include={"passthrough_data", "semantic_role"}
        )
        data = [{"results": self._run(item, chip), "metadata": {}} for item in self.program.items]
        return {"schema_version": "v2.0", "data": data, "metadata": {"chunk_timing": []}, **sent}

    def _run(self, item: Any, chip: ChipDuringJob) -> dict[str, Any]:
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            arrays = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, chip.rng)
            values = arrays.pop("parameter_values")
        else:
            arrays, values = {}, item.circuit_arguments
        rows = values.reshape(item.size(), item.circuit.num_parameters)
        for name, bits in chip.sample(item.circuit, rows, self.program.shots).items():
            arrays[name] = bits.reshape(*item.shape, *bits.shape[1:])
        return {name: _tensor(array) for name, array in arrays.items()}


def _tensor(array: np.ndarray) -> dict[str, Any]:
    """Write an array as IBM does. Shots stay uncompressed: that would take longer than simulating them."""
    if array.dtype != bool:
        return CompressedTensorModel.from_numpy(array).model_dump()
    packed = zlib.compress(np.packbits(array, bitorder="little").tobytes(), level=0)
    return {"data": base64.b64encode(packed).decode(), "shape": array.shape, "dtype": "bool"}
