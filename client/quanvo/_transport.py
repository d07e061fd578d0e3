"""How a request reaches a backend."""

import warnings
from contextlib import AbstractContextManager
from typing import Protocol, runtime_checkable

from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.contract.replies import Progress
from quanvo_circuits.contract.result import Outcome
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution
from quanvo_circuits.running.quoting import quote_here


class Transport(Protocol):
    """Runs or prices a request: in this process, or through a service."""

    def run(self, request: Request) -> Outcome: ...

    def price(self, request: Request, dry_run: bool = False) -> Quote: ...


@runtime_checkable
class ShowsRuns(Protocol):
    """A transport to a service, whose dashboard shows runs."""

    def reporting(self, run_id: str, name: str) -> AbstractContextManager[None]: ...

    def report(self, run_id: str, progress: Progress) -> None: ...


class InProcess:
    def run(self, request: Request) -> Outcome:
        return execution.execute(request)

    def price(self, request: Request, dry_run: bool = False) -> Quote:
        return quote_here(request)


class Unpickled(InProcess):
    """Stands in for a service whose URL a pickle left out."""

    def run(self, request: Request) -> Outcome:
        outcome = super().run(request)  # which refuses a QPU
        warnings.warn(
            "This backend was pickled, which drops its url, so its jobs now run in this process. "
            "To use the service again, give the model a new quanvo.Backend with the url.",
            stacklevel=1,
        )
        return outcome


def transport_to(url: str | None, api_key: str | None) -> Transport:
    if url is None:
        return InProcess()
    from quanvo.remote import Service

    return Service(url, api_key)
