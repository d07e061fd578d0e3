"""What a service answers: jobs, runs, backends and problems."""

import inspect
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

from pydantic import Field

from quanvo_circuits.contract import errors
from quanvo_circuits.contract.result import Result, Usage
from quanvo_circuits.contract.values import Reply, Value

Status: TypeAlias = Literal["queued", "running", "done", "failed", "cancelled"]

# Says that the job of an Idempotency-Key had ended before this request came.
ENDED_BEFORE_HEADER = "Quanvo-Ended-Before"
# Says that a later job can take this one's patches through `patches_of`.
PATCHES_KEPT_HEADER = "Quanvo-Patches-Kept"

_TYPE_PREFIX = "urn:quanvo:"
_ERRORS: dict[str, Any] = dict(inspect.getmembers(errors, inspect.isclass))
_BODY_LIMITS = ("max_body_bytes", "max_json_bytes")


class Problem(Reply):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: str | None = None
    problem: str | None = None
    value: str | int | float | None = None
    remedy: str | None = None
    limit: str | None = Field(None, description="The setting that the request goes past")
    not_finite: bool | None = Field(None, description="true if a number is NaN, infinite or far too large")

    @classmethod
    def of(cls, error: errors.QuanvoError) -> Self:
        title = next(kind.__name__ for kind in type(error).__mro__ if kind.__name__ in _ERRORS)
        fields: dict[str, Any] = {"status": getattr(error, "status", 500)}
        if isinstance(error, errors.InvalidRequest):
            fields = vars(error) | {"status": 413 if getattr(error, "limit", "") in _BODY_LIMITS else 422}
            if not isinstance(error.value, str | int | float | None):
                fields["value"] = errors.shown(error.value)
        if isinstance(error, errors.NotFinite):
            title, fields["not_finite"] = "InvalidRequest", True
        return cls(type=_TYPE_PREFIX + title, title=title, detail=str(error), **fields)

    def exception(self) -> errors.QuanvoError:
        """Build the exception that the same fault raises without a service."""
        kind = _ERRORS.get(self.type.removeprefix(_TYPE_PREFIX), errors.ServiceError)
        if self.not_finite:
            kind = errors.NotFinite
        if not issubclass(kind, errors.InvalidRequest):
            return kind(self.detail)
        limit = {"limit": self.limit} if kind is errors.LimitExceeded else {}
        return kind(self.field or "", self.problem or "", self.remedy or "", self.value, **limit)


class Job(Reply):
    """A job's state, and its result once it is done."""

    id: str
    status: Status = Field(description="queued, running, done, failed or cancelled")
    owner: str = Field(description="The name of the key that sent it")
    backend: str
    kind: str = Field(description="The kind of its circuit")
    patches: int = Field(description="The number of its patches")
    run: str | None = Field(None, description="The id of its run")
    parts: int = Field(description="Workers share a job in this many parts")
    parts_done: int = 0
    created: datetime
    started: datetime | None = None
    ended: datetime | None = None
    cancel_requested: bool = Field(False, description="IBM has been asked to stop it")
    queue_position: int | None = Field(None, description="The length of the device's queue at IBM")
    detail: str | None = Field(None, description="What a hardware job is waiting for")
    provenance: dict[str, Any] | None = Field(None, description="Where a hardware job ran")
    usage: Usage = Field(description="The quote, until the job is done")
    error: Problem | None = Field(None, description="Why it failed or was cancelled")
    result: Result | None = Field(None, description="null in a list, and once released")

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def on_hardware(self) -> bool:
        return self.backend.startswith("ibm:")


class Progress(Value):
    """What a client reports about its run."""

    name: str | None = Field(None, max_length=200)
    stage: str | None = Field(None, max_length=200, description='In words, such as "epoch 2/10"')
    step: int | None = Field(None, ge=0, lt=2**53)
    steps: int | None = Field(None, ge=0, lt=2**53)
    status: Literal["done", "failed", "stopped"] | None = Field(None, description="How it ended, if it has")


class Run(Reply):
    """The jobs of one key that share a `run`."""

    id: str
    owner: str
    status: Literal["running", "idle", "done", "failed", "stopped", "cancelled"]
    name: str | None = None
    backend: str | None = None
    stage: str | None = None
    step: int | None = None
    steps: int | None = None
    jobs: int = 0
    active_jobs: int = 0
    failed_jobs: int = 0
    circuits: int = Field(0, description="Of the jobs that are done")
    qpu_spent: float = 0
    qpu_reserved: float = 0
    max_qpu_seconds: float | None = Field(None, description="The cap of its newest QPU job")
    created: datetime
    updated: datetime


class BackendInfo(Reply):
    """A backend that a service offers."""

    name: str
    kind: Literal["simulator", "simulated device", "qpu"]
    qubits: int | None = None
    queue_length: int | None = None
    description: str = ""
