"""IBM's devices: their calibration, and circuits laid out on them."""

from quanvo_circuits.devices.device import Device, device_named, fake_device_names

__all__ = ["Device", "device_named", "fake_device_names"]
