"""IBM's devices: their calibration, and circuits laid out on them."""

from quanvo_circuits.devices.catalog import device_for, device_named, fake_device_names, live_device
from quanvo_circuits.devices.device import Device

__all__ = ["Device", "device_for", "device_named", "fake_device_names", "live_device"]
