"""What the service knows of a hardware job's dealings with IBM."""

import math
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from quanvo_circuits.contract.quotes import most_seconds
from quanvo_circuits.contract.replies import Problem

Stage = Literal["planned", "sending", "queued", "running", "done", "failed", "doubted"]


class Part(BaseModel):
    """One job at IBM. "sending" is on disk before its request leaves, and only certainty undoes that."""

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
    parts: list[Part]
    error: Problem | None = None
    session_id: str | None = None
    session_closed: bool = False
    bills_session: bool = False  # for wall time, and so until `session_used` is known for the whole grant
    session_used: float | None = None
    stopped_at: float | None = None  # since when nothing runs or waits at IBM
    settled: bool = False

    def caps(self, granted: int) -> Sequence[int]:
        """Each part's `max_execution_time`. Together they stay within what was reserved."""
        spare = granted - sum(part.least for part in self.parts)
        wanted = sum(part.most - part.least for part in self.parts) or 1
        return [part.least + spare * (part.most - part.least) // wanted for part in self.parts]

    def charge(self, granted: int) -> float:
        """QPU seconds spent. Whatever IBM has not reported counts at its cap."""
        pairs = zip(self.parts, self.caps(granted), strict=True)
        jobs = sum(cap if p.used is None else p.used for p, cap in pairs if p.stage != "planned")
        if not self.bills_session:
            return jobs
        return max(jobs, granted if self.session_used is None else self.session_used)

    def lost(self, spent: float) -> float:
        """Of the seconds `spent`, those that gave no result."""
        done = [part.used or 0 for part in self.parts if part.stage == "done"]
        return 0 if len(done) == len(self.parts) else max(0, spent - sum(done))

    @property
    def unreported(self) -> list[Part]:
        return [part for part in self.parts if part.stage in ("done", "failed") and part.used is None]

    @property
    def awaits_usage(self) -> bool:
        return bool(self.unreported) or (self.bills_session and self.session_used is None)
