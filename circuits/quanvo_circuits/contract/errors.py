"""Every exception that Quanvo raises on purpose."""

import reprlib


class QuanvoError(Exception):
    """The base of Quanvo's exceptions."""


class InvalidRequest(QuanvoError, ValueError):
    """A request that cannot run as written. Nothing was run or queued."""

    def __init__(self, field: str, problem: str, remedy: str = "", value: object = None) -> None:
        super().__init__(field, problem, remedy, value)
        self.field = field
        self.problem = problem
        self.remedy = remedy
        self.value = value

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}. {self.remedy}".strip(": ")


class NotFinite(InvalidRequest):
    """A number in the request is NaN or infinite, or so large that the result would be."""


class LimitExceeded(InvalidRequest):
    """A request past one of a service's limits. `value` is its own size, and `limit` names the setting."""

    def __init__(
        self, field: str, problem: str, remedy: str = "", value: object = None, limit: str = ""
    ) -> None:
        super().__init__(field, problem, remedy, value)
        self.limit = limit


class SimulationError(QuanvoError):
    """A simulator failed on a valid request."""


class ServiceError(QuanvoError):
    """A service refused a call, or a job of its own went wrong."""

    status = 500


class BadCall(ServiceError):
    """An HTTP request that the service cannot read."""

    status = 400


class VersionMismatch(BadCall):
    """The other side speaks, or has stored, a format that this release does not."""


class KeyRequired(ServiceError):
    """The API key is missing, unknown or revoked."""

    status = 401


class BudgetExceeded(ServiceError):
    """A key's or a run's QPU seconds do not cover the job. Nothing was submitted."""

    status = 402


class AccessDenied(ServiceError):
    """The key, or the service's account, may not do this."""

    status = 403


class NotFound(ServiceError):
    """The service has no such job, or no longer has it."""

    status = 404


class Conflict(ServiceError):
    """The call contradicts an earlier one, or the job's state."""

    status = 409


class UnsupportedMediaType(ServiceError):
    """The body is neither JSON nor the binary format."""

    status = 415


class QueueFull(ServiceError):
    """The key has as much work queued as it may. The same request can succeed later."""

    status = 429


class ServiceUnavailable(ServiceError):
    """The service, its Redis or its provider cannot take the call now."""

    status = 503


class JobFailed(ServiceError):
    """A job was accepted, and ended without a result."""


class JobCancelled(JobFailed):
    """Someone cancelled the job, or its whole run."""

    status = 409


class JobInDoubt(JobFailed):
    """A provider may have run the job, so it is never submitted again."""


def shown(value: object) -> str:
    """Write a user's value, short enough for a message."""
    short = reprlib.Repr()
    short.maxlevel = 2
    return short.repr(value)
