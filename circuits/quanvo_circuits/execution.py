"""Quote, split and run requests on a simulator. The client and the service's workers both come here."""

import math

from quanvo_circuits.backends import simulator_for
from quanvo_circuits.devices.placement import Placement
from quanvo_circuits.errors import InvalidRequest
from quanvo_circuits.request import Request
from quanvo_circuits.result import Outcome, Usage, merge

_PART_BYTES = 8 * 2**20  # larger arrays would come as fresh pages from the system, each time
MAX_PATCH_BYTES = 2**30
_WORK_PER_PROBING = 4  # a part repeats the probes, so it is worth its own worker only with this much more


def quote(request: Request) -> Usage:
    """What the request would use. Raises `InvalidRequest` for whatever its backend would refuse."""
    if request.backend.provider == "ibm":
        from quanvo_circuits.devices.cost import qpu_cost

        return qpu_cost(request).usage
    placement = Placement(request)
    _cost_per_patch(placement)
    return _usage(placement)


def estimated_seconds(request: Request) -> float:
    """A rough time on one core. It depends on the request alone."""
    placement = Placement(request)
    return len(request.patches) * _cost_per_patch(placement)[0] + _probing_seconds(placement)


def split(request: Request, seconds: float = math.inf) -> list[Request]:
    """Seeded parts of even size, each within bounded memory and about `seconds` of work.

    `result.merge` joins their outcomes. The samples do not depend on where the cuts fall.
    """
    return _split(Placement(request.seeded()), seconds)


def execute(request: Request) -> Outcome:
    simulator_for(request.backend)  # refuses a QPU
    whole = Placement(request.seeded())
    parts = _split(whole, math.inf)
    if len(parts) == 1:
        return _run(whole)
    return merge([_run(Placement(part)) for part in parts], summed=request.cotangent is not None)


def _split(placement: Placement, seconds: float) -> list[Request]:
    request, block = placement.plan.request, len(placement.regions)  # a block of patches fills the chip once
    seconds_per_patch, bytes_per_patch = _cost_per_patch(placement)
    seconds = max(seconds, _WORK_PER_PROBING * _probing_seconds(placement))
    patches = len(request.patches)
    largest = block * max(1, int(min(_PART_BYTES / bytes_per_patch, seconds / seconds_per_patch) / block))
    if largest >= patches:
        return [request]
    size = block * math.ceil(patches / math.ceil(patches / largest) / block)
    return [request.part(start, start + size) for start in range(0, patches, size)]


def _run(placement: Placement) -> Outcome:
    options, simulator = placement.options, simulator_for(placement.options)
    measured = (
        (batch, {index: simulator.run(share, options) for index, share in placement.shares(batch)})
        for batch in placement.batches()
    )
    return Outcome(result=placement.reduce(measured), usage=_usage(placement))


def _usage(placement: Placement) -> Usage:
    circuits = sum(rows for _, rows in placement.workload())
    return Usage(circuits=circuits, shots=circuits * (placement.options.shots or 0))


def _probing_seconds(placement: Placement) -> float:
    options = placement.in_best_region
    rows = placement.probes * placement.plan.program.copies * len(placement.regions)
    return rows * sum(simulator_for(options).seconds_per_binding(c, options) for c in placement.probed)


def _cost_per_patch(placement: Placement) -> tuple[float, int]:
    """Seconds and bytes."""
    plan = placement.plan
    request, program, options = plan.request, plan.program, placement.in_best_region
    workload = plan.workload(shortcuts=True)
    simulated = workload if plan.closed_form else workload or [(c, program.copies) for c in program.circuits]
    seconds = sum(
        rows * simulator_for(options).seconds_per_binding(circuit, options) for circuit, rows in simulated
    )

    outputs = request.circuit.outputs
    cotangents = outputs if request.gradients and request.cotangent is None else 1
    means = sum(len(circuit.observables) for circuit in program.circuits)
    values = cotangents * (program.copies * (program.circuits[0].slots + means) + outputs)
    values += request.part(0, 1).result_values
    angles = max((rows * (circuit.slots + len(circuit.observables)) for circuit, rows in workload), default=0)
    sampled = (options.shots or 0) if options.provider == "aer" else 0
    samples = sampled * max((rows for _, rows in workload), default=0)
    # Patches that share the chip are held together, but sampled one region at a time.
    together = min(len(placement.regions), len(request.patches))
    size = 8 * (together * (values + angles) + samples)
    if size > MAX_PATCH_BYTES:
        held = "one patch" if together == 1 else f"{together} packed patches"
        problem = f"{held} would take {size / 2**30:.1f} GiB, and the limit is {MAX_PATCH_BYTES >> 30} GiB"
        remedy = 'Use a cotangent, fewer qubits or shots, or "spsa" gradients.'
        raise InvalidRequest("circuit", problem, remedy)
    if 8 * placement.probes * program.copies * (program.circuits[0].slots + sampled) > MAX_PATCH_BYTES:
        problem = f"{placement.probes} probes would take more than {MAX_PATCH_BYTES >> 30} GiB"
        raise InvalidRequest("backend.probes", problem, "Use fewer.", placement.probes)
    if options.gate_noise:
        _check_noise_applies(placement)
    return seconds + 5e-9 * values, size // together


def _check_noise_applies(placement: Placement) -> None:
    from quanvo_circuits.compiling import compile_circuit

    if not any(compile_circuit(c, placement.in_best_region).errors for c in placement.plan.program.circuits):
        raise InvalidRequest("backend.noise", "it touches no gate, because none runs", 'Use "at": "end".')
