"""Every exception that Quanvo raises on purpose."""

import reprlib


class QuanvoError(Exception):
    """The base of Quanvo's exceptions."""


class InvalidRequest(QuanvoError, ValueError):
    """A request that cannot run as written. Nothing was run or queued."""

    def __init__(self, field: str, problem: str, remedy: str = "", value: object = None) -> None:
        super().__init__(field, problem, remedy, value)
        self.field = field
        self.problem = problem
        self.remedy = remedy
        self.value = value

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}. {self.remedy}".rstrip()


class SimulationError(QuanvoError):
    """A simulator failed on a valid request."""


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    return reprlib.Repr().repr(value)
