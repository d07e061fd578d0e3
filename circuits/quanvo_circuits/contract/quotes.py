"""What work would cost, and what would make it cheaper."""

import math
from collections.abc import Sequence

from pydantic import Field

from quanvo_circuits.contract.result import Usage
from quanvo_circuits.contract.values import Reply

DOLLARS_PER_MINUTE = 96.0
IDEAL_GRADIENTS = 'input_gradient="ideal"'
_MARGIN, _MARGIN_SECONDS = 1.5, 5
_BILL_ERROR, _BILL_ERROR_SECONDS = 0.15, 0.5  # how far above its quote a bill is expected to go at most
_LAST_JOB_SECONDS = 2  # a job's cap is in whole seconds, and the last one has only what is left


def advised_cap(seconds: float, jobs: int) -> int:
    """The `max_qpu_seconds` under which a run that is quoted at `seconds`, in `jobs` of IBM's, finishes.

    A run fits a cap if this is at most that cap. What it does not use is not spent.

    >>> advised_cap(100, jobs=10)
    122
    """
    if not jobs:
        return 0
    return math.ceil(round((1 + _BILL_ERROR) * seconds + _BILL_ERROR_SECONDS * jobs + _LAST_JOB_SECONDS, 6))


def most_seconds(estimate: float, jobs: int = 1) -> int:
    """IBM stops a job at its cap and charges for it, so the cap leaves room above the estimate."""
    return math.ceil(_MARGIN * estimate + _MARGIN_SECONDS * jobs) if estimate else 0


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
    cheaper: dict[str, Cost] = Field(default_factory=dict, description="The cost after each of these changes")
    budget_left: float | None = Field(None, description="The key's QPU seconds, less those spent or reserved")
    run_seconds: float = Field(0, description="The QPU seconds that the job's run has spent or reserved")
    run_lost_seconds: float = Field(0, description="Of those, the seconds that gave no result")

    @staticmethod
    def joined(pieces: "Sequence[Quote]") -> "Quote":
        """The quote for a request from those for its pieces."""
        first = pieces[0]
        cheaper = {
            change: sum((piece.cheaper[change] for piece in pieces), Cost()) for change in first.cheaper
        }
        return first.replace(**dict(sum(pieces, Cost())), cheaper=cheaper)
