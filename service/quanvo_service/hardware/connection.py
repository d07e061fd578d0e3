"""qiskit-ibm-runtime's service object, made safe for paid work. No other module uses its private names."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from qiskit_ibm_runtime import Batch, IBMBackend, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import Account
from qiskit_ibm_runtime.api.client import RuntimeClient
from qiskit_ibm_runtime.exceptions import IBMInputValueError
from requests import ConnectionError, PreparedRequest, Response
from requests.adapters import HTTPAdapter

from quanvo_service.hardware.failures import Rejected

_CONNECT_SECONDS = 10
_PIECE_BYTES = 64 * 1024

# The library logs and warns with servers' replies, which can echo the token. Its errors reach us anyway.
logging.getLogger("qiskit_ibm_runtime").setLevel(logging.CRITICAL)
logging.getLogger("ibm-cloud-sdk-core").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module=r"qiskit_ibm_runtime\.api")


@dataclass
class Submission:
    """What became of one `POST /jobs`. The library's errors do not say whether IBM can have received it."""

    before_sending: Callable[[], None]
    sent: bool = False
    status: int | None = None

    def upload(self, body: bytes) -> Iterator[bytes]:
        """Yield the body in pieces, so that a timeout limits a stall and not the whole upload.

        IBM cannot start a job without the last byte, so until then any failure is harmless.
        """
        last = len(body) - 1
        for start in range(0, last, _PIECE_BYTES):
            yield body[start : min(start + _PIECE_BYTES, last)]
        self.before_sending()
        self.sent = True
        yield body[last:]


submission: ContextVar[Submission | None] = ContextVar("submission", default=None)


class _Adapter(HTTPAdapter):
    """Sends each request once, and never waits for ever. The library's repeats a failed POST five times."""

    def __init__(self, read_seconds: float) -> None:
        super().__init__(max_retries=0)
        self._read_seconds = read_seconds

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        watched = submission.get()
        if watched is None or request.method != "POST":
            kwargs["timeout"] = _CONNECT_SECONDS, self._read_seconds
            return super().send(request, *args, **kwargs)
        if watched.sent:
            raise ConnectionError("IBM redirected a submission, and it is not sent twice")
        body, upload = request.body, request.copy()
        upload.body = watched.upload(body.encode() if isinstance(body, str) else body)  # type: ignore
        # urllib3 applies the timeout for connecting to each piece of an upload as well.
        kwargs["timeout"] = self._read_seconds
        response = super().send(upload, *args, **kwargs)
        watched.status = response.status_code
        return response


class SafeRuntimeService(QiskitRuntimeService):
    """IBM's service, bound to one instance: QISKIT_IBM_INSTANCE, the saved account's, or else a free one."""

    def __init__(self, account: Account, api_url: str | None, read_seconds: float) -> None:
        self._read_seconds = read_seconds
        # The library reads this variable only together with QISKIT_IBM_TOKEN.
        named = os.getenv("QISKIT_IBM_INSTANCE") or account.instance
        try:
            super().__init__(
                instance=_free_instance(account) if named in (None, "", "auto") else named,
                url_resolver=(lambda *_: api_url) if api_url else None,
            )
        except IBMInputValueError:
            raise Rejected(
                f"The IBM account has no instance {named!r} (it has: {_names(account.list_instances())})."
            ) from None
        if sum(instance["name"] == named for instance in self.instances()) > 1:
            raise Rejected(f"Several instances are named {named!r}. Give the CRN of one instead.")

    def rest_client(self) -> RuntimeClient:
        """Return the library's REST layer. Its job objects download a device's configuration each time."""
        return self._get_api_client()

    def _check_instance_usage(self) -> None:
        """Skip the library's request, which only leads to a warning. `Provider.submit` refuses instead."""

    def __setattr__(self, name: str, value: Any) -> None:
        # Each client becomes the active one before its first request, some of them within __init__.
        if name == "_active_api_client" and not isinstance(value._session.adapters["https://"], _Adapter):
            for scheme in ("http://", "https://"):
                value._session.mount(scheme, _Adapter(self._read_seconds))
        super().__setattr__(name, value)


def joined_batch(backend: IBMBackend, batch_id: str) -> Batch:
    """Return an open batch. `Batch.from_id` would download the device again for each job."""
    batch = Batch(backend, create_new=False)
    batch._session_id = batch_id
    return batch


def _free_instance(account: Account) -> str:
    """Return the CRN of a free instance. Left to itself the library would go on to a paid one."""
    instances = account.list_instances()
    if free := sorted(instance["crn"] for instance in instances if instance["pricing_type"] == "free"):
        return free[0]
    raise Rejected(
        "The IBM account has no free instance, and a paid one is never picked unasked "
        f"(it has: {_names(instances)}). Name one in QISKIT_IBM_INSTANCE or in the saved account."
    )


def _names(instances: list[dict[str, Any]]) -> str:
    return ", ".join(instance["name"] for instance in instances) or "none"
