"""The configurations and calibrations that the stand-in publishes."""

import json
from importlib.resources import files
from typing import Any, Literal

PHOENIX = "ibm_phoenix"

# Qiskit ships no snapshot of Phoenix. It is a Nighthawk, like Berlin, but resets its qubits without waiting.
_LIKE_PHOENIX = {"default_rep_delay": 1.0, "rep_delay_range": [0.0, 4000.0]}


def stored_name(name: str) -> str:
    """The snapshot of Qiskit's that stands for a device: "fez" for "ibm_fez"."""
    return "berlin" if name == PHOENIX else name.removeprefix("ibm_")


def published(name: str, kind: Literal["conf", "props"]) -> dict[str, Any]:
    """A device's configuration or properties, in IBM's JSON."""
    city = stored_name(name)
    path = files("qiskit_ibm_runtime.fake_provider") / "backends" / city / f"{kind}_{city}.json"
    if not (name.startswith("ibm_") and path.is_file()):
        raise ValueError(f"the stand-in has no device {name!r}. Try ibm_fez, ibm_boston or {PHOENIX}.")
    own = _LIKE_PHOENIX if (name, kind) == (PHOENIX, "conf") else {}
    return json.loads(path.read_text()) | own | {"backend_name": name}
