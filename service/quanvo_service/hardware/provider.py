"""Every call to IBM. All of them block, and fail only with the errors of `failures`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple

from qiskit.primitives import PrimitiveResult
from qiskit_ibm_runtime import Batch, Estimator, IBMBackend, RuntimeJobV2, Sampler, Session
from qiskit_ibm_runtime.accounts import AccountManager, AccountNotFoundError
from qiskit_ibm_runtime.api.client import RuntimeClient
from qiskit_ibm_runtime.exceptions import IBMInputValueError
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices import Device
from quanvo_service.hardware.account import QpuStatus
from quanvo_service.hardware.connection import SafeRuntimeService, Submission, submission
from quanvo_service.hardware.failures import MaybeAccepted, ProviderError, Rejected, UnknownJob

Status = Literal["queued", "running", "done", "failed"]

# A status that is not listed is never final.
_STATUSES: dict[str, Status] = {
    "running": "running",
    "completed": "done",
    "failed": "failed",
    "cancelled": "failed",
}
_REFUSALS = {400, 402, 403, 404, 405, 413, 415, 422}
_TRY_LATER = {401, 429}
_CREDENTIAL = re.compile(r"(?i)\b(bearer|apikey)[ =]\S+")


class State(NamedTuple):
    status: Status
    reason: str


class Provider:
    """The account in Qiskit's own variables or saved account. It connects on first use."""

    def __init__(self, api_url: str | None, read_seconds: float) -> None:
        self._api_url, self._read_seconds = api_url, read_seconds
        self._backends: dict[str, IBMBackend] = {}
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
        """The library's REST layer, since its job objects download a device's configuration each time."""
        return self._service._get_api_client()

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
            kind = UnknownJob if getattr(error, "status_code", None) == 404 else ProviderError
            raise kind(f"Could not {action}: {self._cleaned(str(error))}") from None

    def devices(self) -> list[QpuStatus]:
        with self._calling("list IBM's devices"):
            return [
                QpuStatus(**device, online=device["status"]["name"] == "online")
                for device in self._client.list_backends()
                if device.get("class") != "mock"
            ]

    def calibrated(self, name: str) -> Device:
        """Return the device at its current calibration."""
        with self._calling(f"read the calibration of {name}"):
            self._backends.pop(name, None)  # its target is out of date
            configuration = self._client.backend_configuration(name, refresh=True)
            return Device.from_ibm(configuration, self._client.backend_properties(name), name)

    def queue_length(self, name: str) -> int:
        with self._calling(f"read the queue of {name}"):
            return self._client.backend_status(name)["pending_jobs"]

    def submit(
        self,
        pubs: Sequence[tuple[Any, ...]],
        options: BackendOptions,
        *,
        device: str,
        tag: str,
        max_seconds: int,
        session_id: str | None,
        before_sending: Callable[[], None],
    ) -> str:
        """Send one job, once, and return its id. `before_sending` runs last, and can stop it by raising."""
        watched = Submission(before_sending)
        token = submission.set(watched)
        try:
            with self._calling("submit the job"):
                target = self._backend(device).target
                if problem := next(filter(None, (is_isa_circuit(pub[0], target) for pub in pubs)), None):
                    raise Rejected(f"{device} no longer fits the circuit. {problem}")
                primitive = self._primitive(device, options, session_id)
                primitive.options.environment.job_tags = ["quanvo", tag]
                primitive.options.max_execution_time = max_seconds
                try:
                    return primitive.run(pubs).job_id()
                except (IBMInputValueError, ValueError) as error:
                    raise Rejected(f"IBM's client refused the job: {self._cleaned(str(error))}") from None
        except ProviderError as error:
            if not watched.sent:
                raise
            if watched.status in _REFUSALS:
                raise Rejected(str(error)) from None
            raise (ProviderError if watched.status in _TRY_LATER else MaybeAccepted)(str(error)) from None
        finally:
            submission.reset(token)

    def _primitive(self, device: str, options: BackendOptions, session_id: str | None) -> Sampler | Estimator:
        mode = self._backend(device)
        if session_id:
            mode = (Session if options.mode == "session" else Batch)(mode, create_new=False)
            mode._session_id = session_id
        settings: dict[str, Any] = {"default_shots": options.shots}
        if options.dynamical_decoupling:
            settings["dynamical_decoupling"] = {"enable": True, "sequence_type": options.dynamical_decoupling}
        if options.twirling:
            settings["twirling"] = {"enable_gates": True, "enable_measure": True}
        if options.resilience_level is None:
            return Sampler(mode, settings)
        return Estimator(mode, settings | {"resilience_level": options.resilience_level})

    def find(self, tag: str) -> str | None:
        with self._calling("search IBM's jobs"):
            jobs = self._client.jobs_get(limit=10, job_tags=[tag])["jobs"]
            return next((job["id"] for job in jobs if tag in job["tags"]), None)

    def state(self, job_id: str) -> State:
        with self._calling(f"read the status of IBM's job {job_id}"):
            state = self._client.job_get(job_id)["state"]
            reason = self._cleaned(state.get("reason") or state["status"])
            return State(_STATUSES.get(state["status"].lower(), "queued"), reason)

    def result(self, job_id: str) -> PrimitiveResult:
        with self._calling(f"download the result of IBM's job {job_id}"):
            result = RuntimeJobV2(None, self._client, job_id, "executor", self._service).result(timeout=0)
        if result is None:
            raise ProviderError(f"IBM has no result yet for its job {job_id}")
        return result

    def usage(self, job_id: str) -> float | None:
        """Return a job's QPU seconds, or None while they are pending, where the library's method says 0."""
        with self._calling(f"read the usage of IBM's job {job_id}"):
            usage = self._client.job_metadata(job_id).get("usage", {})
            return None if usage.get("status", "pending") == "pending" else usage["qpu_charge_time_seconds"]

    def cancel(self, job_id: str) -> None:
        """Ask IBM to cancel a job. One that has just ended refuses, so `state` says what happened."""
        with suppress(ProviderError), self._calling("cancel"):
            self._client.job_cancel(job_id)

    def open_session(self, device: str, mode: str, max_seconds: int) -> str:
        """Open a session, whose billed wall time is capped, or a batch, which bills only its jobs."""
        with self._calling(f"open a {mode}"):
            backend = self._backend(device)
            return (Session(backend, max_seconds) if mode == "session" else Batch(backend)).session_id

    def close_session(self, session_id: str) -> None:
        """Close a session or batch. The jobs in it still run."""
        with self._calling("close the session"):
            self._client.close_session(session_id)

    def session_usage(self, session_id: str) -> float | None:
        with self._calling("read the session's usage"):
            details = self._client.session_details(session_id)
            return (details.get("elapsed_time") or 0) if details["state"] == "closed" else None
