"""Keeps the processes of a service under test on loopback."""

import importlib.util
from pathlib import Path

spec = importlib.util.spec_from_file_location("loopback", Path(__file__).parent.parent / "loopback.py")
loopback = importlib.util.module_from_spec(spec)
spec.loader.exec_module(loopback)
loopback.guard()
