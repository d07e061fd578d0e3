"""A user's own circuit."""

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import CustomSpec, Structure
from quanvo_circuits.contract.errors import InvalidRequest, NotFinite
from quanvo_circuits.contract.result import Result
from quanvo_circuits.contract.specs import wires_for
from quanvo_circuits.devices import Device
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.readout import end_noise
from quanvo_circuits.programs.base import Program
from quanvo_circuits.programs.custom.lowering import lower
from quanvo_circuits.programs.quanv.encoding import encoding_for
from quanvo_circuits.request import Request, Target

MAX_READOUT_TERMS = 2**18


class Custom(Program):
    """A circuit for each measurement setting. An output is the sum of its terms over the settings."""

    def __init__(self, spec: CustomSpec, request: Request, device: Device | None) -> None:
        options = request.backend
        self._spec, self._first_patch = spec, request.first_patch
        self._encoding = None
        if spec.encoding == "amplitude":
            self._encoding = encoding_for(wires_for(request.patches.shape[1]), device, options.qubits)
        # A named region has a physical qubit for each of the user's, idle or not.
        self._lowered = lower(spec.structure, self._encoding, request.samples, options.qubits is not None)
        uneven = options.device or end_noise(options.noise).offset
        if uneven and (options.shots is None or options.mitigation == "readout"):
            _check_readout_terms(spec.structure)
        self.circuits = self._lowered.circuits
        self.slots = {"inputs": self._lowered.input_slots, "weights": self._lowered.weight_slots}

    @property
    def footprint(self) -> Circuit:
        return self._lowered.footprint

    def angles(self, patches: Array) -> Array:
        angles = self._finite(self._lowered.angles.values(patches, self._spec.weights), "value")
        if self._encoding:
            return np.concatenate(
                [self._encoding.angles(patches, self._spec.temperature)[:, None], angles], -1
            )
        return angles

    def result(self, means: Array, variances: Array) -> Result:
        return Result(expectations=self._by_output(means), std_errors=np.sqrt(self._by_output(variances)))

    def _by_output(self, columns: Array) -> Array:
        patches, outputs = len(columns), self._spec.outputs
        places = outputs * np.arange(patches)[:, None] + self._lowered.outputs
        return np.bincount(places.ravel(), columns.ravel()).reshape(patches, outputs)

    def samples(self, outcomes: Array) -> Array:
        wires = (self._lowered.wire_of[qubit] for qubit in self._spec.structure.measure)
        outcomes, samples = outcomes.astype(np.int64, copy=False), np.zeros(outcomes.shape, np.int64)
        for bit, wire in enumerate(wires):
            samples |= (outcomes >> wire & 1) << bit
        return samples

    def to_means(self, cotangents: Array) -> Array:
        return cotangents.take(self._lowered.outputs, axis=-1)[:, :, None]

    def chain(self, patches: Array, d_angles: Array, target: Target) -> dict[str, Array]:
        first, vector = self._encoding.slots if self._encoding else 0, "x" if target == "inputs" else "w"
        gradient = self._lowered.angles.pullback(
            patches, self._spec.weights, d_angles[:, :, 0, first:], vector
        )
        if self._encoding and target == "inputs":
            gradient += self._encoding.pullback(patches, self._spec.temperature, d_angles[:, :, 0, :first])
        return {target: self._finite(gradient, "derivative")}

    def _finite(self, values: Array, what: str) -> Array:
        if not np.isfinite(values).all():
            patch = self._first_patch + np.isfinite(values).all(axis=(1, 2)).argmin()
            problem = f"a gate's expression has no finite {what} for patch {patch} and these weights"
            remedy = "Keep them inside the domain of its divisions, powers, roots, logarithms and arcs."
            raise NotFinite("patches", problem, remedy)
        return values


def _check_readout_terms(structure: Structure) -> None:
    """Applying or undoing a readout error that favours 0 or 1 turns a term on k qubits into 2**k."""
    count = sum(2 ** (term.x | term.z).bit_count() for term in structure.terms)
    if count > MAX_READOUT_TERMS:
        problem = f"this readout error makes {count:,} terms of them, and the limit is {MAX_READOUT_TERMS:,}"
        remedy = "Use terms on fewer qubits, or shots without readout mitigation."
        raise InvalidRequest("circuit.observables", problem, remedy)
