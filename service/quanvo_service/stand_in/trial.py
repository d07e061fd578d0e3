"""A throwaway service for trying QPU work without an IBM account."""

import tempfile
from contextlib import ExitStack

from quanvo_service.launch.service_process import ServiceProcess
from quanvo_service.stand_in.server import StandIn

# The stand-in has no limit on submissions, and no queue that is worth polling slowly.
_IMPATIENT = {"QUANVO_IBM_SUBMISSIONS_PER_MINUTE": "100000", "QUANVO_IBM_POLL_SECONDS": "0.2"}


class TrialService(ServiceProcess):
    """Starts a service whose IBM account is the stand-in's. It keeps nothing after its `with` block.

    It needs `redis-server` on the PATH.

    Args:
        ibm: A stand-in that is running.
        qpu_seconds: The budget of its one API key, `key`.
        **settings: The service's settings.

    Examples:
        >>> import quanvo
        >>> from quanvo_service.stand_in import StandIn, TrialService
        >>> with StandIn(["ibm_manila"]) as ibm, TrialService(ibm) as service:
        ...     backend = quanvo.Backend("ibm:ibm_manila", shots=100, max_qpu_seconds=60, **service.access)
        ...     result = backend.run({"kind": "hqd", "theta": [0.1, -1.4]}, [[0.2, 0.7]])
        >>> result.expectations.shape, backend.usage.qpu_seconds > 0
        ((1, 1), True)
    """

    def __init__(self, ibm: StandIn, qpu_seconds: float = 600, **settings: object) -> None:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="quanvo-"))
            super().__init__(folder, ibm.environment | _IMPATIENT, **{"workers": 1, **settings})
            stack.callback(super().stop)
            self.key = self.create_key("trial", qpu_seconds)
            self._cleanup = stack.pop_all()

    @property
    def access(self) -> dict[str, str]:
        """The arguments `url` and `api_key` of `quanvo.Backend`."""
        return {"url": self.url, "api_key": self.key}

    def stop(self) -> None:
        """Stop the service, and delete what it stored."""
        self._cleanup.close()
