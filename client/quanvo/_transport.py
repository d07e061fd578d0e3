"""How a request reaches a backend."""

from typing import Protocol

from quanvo_circuits import execution
from quanvo_circuits.quotes import Quote, quote_here
from quanvo_circuits.request import Request
from quanvo_circuits.result import Outcome


class Transport(Protocol):
    def run(self, request: Request) -> Outcome: ...

    def price(self, request: Request) -> Quote: ...


class InProcess:
    def run(self, request: Request) -> Outcome:
        return execution.execute(request)

    def price(self, request: Request) -> Quote:
        return quote_here(request)


def transport_to(url: str | None, api_key: str | None) -> Transport:
    if url is None:
        return InProcess()
    from quanvo.remote import Service

    return Service(url, api_key)
