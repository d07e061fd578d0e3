"""From a request to the experiments that answer it, and from their estimates to the result."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.result import Result
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import end_noise
from quanvo_circuits.gates.seeds import derive_seed
from quanvo_circuits.programs import lower
from quanvo_circuits.request import Request, Target
from quanvo_circuits.running.shifts import ParameterShift, Spsa

_NOISELESS = BackendOptions()

# From a circuit and the gradient of its corrected means: what really runs, where, and its means' gradient.
Uncorrect: TypeAlias = Callable[[Circuit, Array], tuple[Circuit, BackendOptions, Array]]


@dataclass(frozen=True)
class _Derivative:
    """One gradient method, applied to the targets that share it."""

    method: str
    targets: tuple[Target, ...]
    shifts: tuple[ParameterShift, ...]  # one for each circuit; none for "ideal"
    solved: bool  # whether `fast` gets the numbers without shifting


class Plan:
    """`experiments()` go to a backend, and `reduce` takes their estimates in the same order.

    `workload` counts the same steps without building them, so a quote cannot drift from what runs.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.program = program = lower(request)
        options = request.backend
        self._from_means = program.weights_act_on_means and "weights" in request.gradients
        self._measures = request.expectations or self._from_means
        plain_fast = options.provider == "fast" and options.has_ideal_gates and options.mitigation == "none"
        self.closed_form = program.closed_form if plain_fast else None

        targets_by_method: dict[str, list[Target]] = {}
        for target in sorted(set(request.gradients)):
            if target == "inputs":
                targets_by_method.setdefault(options.input_gradient, []).append(target)
            elif not self._from_means:
                targets_by_method.setdefault(options.weight_gradient, []).append(target)
        self._derivatives = [self._derivative(*item) for item in targets_by_method.items()]

    def _derivative(self, method: str, targets: list[Target]) -> _Derivative:
        request, options = self.request, self.request.backend
        if method == "ideal":
            return _Derivative(method, tuple(targets), (), True)
        wanted = {slot for target in targets for slot in self.program.slots[target]}
        shifts: list[ParameterShift] = []
        for index, circuit in enumerate(self.program.circuits):
            slots = np.array(sorted(wanted & circuit.used_slots), dtype=np.intp)
            if method == "spsa":
                seed, sampled = self._seed("directions", index), options.shots is not None
                place = request.first_patch, len(request.patches)
                shifts.append(Spsa(slots, options.spsa_directions, sampled, seed, *place))
            else:
                shifts.append(ParameterShift(slots))
        solved = options.provider == "fast" and options.shots is None and method == "parameter-shift"
        return _Derivative(method, tuple(targets), tuple(shifts), solved)

    def _seed(self, purpose: str, index: int = 0) -> int:
        return derive_seed(self.request.backend.seed, self.request.stream, purpose, index)

    def workload(self, *, shortcuts: bool = False) -> list[tuple[Circuit, int]]:
        """Each experiment's circuit, with its bindings for one patch.

        With `shortcuts`, what `fast` solves directly is left out, as it is from `experiments()`.
        """
        circuits, copies = self.program.circuits, self.program.copies
        measured = self._measures and not (shortcuts and self.closed_form)
        workload = [(circuit, copies) for circuit in circuits if measured]
        for derivative in self._derivatives:
            if derivative.shifts and not (shortcuts and derivative.solved):
                pairs = zip(circuits, derivative.shifts, strict=True)
                workload += [(circuit, 2 * copies * shift.pairs) for circuit, shift in pairs if shift.pairs]
        return workload

    @cached_property
    def _angles(self) -> Array:
        return self.program.angles(self.request.patches)

    def experiments(self) -> Iterator[Experiment]:
        first_patch = self.request.first_patch
        if self._measures and not self.closed_form:
            for index, circuit in enumerate(self.program.circuits):
                seed, keep = self._seed("forward", index), self.request.samples and index == 0
                yield Experiment(circuit, self._angles, seed, first_patch, keep_samples=keep)
        for derivative in self._derivatives:
            for index, shift in enumerate(() if derivative.solved else derivative.shifts):
                if shift.pairs:
                    circuit, seed = self.program.circuits[index], self._seed(derivative.method, index)
                    yield Experiment(circuit, shift.shifted(self._angles), seed, first_patch)

    def reduce(self, estimates: Iterable[Estimate], uncorrect: Uncorrect) -> Result:
        request, program, estimates = self.request, self.program, iter(estimates)
        result = Result()
        gradients: dict[str, Array] = {}
        if self._measures:
            means, variances, outcomes = self._measured(estimates)
            if request.expectations:
                result = program.result(means, variances)
            if outcomes is not None:
                result = result.replace(samples=program.samples(outcomes))
            if self._from_means:
                gradients |= program.mean_gradients(means, request.cotangent)
        if self._derivatives:
            d_means = program.to_means(self._cotangents())
            for derivative in self._derivatives:
                for name, gradient in self._gradients(derivative, d_means, estimates, uncorrect).items():
                    if request.cotangent is not None:
                        gradient = gradient[:, 0] if name == "inputs" else gradient[:, 0].sum(axis=0)
                    gradients[name] = gradient
        return self._narrowed(result.replace(gradients=gradients))

    def _narrowed(self, result: Result) -> Result:
        """What layers read for each patch gets the patches' dtype, which halves a reply to float32."""

        def narrowed(arrays: dict[str, Array], *names: str) -> dict[str, Array]:
            found = (name for name in names if arrays.get(name) is not None)
            return {name: arrays[name].astype(self.request.patches.dtype, "C", copy=False) for name in found}

        gradients = result.gradients | narrowed(result.gradients, "inputs")
        return result.replace(
            gradients=gradients, **narrowed(vars(result), "expectations", "std_errors", "moments")
        )

    def _measured(self, estimates: Iterator[Estimate]) -> tuple[Array, Array, Array | None]:
        request, options = self.request, self.request.backend
        if self.closed_form:
            sampling = options.shots, self._seed("forward"), request.first_patch
            parts = [self.closed_form.estimate(request.patches, end_noise(options.noise), *sampling)]
        else:
            parts = [next(estimates) for _ in self.program.circuits]
        means = np.hstack([part.means for part in parts])
        variances = np.hstack([np.zeros_like(p.means) if p.variances is None else p.variances for p in parts])
        shape = len(request.patches), self.program.copies, -1
        return means.reshape(shape), variances.reshape(shape), parts[0].samples

    def _cotangents(self) -> Array:
        """Shape (patches, cotangents, outputs). A Jacobian is a gradient for each unit cotangent."""
        request = self.request
        if request.cotangent is not None:
            return request.cotangent[:, None].astype(np.float64, copy=False)
        outputs = request.circuit.outputs
        return np.broadcast_to(np.eye(outputs), (len(request.patches), outputs, outputs))

    def _gradients(
        self,
        derivative: _Derivative,
        d_means: Array,
        estimates: Iterator[Estimate],
        uncorrect: Uncorrect,
    ) -> dict[str, Array]:
        program, patches, ideal = self.program, self.request.patches, derivative.method == "ideal"
        if derivative.solved and (closed_form := program.closed_form if ideal else self.closed_form):
            scale = 1 if ideal else end_noise(self.request.backend.noise).scale
            return closed_form.pullback(patches, scale * d_means[:, :, 0], derivative.targets)

        d_angles = np.zeros((*d_means.shape[:3], program.circuits[0].slots))
        ends = np.cumsum([len(circuit.observables) for circuit in program.circuits])
        for index, d_own in enumerate(np.split(d_means, ends[:-1], axis=-1)):
            if ideal:
                d_angles += self._solved(program.circuits[index], _NOISELESS, d_own)
            elif derivative.solved:
                d_angles += self._solved(*uncorrect(program.circuits[index], d_own))
            elif (shift := derivative.shifts[index]).pairs:
                d_angles[..., shift.slots] += shift.gradient(next(estimates).means, d_own)
        gradients: dict[str, Array] = {}
        for target in derivative.targets:
            gradients |= program.chain(patches, d_angles, target)
        return gradients

    def _solved(self, circuit: Circuit, options: BackendOptions, d_means: Array) -> Array:
        from quanvo_circuits.simulators.fast import simulator as fast

        patches, cotangents, copies, _ = d_means.shape
        rows = patches * copies
        by_binding = d_means.swapaxes(1, 2).reshape(rows, cotangents, -1)
        d_angles = fast.pullback(circuit, options, self._angles.reshape(rows, circuit.slots), by_binding)
        return d_angles.reshape(patches, copies, cotangents, circuit.slots).swapaxes(1, 2)
