"""A job of IBM's executor program: its checks, its cost and its results."""

import math
import time
import uuid
from functools import cached_property

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

OVERHEAD_SECONDS = 2
RAN_TOO_LONG = 1305


class Job:
    """Queued until `starts`, and over from then on. `failure` makes it end as Failed."""

    def __init__(self, payload, chip, seed, starts, slowness=1.0, failure=None):
        self.id = uuid.uuid4().hex[:20]
        self.payload = payload
        self.tags = payload.get("tags", [])
        self.chip = chip
        self.starts = starts
        self.failure = failure
        self.cancelled = False
        self._seed = seed
        self._slowness = slowness
        self._params = ParamsModel.model_validate(payload["params"])
        self.program, _ = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"].decoder(self._params)
        self.circuits = sum(item.size() for item in self.program.items)
        self.executions = self.circuits * self.program.shots

    def refusal(self, max_executions):
        if self.executions > max_executions:
            return f"The job has {self.executions} executions, and the limit is {max_executions}"
        if self.program.shots > self.chip.configuration["max_shots"]:
            return f"The number of shots exceeds the system limit of {self.chip.configuration['max_shots']}"
        if len(self.tags) > 8 or any(len(tag) > 86 for tag in self.tags):
            return "A job takes at most 8 tags of 86 characters"
        return next(filter(None, (self.chip.unsupported(item.circuit) for item in self.program.items)), None)

    @cached_property
    def _seconds(self):
        per_shot = sum(item.size() * self.chip.seconds_per_shot(item.circuit) for item in self.program.items)
        return self._slowness * (OVERHEAD_SECONDS + per_shot * self.program.shots)

    @property
    def state(self):
        if self.cancelled:
            return {"status": "Cancelled"}
        if time.monotonic() < self.starts:
            return {"status": "Queued"}
        if self.failure:
            return {"status": "Failed", "reason": self.failure, "reason_code": 9999}
        if self._seconds > self.payload.get("cost", math.inf):
            return {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": RAN_TOO_LONG}
        return {"status": "Completed"}

    @property
    def status(self):
        return self.state["status"]

    @property
    def charged_seconds(self):
        if self.cancelled or self.status == "Queued":
            return 0
        return OVERHEAD_SECONDS if self.failure else min(self._seconds, self.payload.get("cost", math.inf))

    def summary(self):
        return {
            "id": self.id,
            "backend": self.chip.name,
            "program": {"id": "executor"},
            "tags": self.tags,
            "state": self.state,
        }

    @cached_property
    def results(self):
        rng = np.random.default_rng(self._seed)
        sent = self._params.quantum_program.model_dump(
            mode="json", include={"passthrough_data", "semantic_role"}
        )
        data = [{"results": self._run(item, rng), "metadata": {}} for item in self.program.items]
        return {"schema_version": "v2.0", "data": data, "metadata": {"chunk_timing": []}, **sent}

    def _run(self, item, rng):
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            arrays = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, rng)
            values = arrays.pop("parameter_values")
        else:
            arrays, values = {}, item.circuit_arguments
        rows = values.reshape(item.size(), item.circuit.num_parameters).astype(float)
        for name, bits in self.chip.sample(item.circuit, rows, self.program.shots, rng).items():
            arrays[name] = bits.reshape(*item.shape, *bits.shape[1:])
        return {name: CompressedTensorModel.from_numpy(array).model_dump() for name, array in arrays.items()}
