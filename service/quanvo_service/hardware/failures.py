"""How a call to IBM can fail. The classes differ in what is safe to do next."""

from quanvo_circuits.contract.errors import QuanvoError

# IBM did nothing, and would answer the same again. A 409 means that the instance is past its limit.
REFUSALS = {400, 402, 403, 405, 409, 413, 415, 422}


class ProviderError(QuanvoError):
    """The call failed and started no job. It can be repeated."""


class Rejected(ProviderError):
    """The call started no job, and repeating it would not help."""


class OutOfTime(Rejected):
    """The instance has too little time left, so the job would wait until its next period."""


class Missing(Rejected):
    """IBM has no such job, result or device."""


class MaybeAccepted(ProviderError):
    """A submission left this machine and no clear answer came back. It must not be repeated."""


def refusal_in(error: BaseException | None) -> tuple[int, str] | None:
    """Return the status and the reason of the HTTP reply behind a library's error, if there was one."""
    while error is not None:
        reply = getattr(error, "response", getattr(error, "http_response", None))
        if reply is not None:
            try:
                (first, *_) = reply.json()["errors"]
                words = ". ".join(first[key].rstrip(".") for key in ("message", "solution") if first.get(key))
                return reply.status_code, f"{words} (error {first.get('code', reply.status_code)})"
            except (ValueError, LookupError, TypeError, AttributeError):  # a proxy's page, for example
                return reply.status_code, f"{reply.reason} (error {reply.status_code}) {reply.text}".strip()
        error = error.__cause__ or error.__context__
    return None
