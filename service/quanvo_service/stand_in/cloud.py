"""What IBM's cloud holds and answers. Each route is a method that returns (status, body)."""

import math
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

import jwt
import numpy as np

from quanvo_service.stand_in import billing, calibrations
from quanvo_service.stand_in.billing import Instance
from quanvo_service.stand_in.chip import Chip, NoiseScale
from quanvo_service.stand_in.jobs import Job

TOKEN = "stand-in-token-that-must-stay-secret"
FREE_INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/x:free::"
PAID_INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/x:paid::"

ROUTES = {
    "login": ("POST", "/identity/token"),
    "list_instances": ("POST", "/v3/resources/search"),
    "plan": ("GET", r"/cat/([\w-]+)"),
    "backends": ("GET", "/api/v1/backends"),
    "configuration": ("GET", r"/api/v1/backends/(\w+)/configuration"),
    "properties": ("GET", r"/api/v1/backends/(\w+)/properties"),
    "backend_status": ("GET", r"/api/v1/backends/(\w+)/status"),
    "quota": ("GET", "/api/v1/instances/usage"),
    "submit": ("POST", "/api/v1/jobs"),
    "find": ("GET", "/api/v1/jobs"),
    "status": ("GET", r"/api/v1/jobs/(\w+)"),
    "results": ("GET", r"/api/v1/jobs/(\w+)/results"),
    "cancel": ("POST", r"/api/v1/jobs/(\w+)/cancel"),
    "usage": ("GET", r"/api/v1/jobs/(\w+)/metrics"),
    "open_session": ("POST", "/api/v1/sessions"),
    "session": ("GET", r"/api/v1/sessions/(\w+)"),
    "close_session": ("PATCH", r"/api/v1/sessions/(\w+)"),
}

_UNITS_PER_SECOND = 0.016667  # IBM's resource units
_PERIOD = timedelta(days=28)

Answer: TypeAlias = tuple[int, Any]  # an HTTP status, and a body for JSON


@dataclass(frozen=True)
class Call:
    """What a route needs of a request."""

    instance: str  # its CRN
    query: dict[str, list[str]]
    body: Any  # parsed


class Missing(Exception):
    """The caller's instance has no such device, job or session."""


def error(status: int, message: str, code: int | None = None) -> Answer:
    return status, {"errors": [{"code": code or status, "message": message}]}


class Cloud:
    """One IBM account. Its behaviour is set by the attributes that `reset` lists."""

    def __init__(self, devices: Iterable[str], extra_noise: NoiseScale, seed: int) -> None:
        self.chips = {name: Chip(name, extra_noise, seed) for name in devices}
        self._seed = seed
        self.access_token = jwt.encode({"iat": int(time.time()), "exp": int(time.time()) + 10**6}, "k" * 32)
        self.reset()

    def reset(self) -> None:
        """Forget all jobs, and put the settings below back."""
        for chip in self.chips.values():
            chip.reset()
        self.jobs: dict[str, Job] = {}
        self.dry_runs: dict[str, Job] = {}
        self.sessions: dict[str, dict[str, Any]] = {}
        self.instances = {
            PAID_INSTANCE: Instance("paygo", billing.PAY_AS_YOU_GO),
            FREE_INSTANCE: Instance("free", billing.OPEN, limit_seconds=600),
        }
        self.withdrawn: set[str] = set()  # devices that have left the account; their jobs stay
        self.queue_lengths = dict.fromkeys(self.chips, 3)
        self.queue_seconds = 0.0  # math.inf holds jobs until `release`
        self.listing_lag = 0.0  # seconds before a search by tag shows a new job
        self.usage_lag = 0.0  # seconds for which a finished job's usage is pending
        self.billing_seed = self._seed
        self.scatter = 1.0  # of the bills, as a multiple of the reported one
        self.row_seconds: float | None = None  # replaces the fitted cost of a row; see WORST_ROW_SECONDS
        self.slowness = 1.0  # multiplies each bill
        self.failures: list[str | None] = []  # a reason for each of the next jobs, or None to let it succeed
        self.max_executions = 10_000_000
        self.submissions_per_minute = math.inf
        self.upload_bytes_per_second = math.inf
        self.has_retiring_fields = True  # `max_shots`, and usage in seconds beside resource units

    def release(self) -> None:
        """Run every job that is held in the queue."""
        self.queue_seconds = 0.0
        for job in list(self.jobs.values()):
            job.starts = min(job.starts, time.monotonic())

    @property
    def charged_seconds(self) -> float:
        return sum(job.charged_seconds for job in list(self.jobs.values()))

    def login(self, call: Call) -> Answer:
        if call.body.get("apikey") != [TOKEN]:
            return error(400, "Provided API key could not be found")
        return 200, {"access_token": self.access_token}

    def list_instances(self, call: Call) -> Answer:
        shared = {"tags": [], "doc": {"extensions": {"allocated": True}}}
        return 200, {
            "items": [
                {"crn": crn, "name": instance.name, "service_plan_unique_id": instance.plan.name, **shared}
                for crn, instance in self.instances.items()
            ]
        }

    def plan(self, call: Call, name: str) -> Answer:
        pricing = next(one.plan.pricing for one in self.instances.values() if one.plan.name == name)
        return 200, {
            "overview_ui": {"en": {"display_name": name}},
            "metadata": {"pricing": {"type": pricing}},
        }

    def _devices(self, call: Call) -> dict[str, Chip]:
        """List the caller's devices. A plan with dry runs also has their "mock" twins, which take those."""
        real = {name: chip for name, chip in self.chips.items() if name not in self.withdrawn}
        if not self.instances[call.instance].plan.has_dry_runs:
            return real
        return real | {name.replace("ibm", "mock", 1): chip for name, chip in real.items()}

    def _chip(self, call: Call, name: str) -> Chip:
        if name not in (devices := self._devices(call)):
            raise Missing
        return devices[name]

    def _job(self, call: Call, job_id: str) -> Job:
        job = self.jobs.get(job_id) or self.dry_runs.get(job_id)
        if job is None or job.instance != call.instance:
            raise Missing
        return job

    def _session(self, session_id: str) -> dict[str, Any]:
        if session_id not in self.sessions:
            raise Missing
        return self.sessions[session_id]

    def backends(self, call: Call) -> Answer:
        devices = [
            {
                "name": name,
                "class": "qpu" if name == chip.name else "mock",
                "status": {"name": "online"},
                "qubits": chip.configuration["n_qubits"],
                "queue_length": self.queue_lengths[chip.name],
            }
            for name, chip in self._devices(call).items()
            if name == chip.name or "include_mocks" in call.query
        ]
        return 200, {"devices": devices}

    def configuration(self, call: Call, name: str) -> Answer:
        configuration = self._chip(call, name).configuration | {"backend_name": name}
        if not self.has_retiring_fields:
            del configuration["max_shots"]
        return 200, configuration

    def properties(self, call: Call, name: str) -> Answer:
        at = next(map(datetime.fromisoformat, call.query.get("updated_before", [])), None)
        return 200, self._chip(call, name).properties(at)

    def backend_status(self, call: Call, name: str) -> Answer:
        waiting = self.queue_lengths[self._chip(call, name).name]
        return 200, {"state": True, "status": "active", "length_queue": waiting}

    def _used(self, crn: str) -> tuple[float, bool]:
        """An instance's seconds in this period, and whether they have reached its limit."""
        instance = self.instances[crn]
        own = (job.charged_seconds for job in list(self.jobs.values()) if job.instance == crn)
        used = instance.used_elsewhere + sum(own)
        return used, instance.limit_seconds is not None and used >= instance.limit_seconds

    def quota(self, call: Call) -> Answer:
        used, reached = self._used(call.instance)
        answer: dict[str, Any] = {"usage_limit_reached": reached}
        for name, seconds in (("consumed", used), ("limit", self.instances[call.instance].limit_seconds)):
            if seconds is not None:
                answer[f"usage_{name}_ru"] = seconds * _UNITS_PER_SECOND
                answer |= {f"usage_{name}_seconds": seconds} if self.has_retiring_fields else {}
        if reached:
            answer["time_available_at"] = (datetime.now(UTC) + _PERIOD).isoformat()
        return 200, answer

    def submit(self, call: Call) -> Answer:
        now, payload = time.monotonic(), call.body
        if sum(now - job.accepted_at < 60 for job in list(self.jobs.values())) >= self.submissions_per_minute:
            return error(429, "Too many requests")
        if "session_id" in payload and not self._session(payload["session_id"])["accepting_jobs"]:
            return error(400, "The session is closed")
        chip = self._chip(call, payload["backend"])
        is_dry_run = payload["backend"] != chip.name
        exhausted = self._used(call.instance)[1] and not is_dry_run
        if exhausted and not self.instances[call.instance].queues_past_limit:
            return error(409, "Usage exceeds the instance's limit")
        job = Job(payload, chip, call.instance, seed=len(self.jobs))
        if refusal := job.refusal(self.max_executions):
            return error(400, refusal)
        job.needed_seconds = self._bill(job)
        if not is_dry_run:
            job.starts = math.inf if exhausted else now + self.queue_seconds
            job.failure = self.failures.pop(0) if self.failures else None
        (self.dry_runs if is_dry_run else self.jobs)[job.id] = job
        return 200, {"id": job.id, "backend": payload["backend"]}

    def _bill(self, job: Job) -> int:
        meter = billing.PHOENIX if job.chip.name == calibrations.PHOENIX else billing.HERON
        meter = meter if self.row_seconds is None else replace(meter, row_seconds=self.row_seconds)
        luck = self.scatter * np.random.default_rng([self.billing_seed, len(self.jobs)]).normal(size=2)
        return round(self.slowness * meter.bill(job.rows, job.executions, job.running_seconds, luck))

    def find(self, call: Call) -> Answer:
        """The newest jobs come first."""
        tags, listed_before = set(call.query.get("tags", [])), time.monotonic() - self.listing_lag
        found = [
            job.summary()
            for job in reversed(list(self.jobs.values()))
            if job.instance == call.instance and tags <= set(job.tags) and job.accepted_at <= listed_before
        ]
        offset, limit = (int(call.query.get(name, [n])[0]) for name, n in (("offset", "0"), ("limit", "200")))
        return 200, {"jobs": found[offset : offset + limit], "count": len(found)}

    def status(self, call: Call, job_id: str) -> Answer:
        return 200, self._job(call, job_id).summary()

    def results(self, call: Call, job_id: str) -> Answer:
        job = self._job(call, job_id)
        return (200, job.results) if job.status == "Completed" else (204, None)

    def cancel(self, call: Call, job_id: str) -> Answer:
        job = self._job(call, job_id)
        if job.status != "Queued":
            return error(409, "The job has ended")
        job.cancelled = True
        return 204, None

    def usage(self, call: Call, job_id: str) -> Answer:
        job = self._job(call, job_id)
        times = {"timestamps": {"running": job.ran_at.isoformat()} if job.ran_at else {}}
        if not job.cancelled and time.monotonic() < job.starts + self.usage_lag:
            return 200, times | {"usage": {"status": "pending"}}
        units = {"value": job.charged_seconds * _UNITS_PER_SECOND, "unit": "resource_units"}
        details = [units | {"metric": {"id": "qpu", "value": job.charged_seconds}}]
        retiring = {"qpu_charge_time_seconds": job.charged_seconds} if self.has_retiring_fields else {}
        return 200, times | {"usage": {"status": "complete", **units, "details": details, **retiring}}

    def open_session(self, call: Call) -> Answer:
        asked, session_id = call.body, uuid.uuid4().hex
        if asked["mode"] == "dedicated" and not self.instances[call.instance].plan.has_sessions:
            return error(400, "You are not authorized to run a session when using the open plan", 1352)
        self.sessions[session_id] = asked | {"backend_name": asked["backend"], "accepting_jobs": True}
        return 200, {"id": session_id}

    def session(self, call: Call, session_id: str) -> Answer:
        session = self._session(session_id)
        return 200, session | {"id": session_id, "state": "open" if session["accepting_jobs"] else "closed"}

    def close_session(self, call: Call, session_id: str) -> Answer:
        self._session(session_id)["accepting_jobs"] = False
        return 204, None
