"""Backend options whose shots are left to each layer. A job itself always carries a number."""

import sys
from typing import Any, Literal

from pydantic import Field

from quanvo_circuits.contract.documenting import descriptions
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import MAX_SHOTS, BackendOptions

BACKEND_HELP = descriptions(BackendOptions) | {
    "shots": "How often each circuit is sampled, or auto for the shots that each layer was trained for. "
    "Default: none, which gives exact expectations; auto on a QPU."
}
_SHOTS_REMEDY = f'Give a whole number from 1 to {MAX_SHOTS:,}, or "auto", or leave it out for exact values.'


class AutoShotOptions(BackendOptions):
    """The options of `Backend(shots="auto")`."""

    shots: Literal["auto"] = "auto"  # type: ignore[assignment]
    most_shots: int | None = Field(None, ge=1, description="Set where a cap is too small for a layer's own")


def parse_options(fields: dict[str, Any]) -> BackendOptions:
    """Validate a backend's options. A QPU has no exact values, so there no shots mean "auto"."""
    if "qiskit" in sys.modules and (fields.get("noise") or fields.get("target") is not None):
        from quanvo_circuits.devices.from_qiskit import as_data  # without Qiskit there is nothing to convert

        fields = as_data(fields)
    shots = fields.get("shots")
    if (isinstance(shots, str) and shots == "auto") or (shots is None and str(fields["name"])[:4] == "ibm:"):
        return AutoShotOptions.parse(fields | {"shots": "auto"}, within="backend")
    try:
        return BackendOptions.parse(fields, within="backend")
    except InvalidRequest as error:
        if error.field != "backend.shots":
            raise
        raise InvalidRequest(error.field, error.problem, _SHOTS_REMEDY, error.value) from None
