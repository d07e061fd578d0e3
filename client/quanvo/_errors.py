"""The exceptions, under the names that users import."""

from quanvo_circuits.contract.errors import (
    BudgetExceeded,
    InvalidRequest,
    JobFailed,
    QuanvoError,
    ServiceError,
    ServiceUnavailable,
)

__all__ = [
    "BudgetExceeded",
    "InvalidRequest",
    "JobFailed",
    "QuanvoError",
    "ServiceError",
    "ServiceUnavailable",
]
