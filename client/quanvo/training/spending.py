"""The quote and the budget check that come before any call spends QPU time."""

import dataclasses
import functools
import math
from collections.abc import Callable

from rich.console import Console

from quanvo._backend import Backend
from quanvo.quoting import RunQuote, quote_work
from quanvo_circuits.contract.errors import BudgetExceeded, InvalidRequest
from quanvo_circuits.contract.quotes import most_seconds

Approve = Callable[[Backend, "Work"], None]  # it raises to refuse the work


@dataclasses.dataclass
class Work:
    """The jobs that a call is about to send to `backend`. Printing it shows their quote.

    `work(other)` sends the same jobs to another backend and writes nothing, as `quote_work` needs.
    """

    backend: Backend
    send: Callable[[Backend], object]

    def __call__(self, backend: Backend) -> None:
        self.send(backend)

    @functools.cached_property
    def quote(self) -> RunQuote:
        return quote_work(self.send, self.backend)

    @property
    def needed_seconds(self) -> float:
        """The lowest cap that lets the work finish. IBM's caps are whole seconds, also for the last job."""
        seconds, jobs = self.quote.total.usage.qpu_seconds, self.quote.total.provider_jobs
        return most_seconds(seconds, jobs) + jobs if self.backend.options.mode == "session" else seconds + 1

    @property
    def prepaid_seconds(self) -> float:
        """What a resumed run sent after it last saved its state. The service returns those jobs for free."""
        sent = self.quote.run_seconds - self.quote.run_lost_seconds
        return max(0, round(sent - self.backend.usage.qpu_seconds, 3))

    @property
    def unspent_seconds(self) -> float:
        """What is left of the run's cap. The service's figure includes what IBM reported late."""
        spent = self.quote.run_seconds or self.backend.usage.qpu_seconds
        return (self.backend.options.max_qpu_seconds or 0) - spent

    def __str__(self) -> str:
        options, quote = self.backend.options, self.quote
        lines = [f"Quote for {options.name}", str(quote)]
        if not options.on_qpu:
            lines[0] += ", a simulator, which spends nothing"
        elif quote.device and quote.device != options.device:
            lines[0] += f", at the calibration of {quote.device}"
        if options.mode == "session":
            lines.append(
                f"A session bills wall time, so this may take up to {self.needed_seconds:,} QPU seconds."
            )
        if prepaid := self.prepaid_seconds:
            lines.append(
                f"Before it was interrupted, the run paid or reserved {prepaid:,.1f} QPU seconds "
                "for part of it."
            )
        if quote.budget_left is not None:
            lines.append(f"The key has {quote.budget_left:,.1f} QPU seconds left.")
        return "\n".join(lines)

    def authorize(self, approve: Approve | None, console: Console) -> None:
        """On a QPU, show the quote and refuse what the budget cannot finish. Then let `approve` refuse."""
        if self.backend.options.on_qpu:
            console.print(str(self))
            self.check_budget()
        if approve:
            approve(self.backend, self)

    def check_budget(self) -> None:
        if self.backend.url is None:
            raise InvalidRequest("--url", "a QPU is reached only through a service", "Start `quanvo serve`.")
        needed, prepaid = self.needed_seconds, self.prepaid_seconds
        if self.backend.options.max_qpu_seconds is None:
            raise InvalidRequest(
                "--max-qpu-seconds", "a QPU refuses work without a cap", f"Give {math.ceil(needed)} or more."
            )
        limits = {"--max-qpu-seconds": self.unspent_seconds, "the key's budget": self.quote.budget_left}
        for limit, left in limits.items():
            if left is not None and round(left + prepaid - needed, 2) < 0:
                raise BudgetExceeded(
                    f"the work needs {needed - prepaid:.1f} QPU seconds, and would stop half done, since "
                    f"{limit} leaves {left:.1f}. Nothing was sent. Raise it by {math.ceil(needed - left)}."
                )
