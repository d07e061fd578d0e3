"""What the stand-in charges, and to whom. It shares no code and no figure with Quanvo's quotes."""

from dataclasses import dataclass

import numpy as np

WORST_ROW_SECONDS = 0.011  # if rows alone explain the reported bill that exceeds the fit by most


@dataclass(frozen=True)
class Meter:
    """A weighted least-squares fit to the published bills of one family of chips, with their scatter."""

    job_seconds: float
    row_seconds: float
    initialisation_seconds: float  # of each execution
    scatter_seconds: float  # a standard deviation, before rounding
    scatter_share: float  # another, as a share of the time spent on executions

    def bill(self, rows: int, executions: int, running_seconds: float, luck: np.ndarray) -> int:
        """Whole seconds. `running_seconds` covers delays and circuits; `luck` is two normal deviates."""
        executing = running_seconds + executions * self.initialisation_seconds
        fitted = self.job_seconds + rows * self.row_seconds + executing
        return max(2, round(fitted + luck @ (self.scatter_seconds, self.scatter_share * executing)))


HERON = Meter(2.33, 0.29e-3, 9.6e-6, scatter_seconds=0.3, scatter_share=0.055)
PHOENIX = Meter(2.91, 2.2e-3, 6.1e-6, scatter_seconds=0.2, scatter_share=0.01)


@dataclass(frozen=True)
class Plan:
    """One of IBM's service plans."""

    name: str
    pricing: str
    has_sessions: bool
    has_dry_runs: bool


OPEN = Plan("Open", "free", has_sessions=False, has_dry_runs=False)
PAY_AS_YOU_GO = Plan("Pay-As-You-Go", "paygo", has_sessions=True, has_dry_runs=False)
FLEX = Plan("Flex", "subscription", has_sessions=True, has_dry_runs=True)


@dataclass
class Instance:
    """The part of an account that owns jobs and pays for them."""

    name: str
    plan: Plan
    limit_seconds: float | None = None  # for each period
    used_elsewhere: float = 0  # in this period, by jobs that the stand-in never saw
    queues_past_limit: bool = False  # IBM either holds such a job until the next period, or answers 409
