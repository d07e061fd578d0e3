"""Finds a device by its name."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import orjson

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.values import suggestion
from quanvo_circuits.devices.device import Device


def device_for(options: BackendOptions, live: Device | None = None) -> Device | None:
    """Find the device that the options name, if any. `live` is its calibration, if a service fetched it."""
    if options.target:
        return Device.from_target(options.target)
    return (live or device_named(options.device)) if options.device else None


def live_device(snapshot: bytes | None) -> Device | None:
    """Read the calibration that a service keeps with a job, if the job has one."""
    return Device.from_snapshot(snapshot) if snapshot else None


def device_named(name: str) -> Device:
    """Load one of the snapshots that IBM publishes, such as "fake_fez"."""
    if name in _fake_folders():
        return _fake(name)
    if name.startswith("ibm_") or name == "least_busy":
        remedy = "Give the backend the url of a service that has an IBM account, or use a fake device."
        raise InvalidRequest("backend.name", f"only the service can look up {name!r}", remedy, name)
    remedy = suggestion(name, _fake_folders()) or "`quanvo backends` lists the devices."
    raise InvalidRequest("backend.name", f"unknown device {name!r}", remedy, name)


def fake_device_names() -> list[str]:
    """List the calibrations that Qiskit ships."""
    return sorted(_fake_folders())


@cache
def _fake_folders() -> dict[str, Path]:
    # Reading the files takes milliseconds; importing the package and building a Target takes seconds.
    root = distribution("qiskit-ibm-runtime").locate_file("qiskit_ibm_runtime/fake_provider/backends")
    return {f"fake_{file.parent.name}": file.parent for file in Path(str(root)).glob("*/props_*.json")}


@cache
def _fake(name: str) -> Device:
    files = (next(_fake_folders()[name].glob(pattern)) for pattern in ("conf_*.json", "props_*.json"))
    configuration, properties = (orjson.loads(file.read_bytes()) for file in files)
    return Device.from_ibm(configuration, properties, name)
