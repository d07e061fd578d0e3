"""Counts what a request would cost, without running it."""

from typing import TYPE_CHECKING

from quanvo_circuits.contract.quotes import DOLLARS_PER_MINUTE, IDEAL_GRADIENTS, MAX_EXECUTIONS, Cost, Quote
from quanvo_circuits.contract.transpiled import TranspiledCircuit
from quanvo_circuits.devices import Device, device_named, fake_device_names
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Placement
from quanvo_circuits.running.sizing import Sizing

if TYPE_CHECKING:
    from quanvo_circuits.running.pricing import Prices


def quote_here(request: Request, device: Device | None = None) -> Quote:
    """Quote a request without a service. A QPU is taken at the calibration that Qiskit ships for it."""
    if not request.backend.on_qpu:
        sizing = Sizing(request, device)
        name = sizing.placement.device.name if sizing.placement.device else None
        return Quote(usage=sizing.usage, device=name, transpiled=_transpiled(request, device))
    return quote_on_qpu(request, device or stored_device(str(request.backend.device)))


def stored_device(name: str) -> Device:
    """Find the calibration that Qiskit ships for a QPU."""
    twin = name.replace("ibm_", "fake_", 1)
    return device_named(twin if twin in fake_device_names() else name)


def quote_on_qpu(
    request: Request,
    device: Device,
    dollars_per_minute: float = DOLLARS_PER_MINUTE,
    max_executions: int = MAX_EXECUTIONS,
    prices: "Prices | None" = None,
) -> Quote:
    """Quote a request on a device, with the changes that would make it cheaper."""
    from quanvo_circuits.running.pricing import qpu_cost  # it imports Qiskit

    options = request.backend

    def cost_with(**changes: object) -> Cost:
        cost = qpu_cost(
            request.replace(backend=options.replace(**changes)), device, None, max_executions, prices
        )
        return Cost(usage=cost.usage, provider_jobs=cost.jobs, dollars=cost.seconds / 60 * dollars_per_minute)

    asked, cheaper = cost_with(), {}
    if fewer := (options.shots or 0) // 4:
        cheaper[f"shots={fewer}"] = cost_with(shots=fewer)
    if "inputs" in options.job_gradients(request.gradients):
        cheaper[IDEAL_GRADIENTS] = cost_with(input_gradient="ideal")
    return Quote(**dict(asked), device=device.name, cheaper=cheaper, transpiled=_transpiled(request, device))


def _transpiled(request: Request, device: Device | None) -> tuple[TranspiledCircuit, ...] | None:
    if not request.transpiled:
        return None
    from quanvo_circuits.running.describing import describe  # it imports Qiskit

    return describe(Placement(request, device))
