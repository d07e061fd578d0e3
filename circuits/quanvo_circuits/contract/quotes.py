"""What work would cost, and what would make it cheaper."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from quanvo_circuits.contract.result import Usage
from quanvo_circuits.contract.transpiled import TranspiledCircuit
from quanvo_circuits.contract.values import Reply

DOLLARS_PER_MINUTE = 96.0
MAX_EXECUTIONS = 10_000_000  # in one of IBM's jobs
IDEAL_GRADIENTS = 'input_gradient="ideal"'
_MARGIN, _MARGIN_SECONDS = 1.5, 5
_WORST_ROW_SECONDS = 0.011  # one published bill can be read that way
_BILL_ERROR, _BILL_ERROR_SECONDS = 0.15, 0.5  # how far above its quote a bill is expected to go at most
_LAST_JOB_SECONDS = 2  # a job's cap is in whole seconds, and the last one has only what is left


def advised_cap(seconds: float, jobs: int) -> int:
    """Return the `max_qpu_seconds` for a run that is quoted at `seconds`, in `jobs` of IBM's jobs.

    A run fits a cap if this is at most that cap. What it does not use is not spent.

    >>> advised_cap(100, jobs=10)
    122
    """
    if not jobs:
        return 0
    return math.ceil(round((1 + _BILL_ERROR) * seconds + _BILL_ERROR_SECONDS * jobs + _LAST_JOB_SECONDS, 6))


def least_seconds(estimate: float) -> int:
    """Return the lowest cap with which one of IBM's jobs is sent. IBM charges for a job that it stops."""
    return math.ceil((1 + _BILL_ERROR) * estimate)


def most_seconds(estimate: float, rows: float) -> int:
    """Return the cap of one of IBM's jobs where the budgets have room. It covers the dearest reported row."""
    return math.ceil(_MARGIN * estimate + _MARGIN_SECONDS + _WORST_ROW_SECONDS * rows)


class JobSize(NamedTuple):
    """All that the bill for some of IBM's jobs depends on."""

    rows: float  # chip-wide circuits, each with its own angles
    executions: float  # rows × shots
    running_seconds: float  # of all executions, with the delay before each


class Instance(Reply):
    """The instance of the IBM account that pays for jobs."""

    name: str
    plan: str
    free: bool
    seconds_left: float | None = Field(None, description="In this period; null if it has no limit")
    more_time_at: datetime | None = Field(None, description="When IBM gives it time again, if IBM says so")

    def __str__(self) -> str:
        left = "no limit" if self.seconds_left is None else f"{self.seconds_left:,.0f} QPU seconds left"
        until = f" until {self.more_time_at:%Y-%m-%d}" if self.more_time_at else ""
        price = "free" if self.free else "paid"
        return f"the instance {self.name} ({self.plan} plan, {price}) has {left}{until}"

    def shortfall(self, seconds: float) -> str | None:
        """Say why work of this many QPU seconds would stall here, if it would."""
        if self.seconds_left is None or seconds <= self.seconds_left:
            return None
        return (
            f"the work needs {math.ceil(seconds):,} QPU seconds, and {self}. It would stall until IBM adds "
            "time, so it was not sent. Wait, do less, or give the service another QISKIT_IBM_INSTANCE."
        )


class Cost(Reply):
    """The circuits, QPU time and money that some work takes."""

    usage: Usage = Field(default_factory=Usage)
    provider_jobs: int = Field(0, description="Jobs sent to IBM")
    dollars: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            usage=self.usage + other.usage,
            provider_jobs=self.provider_jobs + other.provider_jobs,
            dollars=self.dollars + other.dollars,
        )

    def __mul__(self, times: int) -> "Cost":
        usage = Usage(**{name: value * times for name, value in self.usage})
        return Cost(usage=usage, provider_jobs=self.provider_jobs * times, dollars=self.dollars * times)


class Quote(Cost):
    """A job's cost. On a simulator only its circuits and shots are counted."""

    device: str | None = Field(None, description="The device whose calibration was used")
    instance: Instance | None = Field(None, description="null without an IBM account")
    dry_run: bool = Field(False, description="Whether the seconds are those of IBM's own dry run")
    cheaper: dict[str, Cost] = Field(default_factory=dict, description="The cost after each of these changes")
    transpiled: tuple[TranspiledCircuit, ...] | None = Field(None, description="If the request asks for them")
    budget_left: float | None = Field(None, description="The key's QPU seconds, less those spent or reserved")
    run_seconds: float = Field(0, description="The QPU seconds that the job's run has spent or reserved")
    run_reserved_seconds: float = Field(0, description="Of those, the seconds reserved for unfinished jobs")
    run_lost_seconds: float = Field(0, description="Of those, the seconds that gave no result")
    run_paid_steps: list[str] = Field(
        default_factory=list, description="The run's jobs that have a result, as STREAM:forward or :backward"
    )

    @staticmethod
    def joined(pieces: "Sequence[Quote]") -> "Quote":
        """Return the quote for a request from those for its pieces."""
        first = pieces[0]
        cheaper = {
            change: sum((piece.cheaper[change] for piece in pieces), Cost()) for change in first.cheaper
        }
        return first.replace(**dict(sum(pieces, Cost())), cheaper=cheaper)
