"""What the service knows of a hardware job's dealings with IBM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, model_validator

from quanvo_circuits.contract.quotes import JobSize, least_seconds, most_seconds
from quanvo_circuits.contract.replies import Problem
from quanvo_circuits.contract.result import Usage
from quanvo_service.storage.ledger import Ledger, Seconds

Stage = Literal["planned", "sending", "queued", "running", "done", "failed", "doubted"]


class Bill(NamedTuple):
    """What IBM charged for a job of some size."""

    size: JobSize
    seconds: float
    ran_too_long: bool = False  # so the whole job would have cost more


class ProviderJob(BaseModel):
    """One part of a hardware job, which runs as one job at IBM. `sending.py` explains its stages."""

    slices: list[tuple[int, int, int]]  # of the plan's pubs: index, first row and end
    size: JobSize | None = None
    estimate: float
    least: int  # the lowest cap that is expected to let it finish
    most: int  # its cap where the budgets have room
    stage: Stage = "planned"
    sent_at: float = 0
    provider_id: str | None = None
    used: float | None = None  # as IBM reports it
    stopped_at_cap: int = 0  # the cap, if IBM stopped it there
    missing_since: float | None = None  # since when IBM has denied having it or its result

    @classmethod
    def planned(cls, slices: list[tuple[int, int, int]], size: JobSize, estimate: float) -> Self:
        least, most = least_seconds(estimate), most_seconds(estimate, size.rows)
        return cls(slices=slices, size=size, estimate=estimate, least=least, most=most)

    @model_validator(mode="before")
    @classmethod
    def _with_caps(cls, stored: Any) -> Any:
        """Release 0.1 did not store the caps' range, and its jobs keep the range that they were sent with."""
        estimate = stored["estimate"]
        return {"least": math.ceil(estimate), "most": estimate and math.ceil(1.5 * estimate + 5)} | stored

    def after(self, earlier: "ProviderJob") -> "ProviderJob":
        """Return this part as it follows an earlier try: free if that finished, wider if it was cut."""
        if earlier.slices != self.slices:
            return self
        if earlier.stage == "done":
            return earlier.model_copy(update={"estimate": 0, "least": 0, "most": 0, "used": 0})
        cap = earlier.stopped_at_cap
        return self.model_copy(update={"least": max(self.least, cap + 1), "most": max(self.most, 2 * cap)})

    @property
    def bill(self) -> Bill | None:
        """Its bill, if that says something about the device's prices."""
        if self.size and self.used and (self.stage == "done" or self.stopped_at_cap):
            return Bill(self.size, self.used, bool(self.stopped_at_cap))
        return None

    @property
    def at_provider(self) -> bool:
        return self.stage in ("queued", "running")


class Record(BaseModel):
    format: Literal[1] = 1
    device: str
    fingerprint: str  # of the request
    tag: str = ""  # of its jobs at IBM; without one, the job's id
    layout: str  # of the plan
    max_executions: int
    parts: list[ProviderJob]
    error: Problem | None = None
    session_id: str | None = None  # of its batch
    session_closed: bool = False
    # Release 0.1 could open a session, whose wall time counts as the whole grant unless IBM had reported it.
    bills_session: bool = False
    session_used: float | None = None
    stopped_at: float | None = None  # since when nothing runs or waits at IBM
    settled: bool = False

    @property
    def least(self) -> int:
        return sum(part.least for part in self.parts)

    @property
    def most(self) -> int:
        return sum(part.most for part in self.parts)

    def caps(self, granted: int) -> Sequence[int]:
        """Return each part's `max_execution_time`. Together they stay within what was reserved."""
        spare = min(granted, self.most) - self.least
        wanted = self.most - self.least or 1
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

    def after(self, earlier: "Record") -> "Record":
        """Return this record as it follows a failed job with the same request."""
        if len(earlier.parts) != len(self.parts) or (earlier.has_results and earlier.layout != self.layout):
            return self
        parts = [part.after(before) for part, before in zip(self.parts, earlier.parts, strict=True)]
        return self.model_copy(update={"parts": parts})

    @property
    def has_results(self) -> bool:
        return any(part.stage == "done" for part in self.parts)

    @property
    def unreported(self) -> list[ProviderJob]:
        return [part for part in self.parts if part.stage in ("done", "failed") and part.used is None]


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

    def tag_of(self, index: int) -> str:
        """Return the tag by which one part is found at IBM."""
        return f"quanvo-{self.record.tag or self.job_id}-{index}"

    async def save(self, *, usage: Usage | None = None, calibration: bytes | None = None) -> None:
        """Write the record and the budgets to disk, unless another worker has changed them.

        `usage` and `calibration` replace the job's own in the same step.
        """
        record = self.record
        reserved, spent = (0, record.charge(self.granted)) if record.settled else (self.granted, 0)
        seconds = Seconds(reserved, spent, record.lost(spent))
        if not await self.ledger.save_record(
            self.job_id, record.model_dump_json(), self.revision, seconds, usage, calibration
        ):
            raise Stale
        self.revision += 1
