"""From a request to the experiments that answer it, and from their estimates to the result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.options import GradientMethod
from quanvo_circuits.contract.result import Result, require_finite
from quanvo_circuits.devices import Device
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.seeds import derive_seed
from quanvo_circuits.programs import lower
from quanvo_circuits.request import Request, Target
from quanvo_circuits.running.shifts import ParameterShift, Spsa


@dataclass(frozen=True)
class Derivative:
    """One gradient method, applied to the targets that share it."""

    method: GradientMethod
    targets: tuple[Target, ...]
    shifts: tuple[ParameterShift, ...]  # one for each circuit; none for "ideal"
    exact: bool  # whether a simulator differentiates the circuits, so that none is shifted


class Plan:
    """Lists the experiments that answer a request, and reduces their estimates. It simulates nothing.

    `experiments()` go to a backend, and `reduce` takes their estimates in the same order. `workload` counts
    the same steps without building them, so a quote cannot drift from what runs.
    """

    def __init__(self, request: Request, device: Device | None = None) -> None:
        self.request, options = request, request.backend
        self.program = program = lower(request, device)
        self.closed_form = program.closed_form if options.is_plain_fast else None
        self._from_means = program.weights_act_on_means and "weights" in request.gradients
        self.measures = request.expectations or self._from_means  # whether the unshifted circuits run

        targets_by_method: dict[GradientMethod, list[Target]] = {}
        for target in sorted(set(request.gradients)):
            if target == "inputs" or not self._from_means:
                targets_by_method.setdefault(options.gradient_method(target), []).append(target)
        self.derivatives = [self._derivative(*item) for item in targets_by_method.items()]

    def _derivative(self, method: GradientMethod, targets: list[Target]) -> Derivative:
        request, options = self.request, self.request.backend
        if not options.job_gradients(targets):
            return Derivative(method, tuple(targets), (), True)
        wanted = {slot for target in targets for slot in self.program.slots[target]}
        shifts: list[ParameterShift] = []
        for index, circuit in enumerate(self.program.circuits):
            slots = np.array(sorted(wanted & circuit.used_slots), dtype=np.intp)
            if method == "spsa":
                seed, sampled = self.seed("directions", index), options.shots is not None
                place = request.first_patch, len(request.patches)
                shifts.append(Spsa(slots, options.spsa_directions, sampled, seed, *place))
            else:
                shifts.append(ParameterShift(slots))
        exact = options.provider == "fast" and options.shots is None and method == "parameter-shift"
        exact = exact and set(targets).isdisjoint(self.program.always_shifted)
        return Derivative(method, tuple(targets), tuple(shifts), exact)

    def seed(self, purpose: str, index: int = 0) -> int:
        """Derive the seed of one of the request's uses of randomness."""
        return derive_seed(self.request.backend.seed, self.request.stream, purpose, index)

    def workload(self, *, shortcuts: bool = False) -> list[tuple[Circuit, int]]:
        """List each experiment's circuit, with its bindings for one patch.

        With `shortcuts`, what `fast` solves directly is left out, as it is from `experiments()`.
        """
        circuits, copies = self.program.circuits, self.program.copies
        measured = self.measures and not (shortcuts and self.closed_form)
        workload = [(circuit, copies) for circuit in circuits if measured]
        for derivative in self.derivatives:
            if derivative.shifts and not (shortcuts and derivative.exact):
                pairs = zip(circuits, derivative.shifts, strict=True)
                workload += [(circuit, 2 * copies * shift.pairs) for circuit, shift in pairs if shift.pairs]
        return workload

    @cached_property
    def angles(self) -> Array:
        """The unshifted bindings, with shape (patches, copies, slots)."""
        return self.program.angles(self.request.patches)

    def experiments(self) -> Iterator[Experiment]:
        """Build the unshifted experiments, then each derivative's shifted ones."""
        first_patch = self.request.first_patch
        if self.measures and not self.closed_form:
            for index, circuit in enumerate(self.program.circuits):
                seed, keep = self.seed("forward", index), self.request.samples and index == 0
                yield Experiment(circuit, self.angles, seed, first_patch, keep_samples=keep)
        for derivative in self.derivatives:
            for index, shift in enumerate(() if derivative.exact else derivative.shifts):
                if shift.pairs:
                    circuit, seed = self.program.circuits[index], self.seed(derivative.method, index)
                    bindings = self.program.shifted(
                        self.request.patches, self.angles, shift.shifted(self.angles)
                    )
                    yield Experiment(circuit, bindings, seed, first_patch)

    @cached_property
    def d_means(self) -> Array:
        """The cotangents of the means. A Jacobian is a gradient for each unit cotangent of the outputs."""
        request, outputs = self.request, self.request.circuit.outputs
        if request.cotangent is not None:
            return self.program.to_means(request.cotangent[:, None].astype(np.float64, copy=False))
        return self.program.to_means(
            np.broadcast_to(np.eye(outputs), (len(request.patches), outputs, outputs))
        )

    def d_means_by_circuit(self) -> list[Array]:
        """Split `d_means` into each circuit's (patches, cotangents, copies, observables)."""
        ends = np.cumsum([circuit.outputs for circuit in self.program.circuits])
        return np.split(self.d_means, ends[:-1], axis=-1)

    def chain(self, d_angles: Array, derivative: Derivative) -> dict[str, Array]:
        """Pull the angles' gradients (patches, cotangents, copies, slots) back to the targets' arrays."""
        patches, by_shifts = self.request.patches, not derivative.exact
        found = (self.program.chain(patches, d_angles, target, by_shifts) for target in derivative.targets)
        return {name: gradient for own in found for name, gradient in own.items()}

    def reduce(self, estimates: Iterable[Estimate], exact: dict[str, Array]) -> Result:
        """Build the result from the experiments' estimates, and the gradients of the exact derivatives.

        Under a closed form, the first estimate holds the means of all unshifted circuits.
        """
        request, program, estimates = self.request, self.program, iter(estimates)
        result = Result()
        gradients: dict[str, Array] = {}
        if self.measures:
            parts = list(islice(estimates, 1 if self.closed_form else len(program.circuits)))
            shape = len(request.patches), program.copies, -1
            means = np.hstack([part.means for part in parts]).reshape(shape)
            if request.expectations:
                variances = [np.zeros_like(p.means) if p.variances is None else p.variances for p in parts]
                result = program.result(means, np.hstack(variances).reshape(shape))
            if parts[0].samples is not None:
                result = result.replace(samples=program.samples(parts[0].samples))
            if self._from_means:
                gradients |= program.mean_gradients(means, request.cotangent)
        shifted = (self._by_shifts(each, estimates) for each in self.derivatives if not each.exact)
        for found in (exact, *shifted):
            for name, gradient in found.items():
                if request.cotangent is not None:
                    gradient = gradient[:, 0] if name == "inputs" else gradient[:, 0].sum(axis=0)
                gradients[name] = gradient
        return self._finished(result, gradients)

    def _by_shifts(self, derivative: Derivative, estimates: Iterator[Estimate]) -> dict[str, Array]:
        d_angles = np.zeros((*self.d_means.shape[:3], self.program.circuits[0].slots))
        for shift, d_means in zip(derivative.shifts, self.d_means_by_circuit(), strict=True):
            if shift.pairs:
                d_angles[..., shift.slots] += shift.gradient(next(estimates).means, d_means)
        return self.chain(d_angles, derivative)

    def _finished(self, result: Result, gradients: dict[str, Array]) -> Result:
        """Refuse overflow, and give each patch's values the patches' dtype, which halves a float32 reply."""
        dtype, values = self.request.patches.dtype, {}
        for name in ("expectations", "std_errors", "moments"):
            if (array := getattr(result, name)) is not None:
                values[name] = require_finite(name, array.astype(dtype, "C", copy=False))
        for gradient in gradients.values():
            require_finite("gradients", gradient)
        if "inputs" in gradients:  # these may overflow float32, as torch's loss scaler expects them to
            gradients["inputs"] = gradients["inputs"].astype(dtype, "C", copy=False)
        return result.replace(gradients=gradients, **values)
