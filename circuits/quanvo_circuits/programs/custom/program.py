"""A user's own circuit."""

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import CustomSpec, Structure
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.noise import model_among
from quanvo_circuits.contract.options import BASIC_GATES, BackendOptions
from quanvo_circuits.contract.result import Result
from quanvo_circuits.devices import Device
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.outcomes import to_bits, to_samples
from quanvo_circuits.gates.readout import end_noise
from quanvo_circuits.programs.base import Program
from quanvo_circuits.programs.custom.angles import require_defined
from quanvo_circuits.programs.custom.decomposing import can_stay
from quanvo_circuits.programs.custom.encoded import EncodedInputs
from quanvo_circuits.programs.custom.lowering import lower
from quanvo_circuits.request import Request, Target

MAX_READOUT_TERMS = 2**18


class Custom(Program):
    """A circuit for each measurement setting. An output is the sum of its terms over the settings."""

    def __init__(self, spec: CustomSpec, request: Request, device: Device | None) -> None:
        options = request.backend
        if spec.probabilities:
            _check_probabilities(request)
        self._spec, self._first_patch = spec, request.first_patch
        self._for_gradients, self._encoded = "inputs" in request.gradients, None
        if spec.encoding != "angle":
            self._encoded = EncodedInputs(spec, request.patches.shape[1], device, options.qubits)
        encoding, is_state = self._encoded.encoding if self._encoded else None, spec.encoding == "state"
        self._first = encoding.slots if encoding else 0  # the first slot of the user's gates
        # A named region has a physical qubit for each of the user's, idle or not.
        keep_idle = options.qubits is not None
        noisy_gates = _noisy_gates(spec.structure, options)
        self._lowered = lower(spec.structure, encoding, is_state, request.samples, keep_idle, noisy_gates)
        uneven = options.device or model_among(options.noise) or end_noise(options.noise).offset
        if uneven and (options.shots is None or options.mitigation == "readout"):
            _check_readout_terms(spec.structure)
        self.circuits = self._lowered.circuits
        inputs = *(self._encoded.shifted_slots if self._encoded else ()), *self._lowered.input_slots
        self.slots = {"inputs": inputs, "weights": self._lowered.weight_slots}
        if is_state and not options.has_ideal_gates:  # noise makes even the angles of empty amplitudes count
            self.always_shifted = ("inputs",)

    @property
    def footprint(self) -> Circuit:
        return self._lowered.footprint

    def angles(self, patches: Array) -> Array:
        angles = self._lowered.angles.values(patches, self._spec.weights)
        require_defined(angles, "value", self._first_patch)
        if not self._encoded:
            return angles
        encoded = self._encoded.angles(patches, self._for_gradients, self._first_patch)
        return np.concatenate([encoded[:, None], angles], -1)

    def shifted(self, patches: Array, angles: Array, moved: Array) -> Array:
        if self._encoded:
            self._encoded.shift(patches, angles, moved)
        return moved

    def result(self, means: Array, variances: Array) -> Result:
        return Result(expectations=self._by_output(means), std_errors=np.sqrt(self._by_output(variances)))

    def _by_output(self, columns: Array) -> Array:
        if self._spec.probabilities:
            return columns[:, 0]
        patches, outputs = len(columns), self._spec.outputs
        places = outputs * np.arange(patches)[:, None] + self._lowered.outputs
        return np.bincount(places.ravel(), columns.ravel()).reshape(patches, outputs)

    def samples(self, outcomes: Array) -> Array:
        bits = to_bits(outcomes, self.footprint.wires)
        return to_samples([bits[self._lowered.wire_of[qubit]] for qubit in self._spec.structure.measure])

    def to_means(self, cotangents: Array) -> Array:
        return cotangents.take(self._lowered.outputs, axis=-1)[:, :, None]

    def chain(self, patches: Array, d_angles: Array, target: Target, by_shifts: bool) -> dict[str, Array]:
        d_encoding, d_gates = np.split(d_angles[:, :, 0], [self._first], axis=-1)
        vector = "x" if target == "inputs" else "w"
        gradient = self._lowered.angles.pullback(patches, self._spec.weights, d_gates, vector)
        if self._encoded and target == "inputs":
            self._encoded.pullback(patches, d_encoding, gradient, by_shifts)
        return {target: require_defined(gradient, "derivative", self._first_patch)}


def _noisy_gates(structure: Structure, options: BackendOptions) -> frozenset[str]:
    """Find the gates that the noise knows by name. Refuse noise on one that cannot run whole."""
    if options.has_ideal_gates or options.device:
        return frozenset()
    named = frozenset().union(*(noise.named_gates for noise in options.noise)).difference(BASIC_GATES)
    if named and (
        lost := [step.name for step in structure.steps if step.name in named and not can_stay(step)]
    ):
        problem = f"{lost[0]} runs as several gates when its angle is a parameter, so its noise would be lost"
        raise InvalidRequest("backend.noise", problem, "Put the noise on cx, rx, ry, rz or u in its place.")
    model = model_among(options.noise)
    return named.union(model.basis_gates if model else ())


def _check_probabilities(request: Request) -> None:
    if request.samples:
        raise InvalidRequest("samples", "the circuit gives probabilities", "Ask for one of the two.")
    if request.backend.resilience_level is not None:
        problem = "IBM's Estimator gives no probabilities"
        raise InvalidRequest("backend.resilience_level", problem, 'Use mitigation="readout" in its place.')


def _check_readout_terms(structure: Structure) -> None:
    """Refuse too many terms. A readout error that favours 0 or 1 expands one on k qubits into 2**k."""
    count = sum(2 ** (term.x | term.z).bit_count() for term in structure.terms)
    if count > MAX_READOUT_TERMS:
        problem = f"this readout error makes {count:,} terms of them, and the limit is {MAX_READOUT_TERMS:,}"
        remedy = "Use terms on fewer qubits, or shots without readout mitigation."
        raise InvalidRequest("circuit.observables", problem, remedy)
