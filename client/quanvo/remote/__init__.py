"""Reaching a Quanvo service, and starting one for a single run."""

from quanvo.remote._private import private_service
from quanvo.remote._service import Service

__all__ = ["Service", "private_service"]
