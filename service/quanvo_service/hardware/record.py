"""What the service knows of a hardware job's dealings with IBM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel

from quanvo_circuits.contract.quotes import most_seconds
from quanvo_circuits.contract.replies import Problem
from quanvo_service.storage.ledger import Ledger

Stage = Literal["planned", "sending", "queued", "running", "done", "failed", "doubted"]


class ProviderJob(BaseModel):
    """One part of a hardware job, which runs as one job at IBM. `sending.py` explains its stages."""

    slices: list[tuple[int, int, int]]  # of the plan's pubs: index, first row and end
    estimate: float
    stage: Stage = "planned"
    sent_at: float = 0
    provider_id: str | None = None
    used: float | None = None  # as IBM reports it

    @property
    def least(self) -> int:
        """The lowest cap that is expected to let it finish."""
        return math.ceil(self.estimate)

    @property
    def most(self) -> int:
        return most_seconds(self.estimate)

    @property
    def at_provider(self) -> bool:
        return self.stage in ("queued", "running")


class Record(BaseModel):
    format: Literal[1] = 1
    device: str
    fingerprint: str  # of the request
    layout: str  # of the plan
    max_executions: int
    parts: list[ProviderJob]
    error: Problem | None = None
    session_id: str | None = None
    session_closed: bool = False
    bills_session: bool = False  # its wall time, which counts as the whole grant until IBM reports it
    session_used: float | None = None
    stopped_at: float | None = None  # since when nothing runs or waits at IBM
    settled: bool = False

    def caps(self, granted: int) -> Sequence[int]:
        """Return each part's `max_execution_time`. Together they stay within what was reserved."""
        spare = granted - sum(part.least for part in self.parts)
        wanted = sum(part.most - part.least for part in self.parts) or 1
        return [part.least + spare * (part.most - part.least) // wanted for part in self.parts]

    def charge(self, granted: int) -> float:
        """Return the QPU seconds spent. Whatever IBM has not reported counts at its cap."""
        pairs = zip(self.parts, self.caps(granted), strict=True)
        jobs = sum(cap if p.used is None else p.used for p, cap in pairs if p.stage != "planned")
        if not self.bills_session:
            return jobs
        return max(jobs, granted if self.session_used is None else self.session_used)

    def lost(self, spent: float) -> float:
        """Return how many of the seconds `spent` gave no result."""
        done = [part.used or 0 for part in self.parts if part.stage == "done"]
        return 0 if len(done) == len(self.parts) else max(0, spent - sum(done))

    def salvaged(self) -> "Record":
        """Return a record for the same request again, in which the finished parts cost nothing."""
        parts = [
            part.model_copy(update={"estimate": 0, "used": 0})
            if part.stage == "done"
            else ProviderJob(slices=part.slices, estimate=part.estimate)
            for part in self.parts
        ]
        return Record(
            **self.model_dump(include={"device", "fingerprint", "layout", "max_executions"}), parts=parts
        )

    @property
    def unreported(self) -> list[ProviderJob]:
        return [part for part in self.parts if part.stage in ("done", "failed") and part.used is None]

    @property
    def awaits_usage(self) -> bool:
        return bool(self.unreported) or (self.bills_session and self.session_used is None)


class Stale(Exception):
    """Another worker changed the record, or its job was deleted."""


@dataclass
class Entry:
    """A record together with its reservation. The two only ever change in one step."""

    ledger: Ledger
    job_id: str
    record: Record
    granted: int  # QPU seconds
    revision: int

    @classmethod
    async def load(cls, ledger: Ledger, job_id: str) -> Self:
        if not (stored := await ledger.load_record(job_id)):
            raise Stale
        return cls(ledger, job_id, Record.model_validate_json(stored[0]), *stored[1:])

    async def save(self) -> None:
        """Write the record and the budgets to disk, unless another worker has changed them."""
        reserved, spent = (0, self.record.charge(self.granted)) if self.record.settled else (self.granted, 0)
        seconds = {"reserved": reserved, "spent": spent, "lost": self.record.lost(spent)}
        if not await self.ledger.save_record(
            self.job_id, self.record.model_dump_json(), self.revision, **seconds
        ):
            raise Stale
        self.revision += 1
