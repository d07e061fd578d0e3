"""A trained model's circuits, as a device runs them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from quanvo._backend import Backend
from quanvo.data import Cases
from quanvo.quoting import one_pass
from quanvo.training.fitting.model import TrainedModel
from quanvo.transpiling import Transpiled, transpile_work
from quanvo_circuits.contract.errors import QuanvoError

USUAL_DEVICE = "ibm_fez"
_USUAL_LENGTH = 512  # of a series, for a model of unequal ones; no circuit depends on it
_MOST_GATES_UNASKED = 60  # of two qubits; placing more on a chip would hold a report up for seconds


def transpile_model(model: TrainedModel, backend: Backend) -> Transpiled:
    """Give the circuits that a trained model runs on `backend`."""
    size = model.preparation.size
    x = np.zeros((2, len(model.preparation.mean), *(size or [_USUAL_LENGTH])), np.float32)
    inputs = model.inputs(Cases(x, lengths=None if size else np.full(2, _USUAL_LENGTH)), np.arange(2))
    return transpile_work(one_pass(model.network, inputs, not model.predicts_with_circuits), backend)


def for_report(model: TrainedModel, backends: Iterable[dict[str, Any]]) -> Transpiled | None:
    """Transpile for the last device among a run's `backends`, or else for the usual one if that is quick."""
    if not model.has_circuits:
        return None
    for used in reversed(list(backends)):
        placing = {
            name: used[name] for name in ("plan", "packing", "spacing", "qubits", "target") if name in used
        }
        with suppress(QuanvoError):  # Qiskit ships no calibration for it
            if "target" in used:
                return transpile_model(model, Backend(shots=1, **placing))
            if device := used["name"].partition(":")[2]:
                return transpile_model(model, Backend(f"ibm:{device}", **placing))
    found = None
    with suppress(QuanvoError):
        found = transpile_model(model, Backend())
        if all(circuit.two_qubit_gates <= _MOST_GATES_UNASKED for circuit in found.circuits):
            found = transpile_model(model, Backend(f"ibm:{USUAL_DEVICE}", packing=False))
    return found
