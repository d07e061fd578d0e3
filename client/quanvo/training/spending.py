"""The quote and the budget check that come before any call spends QPU time."""

import dataclasses
import functools
import math
from collections.abc import Callable

from rich.console import Console

from quanvo._backend import Backend
from quanvo.quoting import RunQuote, quote_work
from quanvo_circuits.contract.errors import BudgetExceeded, InvalidRequest
from quanvo_circuits.contract.quotes import advised_cap

Approve = Callable[[Backend, "Work"], None]  # it raises to refuse the work


@dataclasses.dataclass
class Work:
    """The jobs that a call is about to send to `backend`. Printing it shows their quote.

    `work(other)` sends the same jobs to another backend and writes nothing, as `quote_work` needs.
    """

    backend: Backend
    send: Callable[[Backend], object]
    asks_ibm: bool = False  # for its dry runs
    runs: int = 1  # that share the jobs evenly, and of which each has its own cap

    def __call__(self, backend: Backend) -> None:
        self.send(backend)

    @functools.cached_property
    def quote(self) -> RunQuote:
        return quote_work(self.send, self.backend, dry_run=self.asks_ibm)

    @property
    def needed_seconds(self) -> int:
        """The QPU seconds that must be free for the unpaid jobs, with a margin for IBM's scatter."""
        return advised_cap(self.quote.unpaid.usage.qpu_seconds, self.quote.unpaid.provider_jobs)

    @property
    def advised_cap(self) -> int:
        """The `max_qpu_seconds` that lets the run finish, counting what it has already spent."""
        return math.ceil(self._spent_seconds - self.quote.run_reserved_seconds + self.needed_seconds)

    @property
    def _spent_seconds(self) -> float:
        # The service's figure includes reservations, failed jobs, and what IBM reported late.
        return self.quote.run_seconds or self.backend.usage.qpu_seconds

    @property
    def prepaid_seconds(self) -> float:
        """What a resumed run sent after it last saved its state. The service returns those jobs for free."""
        sent = self.quote.run_seconds - self.quote.run_lost_seconds
        return max(0, round(sent - self.backend.usage.qpu_seconds, 3))

    @property
    def unspent_seconds(self) -> float:
        """What is left of the run's cap."""
        return (self.backend.options.max_qpu_seconds or 0) - self._spent_seconds

    def __str__(self) -> str:
        options, quote = self.backend.options, self.quote
        lines = [f"Quote for {options.name}", str(quote)]
        if not options.on_qpu:
            lines[0] += ", a simulator, which spends nothing"
        elif options.device == "least_busy":
            lines[0] += f", which for this run is {quote.device}"
        elif quote.device and quote.device != options.device:
            lines[0] += f", at the calibration of {quote.device}"
        if most := getattr(options, "most_shots", None):
            lines.append(
                f"The cap is too small for the model's own shots, so a circuit gets at most {most:,}."
            )
        if quote.dry_run:
            lines.append("The jobs passed IBM's dry run, and their seconds are IBM's.")
        elif self.asks_ibm:
            lines.append("These are estimates. A dry run needs a service, a key, and a Flex or Premium plan.")
        if quote.total.provider_jobs and self.runs > 1:
            each = advised_cap(
                quote.total.usage.qpu_seconds / self.runs, quote.total.provider_jobs // self.runs
            )
            lines.append(
                f"IBM's bills scatter, so allow {each:,} for --max-qpu-seconds, which each run gets."
            )
        elif quote.total.provider_jobs:
            lines.append(f"IBM's bills scatter, so allow {self.advised_cap:,} for --max-qpu-seconds.")
        if prepaid := self.prepaid_seconds:
            lines.append(
                f"Before it was interrupted, the run paid or reserved {prepaid:,.1f} QPU seconds "
                "for part of it."
            )
        if quote.budget_left is not None:
            lines.append(f"The key has {quote.budget_left:,.1f} QPU seconds left.")
        if quote.instance:
            lines.append(f"At IBM, {quote.instance}.")
        return "\n".join(lines)

    def authorize(self, approve: Approve | None, console: Console) -> None:
        """On a QPU, show the quote and refuse what the budget cannot finish. Then let `approve` refuse."""
        if self.backend.options.on_qpu:
            console.print(str(self))
            self.check_budget()
        if approve:
            approve(self.backend, self)

    def fits_budget(self) -> bool:
        """Whether the cap, the key and IBM's instance all allow the work."""
        try:
            self.check_budget()
        except BudgetExceeded:
            return False
        return True

    def check_budget(self) -> None:
        """Raise if the run's cap, or the QPU time that is left to pay with, would not cover the work."""
        if self.backend.url is None:
            raise InvalidRequest("--url", "a QPU is reached only through a service", "Start `quanvo serve`.")
        quote, needed = self.quote, self.needed_seconds
        if quote.instance and (shortfall := quote.instance.shortfall(needed)):
            raise BudgetExceeded(shortfall)
        if self.backend.options.max_qpu_seconds is None:
            raise InvalidRequest(
                "--max-qpu-seconds", "a QPU refuses work without a cap", f"Give {self.advised_cap} or more."
            )
        limits = {"--max-qpu-seconds": self.unspent_seconds, "the key's budget": quote.budget_left}
        for limit, unreserved in limits.items():
            # The unpaid jobs include those on their way, for which seconds are already reserved.
            if (
                needed
                and unreserved is not None
                and (left := unreserved + quote.run_reserved_seconds) < needed
            ):
                raise BudgetExceeded(
                    f"the work needs up to {needed} QPU seconds, and would stop half done, since {limit} "
                    f"leaves {left:.1f}. Nothing was sent. Raise it by {math.ceil(needed - left)}."
                )
