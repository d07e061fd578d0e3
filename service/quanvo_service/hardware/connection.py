"""qiskit-ibm-runtime's service object, made safe for paid work."""

import logging
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.accounts import Account
from requests import ConnectionError, PreparedRequest, Response
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError

from quanvo_service.hardware.failures import Rejected

_CONNECT_SECONDS = 10

# The library logs and warns with servers' replies, which can echo the token. Its errors reach us anyway.
logging.getLogger("qiskit_ibm_runtime").setLevel(logging.CRITICAL)
logging.getLogger("ibm-cloud-sdk-core").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module=r"qiskit_ibm_runtime\.api")


@dataclass
class Submission:
    """What became of one `POST /jobs`. The library's errors do not say whether it left this machine."""

    before_sending: Callable[[], None]
    sent: bool = False
    status: int | None = None


submission: ContextVar[Submission | None] = ContextVar("submission", default=None)


class _Adapter(HTTPAdapter):
    """Sends each request once, and never waits for ever. The library's repeats a failed POST five times."""

    def __init__(self, read_seconds: float) -> None:
        super().__init__(max_retries=0)
        self._timeout = (_CONNECT_SECONDS, read_seconds)

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        kwargs["timeout"] = self._timeout
        watched = submission.get()
        if watched is None or request.method != "POST":
            return super().send(request, *args, **kwargs)
        if watched.sent:
            raise ConnectionError("IBM redirected a submission, and it is not sent twice")
        watched.before_sending()
        watched.sent = True
        try:
            response = super().send(request, *args, **kwargs)
        except ConnectionError as error:
            # urllib3 reports every failure to connect with this class.
            watched.sent = not isinstance(getattr(error.args[0], "reason", None), ConnectTimeoutError)
            raise
        watched.status = response.status_code
        return response


class SafeRuntimeService(QiskitRuntimeService):
    """Sends each request once, and keeps to one instance: the account's own, or else a free one."""

    def __init__(self, account: Account, api_url: str | None, read_seconds: float) -> None:
        self._read_seconds = read_seconds
        named = account.instance not in (None, "", "auto")
        super().__init__(
            instance=account.instance if named else _free_instance(account),
            url_resolver=(lambda *_: api_url) if api_url else None,
        )
        if len(self._saved_instances) > 1:
            raise Rejected(f"Several instances are named {account.instance!r}. Give the CRN of one instead.")

    def __setattr__(self, name: str, value: Any) -> None:
        # Each client becomes the active one before its first request, some of them within __init__.
        if name == "_active_api_client" and not isinstance(value._session.adapters["https://"], _Adapter):
            for scheme in ("http://", "https://"):
                value._session.mount(scheme, _Adapter(self._read_seconds))
        super().__setattr__(name, value)


def _free_instance(account: Account) -> str:
    """Find a free instance. Left to itself, the library would go on to a paid one."""
    instances = account.list_instances()
    if free := sorted(instance["crn"] for instance in instances if instance["pricing_type"] == "free"):
        return free[0]
    names = ", ".join(instance["name"] for instance in instances) or "none"
    raise Rejected(
        f"The IBM account has no free instance, and a paid one is never picked unasked (it has: {names}). "
        "Name one in QISKIT_IBM_INSTANCE or in the saved account."
    )
