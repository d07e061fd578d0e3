"""What a request takes on a simulator, and where to cut it."""

import math
from functools import cached_property

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Placement
from quanvo_circuits.simulators import simulator_for

MAX_PATCH_BYTES = 2**30
_PART_BYTES = 8 * 2**20  # larger arrays would come as fresh pages from the system, each time
_WORK_PER_PROBING = 4  # a part repeats the probes, so it is worth its own worker only with this much more


class Sizing:
    """Raises `InvalidRequest` for whatever the request's backend would refuse.

    Times are rough, for one core, and depend on the request alone.
    """

    def __init__(self, request: Request) -> None:
        self._simulator = simulator_for(request.backend)
        self.request, self.placement = request, Placement(request)
        self._seconds_per_patch = self._simulating_seconds() + 5e-9 * self._values_per_patch
        self._bytes_per_patch = self._checked_bytes_per_patch()
        if request.backend.gate_noise:
            self._check_noise_applies()

    @property
    def usage(self) -> Usage:
        circuits = sum(rows for _, rows in self.placement.workload())
        return Usage(circuits=circuits, shots=circuits * (self.request.backend.shots or 0))

    @property
    def seconds(self) -> float:
        return len(self.request.patches) * self._seconds_per_patch + self._probing_seconds

    def split(self, seconds: float = math.inf) -> list[Request]:
        """Parts of even size, each within bounded memory and about `seconds` of work.

        `result.merge` joins their outcomes. With a seed, the samples do not depend on where the cuts fall.
        """
        request, block = self.request, len(self.placement.regions)  # a block of patches fills the chip once
        patches, seconds = len(request.patches), max(seconds, _WORK_PER_PROBING * self._probing_seconds)
        fitting = min(_PART_BYTES / self._bytes_per_patch, seconds / self._seconds_per_patch)
        largest = block * max(1, int(fitting / block))
        if largest >= patches:
            return [request]
        size = block * math.ceil(patches / math.ceil(patches / largest) / block)
        return [request.part(start, start + size) for start in range(0, patches, size)]

    @cached_property
    def _probing_seconds(self) -> float:
        placement, options = self.placement, self.placement.in_best_region
        rows = placement.probes * placement.plan.program.copies * len(placement.regions)
        return rows * sum(self._simulator.seconds_per_binding(c, options) for c in placement.probed)

    def _simulating_seconds(self) -> float:
        plan, options = self.placement.plan, self.placement.in_best_region
        workload = plan.workload(shortcuts=True)
        if not workload and not plan.closed_form:  # an exact gradient still goes through each circuit once
            workload = [(circuit, plan.program.copies) for circuit in plan.program.circuits]
        return sum(rows * self._simulator.seconds_per_binding(c, options) for c, rows in workload)

    @cached_property
    def _values_per_patch(self) -> int:
        """Of the result, and of the gradients on their way to it."""
        request, program = self.request, self.placement.plan.program
        outputs = request.circuit.outputs
        cotangents = outputs if request.gradients and request.cotangent is None else 1
        means = sum(len(circuit.observables) for circuit in program.circuits)
        passing = cotangents * (program.copies * (program.circuits[0].slots + means) + outputs)
        return passing + request.part(0, 1).result_values

    def _checked_bytes_per_patch(self) -> int:
        placement, options = self.placement, self.request.backend
        program, workload = placement.plan.program, placement.plan.workload(shortcuts=True)
        angles = max((rows * (c.slots + len(c.observables)) for c, rows in workload), default=0)
        sampled = (options.shots or 0) if options.provider == "aer" else 0
        samples = sampled * max((rows for _, rows in workload), default=0)
        # Patches that share the chip are held together, but sampled one region at a time.
        together = min(len(placement.regions), len(self.request.patches))
        size = 8 * (together * (self._values_per_patch + angles) + samples)
        limit = f"{MAX_PATCH_BYTES >> 30} GiB"
        if size > MAX_PATCH_BYTES:
            held = "one patch" if together == 1 else f"{together} packed patches"
            problem = f"{held} would take {size / 2**30:.1f} GiB, and the limit is {limit}"
            remedy = 'Use a cotangent, fewer qubits or shots, or "spsa" gradients.'
            raise InvalidRequest("circuit", problem, remedy)
        if 8 * placement.probes * program.copies * (program.circuits[0].slots + sampled) > MAX_PATCH_BYTES:
            problem = f"{placement.probes} probes would take more than {limit}"
            raise InvalidRequest("backend.probes", problem, "Use fewer.", placement.probes)
        return size // together

    def _check_noise_applies(self) -> None:
        from quanvo_circuits.devices.transpiling import compile_circuit

        options, circuits = self.placement.in_best_region, self.placement.plan.program.circuits
        if not any(compile_circuit(circuit, options).errors for circuit in circuits):
            remedy = 'Use "at": "end".'
            raise InvalidRequest("backend.noise", "it touches no gate, because none runs", remedy)
