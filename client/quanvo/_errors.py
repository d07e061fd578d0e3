"""The exceptions, under the names that users import."""

from quanvo_circuits.errors import InvalidRequest, QuanvoError

__all__ = ["InvalidRequest", "QuanvoError"]
