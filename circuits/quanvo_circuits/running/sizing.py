"""What a request takes on a simulator, and where to cut it."""

import math
from functools import cached_property

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Placement
from quanvo_circuits.simulators import simulator_for

MAX_PATCH_BYTES = 2**30
_PART_BYTES = 8 * 2**20  # larger arrays would come as fresh pages from the system, each time
_WORK_PER_PROBING = 4  # a part repeats the probes, so it is worth its own worker only with this much more


class Sizing:
    """Counts a request's circuits, time and memory on its simulator, and cuts it into parts.

    It raises `InvalidRequest` for whatever the simulator would refuse. Times are rough, for one core, and
    depend on the request alone.
    """

    def __init__(self, request: Request, device: Device | None = None) -> None:
        options = request.backend
        if options.on_qpu:
            remedy = "Give the backend the url of a Quanvo service."
            raise InvalidRequest(
                "backend.name", "a QPU is reached only through the service", remedy, options.name
            )
        self.request, self.placement = request, Placement(request, device)
        self.simulator = simulator_for(options, self.placement.device, self.placement.closed_form)
        self._seconds_per_patch = self._simulating_seconds() + 5e-9 * self._values_per_patch
        self._bytes_per_patch = self._checked_bytes_per_patch()
        if options.gate_noise:
            self._check_noise_applies()

    @property
    def usage(self) -> Usage:
        circuits = sum(rows for _, rows in self.placement.workload())
        return Usage(circuits=circuits, shots=circuits * (self.request.backend.shots or 0))

    @property
    def seconds(self) -> float:
        return len(self.request.patches) * self._seconds_per_patch + self._probing_seconds

    def split(self, seconds: float = math.inf) -> list[Request]:
        """Cut the request into parts of even size, each within bounded memory and about `seconds` of work.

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
        placement, region = self.placement, self.placement.regions[0]
        rows = placement.probes * placement.plan.program.copies * len(placement.regions)
        return rows * sum(self.simulator.seconds_per_binding(c, region) for c in placement.probed)

    def _simulating_seconds(self) -> float:
        plan, region = self.placement.plan, self.placement.regions[0]
        workload = plan.workload(shortcuts=True)
        if not workload and not plan.closed_form:  # an exact gradient still goes through each circuit once
            workload = [(circuit, plan.program.copies) for circuit in plan.program.circuits]
        return sum(rows * self.simulator.seconds_per_binding(c, region) for c, rows in workload)

    @cached_property
    def _values_per_patch(self) -> int:
        """The count of numbers in a patch's result, and in the gradients on their way to it."""
        request, program = self.request, self.placement.plan.program
        outputs = request.circuit.outputs
        cotangents = outputs if request.gradients and request.cotangent is None else 1
        means = sum(circuit.outputs for circuit in program.circuits)
        passing = cotangents * (program.copies * (program.circuits[0].slots + means) + outputs)
        return passing + request.part(0, 1).result_values

    def _checked_bytes_per_patch(self) -> int:
        placement, options = self.placement, self.request.backend
        program, workload = placement.plan.program, placement.plan.workload(shortcuts=True)
        angles = max((rows * (c.slots + c.outputs) for c, rows in workload), default=0)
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
            raise InvalidRequest(
                "backend.probes", problem, "Use fewer, or leave `probes` out.", placement.probes
            )
        return size // together

    def _check_noise_applies(self) -> None:
        region, circuits = self.placement.regions[0], self.placement.plan.program.circuits
        compiled = [self.simulator.compiled(circuit, region) for circuit in circuits]
        for noise in self.request.backend.gate_noise:
            if not any(noise in each.applied for each in compiled):
                running = sorted({name for each in compiled for name in each.circuit.count_ops()})
                if not running:
                    raise InvalidRequest(
                        "backend.noise", "it touches no gate, because none runs", 'Use "at": "end".'
                    )
                problem = f"it touches no gate that runs: only {', '.join(running)} can affect the outputs"
                raise InvalidRequest("backend.noise", problem, "Put it on those gates, and on their qubits.")
