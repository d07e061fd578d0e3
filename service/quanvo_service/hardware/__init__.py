"""Work on IBM's QPUs, and simulations of them at their current calibration."""

from contextlib import suppress

from quanvo_circuits.contract.errors import ServiceError
from quanvo_circuits.contract.replies import BackendInfo
from quanvo_circuits.request import Request
from quanvo_service.context import Context
from quanvo_service.hardware import catalog, driver, dry_runs
from quanvo_service.hardware.admission import enqueue
from quanvo_service.hardware.driver import device_of
from quanvo_service.hardware.quoting import quote

__all__ = ["advance", "backends", "calibration", "device_of", "enqueue", "quote"]


async def advance(context: Context, task: str) -> float | None:
    """Take one step of a task on the hardware queue. Returns the seconds until its next, if it has one."""
    if not task.startswith(catalog.TASK_PREFIX):
        return await driver.advance(context, task)
    topic = task.removeprefix(catalog.TASK_PREFIX)
    if topic.startswith(dry_runs.TOPIC_PREFIX):
        return await dry_runs.advance(context, topic)
    await catalog.answer(context, topic)
    return None


async def backends(context: Context) -> list[BackendInfo]:
    """List the account's devices, if it can be reached."""
    devices = []
    with suppress(ServiceError):
        devices = await catalog.devices(context) if await context.queues.has_worker("hardware") else []
    about = "the shortest queue among the cheapest devices, kept for a run"
    found = [BackendInfo(name="ibm:least_busy", kind="qpu", description=about)] if devices else []
    for device in devices:
        name, qubits, queue = device.name, device.qubits, device.queue_length
        state = "online" if device.online else "offline"
        found.append(
            BackendInfo(name=f"ibm:{name}", kind="qpu", qubits=qubits, queue_length=queue, description=state)
        )
        found += [
            BackendInfo(name=f"{on}:{name}", kind="simulated device", qubits=qubits) for on in ("fast", "aer")
        ]
    return found


async def calibration(context: Context, request: Request) -> bytes | None:
    """Fetch the current calibration, if a simulator is to imitate one of the account's devices."""
    name = request.backend.device
    return await catalog.snapshot(context, name) if name and name.startswith("ibm_") else None
