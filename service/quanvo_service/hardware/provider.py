"""Every call to IBM. All of them block, and fail only with the errors of `failures`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from qiskit.primitives import PrimitiveResult
from qiskit_ibm_runtime import Batch, Estimator, IBMBackend, RuntimeJobV2, Sampler
from qiskit_ibm_runtime.accounts import AccountManager, AccountNotFoundError
from qiskit_ibm_runtime.api.client import RuntimeClient
from qiskit_ibm_runtime.exceptions import IBMInputValueError
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.quotes import Instance
from quanvo_circuits.devices import Device
from quanvo_service.hardware.account import QpuStatus
from quanvo_service.hardware.connection import SafeRuntimeService, Submission, joined_batch, submission
from quanvo_service.hardware.failures import (
    REFUSALS,
    MaybeAccepted,
    Missing,
    OutOfTime,
    ProviderError,
    Rejected,
    refusal_in,
)

Status = Literal["queued", "running", "done", "failed"]
Pubs: TypeAlias = Sequence[tuple[Any, ...]]

# A status that is not listed is never final.
_STATUSES: dict[str, Status] = {
    "running": "running",
    "completed": "done",
    "failed": "failed",
    "cancelled": "failed",
}
_RAN_TOO_LONG = "1305"  # IBM's text for it can be garbled
_STARTED_NO_JOB = REFUSALS | {401, 404, 429}
_UNAUTHORIZED_TRIES = 3  # a login can expire on the way, but not that often in a row
_SECONDS_PER_UNIT = 60  # IBM fixes no rate, so this serves only where a reply has nothing but resource units
_CREDENTIAL = re.compile(r"(?i)\b(bearer|apikey)[ =]\S+")


class State(NamedTuple):
    status: Status
    reason: str
    ran_too_long: bool  # IBM stopped it at its cap


class Listed(NamedTuple):
    """A job that a search found."""

    id: str
    device: str
    tags: list[str]


class Provider:
    """The account in Qiskit's own variables or saved account. It connects on first use."""

    def __init__(self, api_url: str | None, read_seconds: float) -> None:
        self._api_url, self._read_seconds = api_url, read_seconds
        self._backends: dict[str, IBMBackend] = {}
        self._unauthorized: Counter[str] = Counter()  # by action
        self._token = ""

    @cached_property
    def _service(self) -> SafeRuntimeService:
        try:
            account = AccountManager.get()
        except AccountNotFoundError:
            raise Rejected(
                "The service has no IBM account. Set QISKIT_IBM_TOKEN or save an account with Qiskit, "
                "where its hardware worker runs."
            ) from None
        self._token = account.token
        return SafeRuntimeService(account, self._api_url, self._read_seconds)

    @property
    def _client(self) -> RuntimeClient:
        return self._service.rest_client()

    def _backend(self, name: str) -> IBMBackend:
        if name not in self._backends:
            self._backends[name] = self._service.backend(name)
        return self._backends[name]

    def _cleaned(self, text: str) -> str:
        text = text.replace(self._token, "[token]") if self._token else text
        return _CREDENTIAL.sub("[token]", text)[:600]

    @contextmanager
    def _calling(self, action: str) -> Iterator[None]:
        """Turn any error into a `ProviderError`, without its cause, which can hold the token."""
        try:
            yield
        except ProviderError:
            raise
        except Exception as error:
            status, reason = refusal_in(error) or (None, str(error))
            self._unauthorized.update([action] if status == 401 else [])
            lasting = status in REFUSALS or (
                status == 401 and self._unauthorized[action] >= _UNAUTHORIZED_TRIES
            )
            kind = Missing if status in (404, 410) else Rejected if lasting else ProviderError
            raise kind(f"Could not {action}: {self._cleaned(reason)}") from None
        self._unauthorized.pop(action, None)

    def instance(self) -> Instance:
        """Return the instance that pays for jobs, with the time that it has left."""
        with self._calling("read the instance's usage"):
            crn, usage = self._service.active_instance(), self._client.cloud_usage()
            listed = next(one for one in self._service.instances() if one["crn"] == crn)
            limit, used = (_instance_seconds(usage, name) for name in ("limit", "consumed"))
            left = None if limit is None else max(0, limit - (used or 0))
            return Instance(
                name=listed["name"],
                plan=listed["plan"],
                free=listed["pricing_type"] == "free",
                seconds_left=0 if usage.get("usage_limit_reached") else left,
                more_time_at=usage.get("time_available_at"),
            )

    def devices(self) -> list[QpuStatus]:
        with self._calling("list IBM's devices"):
            listed = self._client.list_backends(include_mocks=True)
            # A dry run is a job on the device's twin, which only some plans can see.
            twins = {one["name"].replace("mock", "ibm", 1) for one in listed if one.get("class") == "mock"}
            return [
                QpuStatus(**one, online=one["status"]["name"] == "online", has_dry_runs=one["name"] in twins)
                for one in listed
                if one.get("class") != "mock"
            ]

    def calibrated(self, name: str, at: datetime | None = None) -> Device:
        """Return the device at its current calibration, or at the last one before `at`."""
        with self._calling(f"read the calibration of {name}"):
            self._backends.pop(name, None)  # its target is out of date
            configuration = self._client.backend_configuration(name, refresh=True)
            return Device.from_ibm(configuration, self._client.backend_properties(name, at), name)

    def during(self, job_id: str, planned: Device) -> Device:
        """Return the device at the calibration under which a job ran, or as `planned` if IBM will not say."""
        with suppress(Rejected), self._calling(f"read when IBM's job {job_id} ran"):
            if began := (self._client.job_metadata(job_id).get("timestamps") or {}).get("running"):
                return self.calibrated(planned.name, datetime.fromisoformat(began))
        return planned

    def queue_length(self, name: str) -> int:
        with self._calling(f"read the queue of {name}"):
            return self._client.backend_status(name)["pending_jobs"]

    def submit(
        self,
        pubs: Pubs,
        options: BackendOptions,
        *,
        device: str,
        tags: Sequence[str],
        estimate: float,
        max_seconds: int,
        batch_id: str | None,
        before_sending: Callable[[], None],
    ) -> str:
        """Send one job, once, and return its id. `before_sending` runs last, and can stop it by raising."""
        if shortfall := self.instance().shortfall(estimate):
            raise OutOfTime(shortfall)
        watched = Submission(before_sending)
        token = submission.set(watched)
        try:
            with self._needing(device), self._calling("submit the job"):
                primitive = self._primitive(device, options, batch_id)
                primitive.options.environment.job_tags = ["quanvo", *tags]
                primitive.options.max_execution_time = max_seconds
                return self._run(primitive, pubs, device)
        except ProviderError as error:
            if watched.sent and watched.status not in _STARTED_NO_JOB:
                raise MaybeAccepted(str(error)) from None
            raise
        finally:
            submission.reset(token)

    def dry_run(self, pubs: Pubs, options: BackendOptions, device: str) -> str:
        """Have IBM check and price a job for free, without running it. Returns the id of that dry run."""
        with self._needing(device), self._calling("make a dry run"):
            return self._run(self._primitive(device, options, None), pubs, device, dry_run=True)

    @contextmanager
    def _needing(self, device: str) -> Iterator[None]:
        """Tell a device that has left the account from an outage. The library reports both alike."""
        try:
            yield
        except ProviderError:
            if self._has_lost(device):
                raise Missing(f"The IBM account no longer has the device {device}.") from None
            raise

    def _has_lost(self, device: str) -> bool:
        with suppress(ProviderError):
            return all(listed.name != device for listed in self.devices())
        return False

    def _run(self, primitive: Sampler | Estimator, pubs: Pubs, device: str, dry_run: bool = False) -> str:
        target = self._backend(device).target
        if problem := next(filter(None, (is_isa_circuit(pub[0], target) for pub in pubs)), None):
            raise Rejected(f"{device} no longer fits the circuit. {problem}")
        try:
            return primitive.run(pubs, dry_run=dry_run).job_id()
        except (IBMInputValueError, ValueError) as error:
            raise Rejected(f"IBM's client refused the job: {self._cleaned(str(error))}") from None

    def _primitive(self, device: str, options: BackendOptions, batch_id: str | None) -> Sampler | Estimator:
        mode = joined_batch(self._backend(device), batch_id) if batch_id else self._backend(device)
        settings: dict[str, Any] = {"default_shots": options.shots}
        if options.rep_delay is not None:
            settings["execution"] = {"rep_delay": options.rep_delay}
        if options.dynamical_decoupling:
            # Left to itself, IBM's client also pulses the qubits that are unused, spacers or broken.
            sequence = {"sequence_type": options.dynamical_decoupling, "skip_reset_qubits": True}
            settings["dynamical_decoupling"] = {"enable": True, **sequence}
        if options.twirling:
            settings["twirling"] = {"enable_gates": True, "enable_measure": True}
        if options.resilience_level is None:
            return Sampler(mode, settings)
        return Estimator(mode, settings | {"resilience_level": options.resilience_level})

    def find(self, tag: str) -> Listed | None:
        with self._calling("search IBM's jobs"):
            jobs = self._client.jobs_get(limit=10, job_tags=[tag])["jobs"]
            return next((Listed(j["id"], j["backend"], j["tags"]) for j in jobs if tag in j["tags"]), None)

    def state(self, job_id: str) -> State:
        with self._calling(f"read the status of IBM's job {job_id}"):
            state = self._client.job_get(job_id)["state"]
            status = _STATUSES.get(state["status"].lower(), "queued")
            reason = self._cleaned(state.get("reason") or state["status"])
            return State(status, reason, str(state.get("reason_code")) == _RAN_TOO_LONG)

    def result(self, job_id: str) -> PrimitiveResult:
        with self._calling(f"download the result of IBM's job {job_id}"):
            result = RuntimeJobV2(None, self._client, job_id, "executor", self._service).result(timeout=0)
        if result is None:
            raise Missing(f"IBM has no result for its job {job_id}")
        return result

    def usage(self, job_id: str) -> float | None:
        """Return a job's QPU seconds, or None while they are pending, where the library's method says 0."""
        with self._calling(f"read the usage of IBM's job {job_id}"):
            usage = self._client.job_metadata(job_id).get("usage") or {}
            return None if usage.get("status", "pending") == "pending" else _job_seconds(usage)

    def cancel(self, job_id: str) -> None:
        """Ask IBM to cancel a job. One that has just ended refuses, so `state` says what happened."""
        with suppress(ProviderError), self._calling("cancel"):
            self._client.job_cancel(job_id)

    def open_batch(self, device: str) -> str:
        """Open a batch, which groups jobs and bills only for them."""
        with self._needing(device), self._calling("open a batch"):
            return Batch(self._backend(device)).session_id

    def close_batch(self, batch_id: str) -> None:
        """Close a batch. The jobs in it still run."""
        with self._calling("close the batch"):
            self._client.close_session(batch_id)


def _job_seconds(usage: dict[str, Any]) -> float:
    """Read a job's charged seconds from IBM's usage, which is moving from seconds to resource units."""
    if (seconds := usage.get("qpu_charge_time_seconds")) is not None:
        return seconds
    if details := usage.get("details"):
        return sum(entry["metric"]["value"] for entry in details)
    return round(usage["value"] * _SECONDS_PER_UNIT, 1)


def _instance_seconds(usage: dict[str, Any], name: str) -> float | None:
    seconds, units = usage.get(f"usage_{name}_seconds"), usage.get(f"usage_{name}_ru")
    return seconds if seconds is not None or units is None else round(units * _SECONDS_PER_UNIT, 1)
