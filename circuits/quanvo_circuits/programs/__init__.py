"""Each kind of circuit, lowered to gates and angles."""

from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.contract.specs import HqdSpec
from quanvo_circuits.devices import Device
from quanvo_circuits.programs.base import Program
from quanvo_circuits.programs.custom.program import Custom
from quanvo_circuits.programs.hqd import Hqd
from quanvo_circuits.programs.quanv.program import LiteralQuanv1d, SharedQuanv1d
from quanvo_circuits.request import Request

__all__ = ["Program", "lower"]


def lower(request: Request, device: Device | None = None) -> Program:
    """Lower a request's circuit to gates that suit the device."""
    spec, options = request.circuit, request.backend
    if isinstance(spec, CustomSpec):
        return Custom(spec, request, device)
    if isinstance(spec, HqdSpec):
        return Hqd(spec)
    return (SharedQuanv1d if options.plan == "shared" else LiteralQuanv1d)(spec, options, device)
