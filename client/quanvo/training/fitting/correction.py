"""The correction of a chip's bias that a model gets when the user has not chosen one."""

from quanvo._backend import Backend
from quanvo.models.narrow_size import probes_for
from quanvo.training.records.settings import Settings


def corrected(backend: Backend, settings: Settings) -> Backend:
    """Give a device the mitigation that a model with these settings needs, unless it has its own."""
    options, changes = backend.options, dict[str, object]()
    if not options.device or options.resilience_level is not None or not settings.has_circuits:
        return backend
    if "mitigation" not in options.model_fields_set and settings.default_mitigation:
        changes["mitigation"] = settings.default_mitigation
    fits_response = changes.get("mitigation", options.mitigation) == "response"
    if fits_response and settings.is_narrow and options.packed and not options.probes:
        changes["probes"] = probes_for(options.shots) if isinstance(options.shots, int) else probes_for()
    return backend.with_options(**changes) if changes else backend


def correction_note(asked: Backend, chosen: Backend) -> list[str]:
    """Say what `corrected` chose, in one line or none."""
    if "mitigation" in asked.options.model_fields_set or "mitigation" not in chosen.options.model_fields_set:
        return []
    if (mitigation := chosen.options.mitigation) == "none":
        return [
            "No mitigation, since the model learnt a chip's bias in training. --mitigation overrides this."
        ]
    return [f"Correcting the chip's bias with --mitigation {mitigation}. --mitigation none turns that off."]
