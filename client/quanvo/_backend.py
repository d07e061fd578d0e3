"""Where a model's quantum layers run."""

import secrets
import uuid
from dataclasses import dataclass
from typing import Any

from quanvo._transport import transport_to
from quanvo_circuits.arrays import Array
from quanvo_circuits.options import BackendOptions
from quanvo_circuits.request import CircuitSpec, Request, Target
from quanvo_circuits.result import Result, Usage


@dataclass
class TotalUsage:
    jobs: int = 0
    circuits: int = 0
    shots: int = 0
    qpu_seconds: float = 0.0

    def add(self, job: Usage) -> None:
        self.jobs += 1
        self.circuits += job.circuits
        self.shots += job.shots
        self.qpu_seconds += job.qpu_seconds


class Backend:
    """A backend with its options, in this process or behind the service at `url`."""

    def __init__(
        self, name: str = "fast", *, url: str | None = None, api_key: str | None = None, **options: Any
    ) -> None:
        self.options = BackendOptions.parse({"name": name, **options}, within="backend")
        if self.options.seed is None:
            self.options = self.options.replace(seed=secrets.randbits(63))
        self.url = url
        self.usage = TotalUsage()
        self._transport = transport_to(url, api_key)
        self._run_id = uuid.uuid4().hex
        self._calls = 0

    def next_stream(self) -> int:
        """A number for one forward job and its backward job, which keeps their noise apart from all others."""
        self._calls += 1
        return self._calls

    def _request(self, circuit: CircuitSpec | dict[str, Any], patches: Array, **fields: Any) -> Request:
        job = {"circuit": circuit, "patches": patches, "backend": self.options, "run": self._run_id}
        return Request.parse(job | fields)

    def run(
        self,
        circuit: CircuitSpec | dict[str, Any],
        patches: Array,
        *,
        stream: int | None = None,
        **fields: Any,
    ) -> Result:
        """Run one job. `fields` are a REST job's other fields, such as `gradients` and `cotangent`."""
        stream = self.next_stream() if stream is None else stream
        outcome = self._transport.run(self._request(circuit, patches, stream=stream, **fields))
        self.usage.add(outcome.usage)
        return outcome.result

    def quote(self, circuit: CircuitSpec | dict[str, Any], patches: Array, **fields: Any) -> Usage:
        """What `run` would use."""
        return self._transport.quote(self._request(circuit, patches, **fields))

    def backward_targets(self, inputs: bool, weights: bool) -> tuple[Target, ...]:
        """Those of a layer's gradients that take a job. "ideal" input gradients are computed locally."""
        targets: tuple[Target, ...] = ("weights",) if weights else ()
        return (*targets, "inputs") if inputs and self.options.input_gradient != "ideal" else targets

    def __deepcopy__(self, memo: dict[int, Any]) -> "Backend":
        """Copies of a model share their backend, and with it the run's cap, usage and fresh noise."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"url": None, "_transport": transport_to(None, None)}

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs to go on with the same noise and the same cap. No URL and no secret."""
        return {
            "run": self._run_id,
            "seed": self.options.seed,
            "calls": self._calls,
            "usage": vars(self.usage).copy(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._run_id, self._calls = state["run"], state["calls"]
        self.options = self.options.replace(seed=state["seed"])
        self.usage = TotalUsage(**state["usage"])
