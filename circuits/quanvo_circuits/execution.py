"""Quote, split and run requests on a simulator. The client and the service's workers both come here."""

import math

from quanvo_circuits.backends import simulator_for
from quanvo_circuits.errors import InvalidRequest
from quanvo_circuits.plan import Plan
from quanvo_circuits.request import Request
from quanvo_circuits.result import Outcome, Usage, merge

_PART_BYTES = 32 * 2**20
MAX_PATCH_BYTES = 2**30


def quote(request: Request) -> Usage:
    """What `execute` would use. Raises `InvalidRequest` for whatever `execute` would refuse."""
    plan = Plan(request)
    _cost_per_patch(plan)
    return _usage(plan)


def estimated_seconds(request: Request) -> float:
    """A rough time on one core. It depends on the request alone."""
    return len(request.patches) * _cost_per_patch(Plan(request))[0]


def split(request: Request, seconds: float = math.inf) -> list[Request]:
    """Seeded parts of even size, each within bounded memory and about `seconds` of work.

    `result.merge` joins their outcomes. The samples do not depend on where the cuts fall.
    """
    request = request.seeded()
    seconds_per_patch, bytes_per_patch = _cost_per_patch(Plan(request))
    patches = len(request.patches)
    largest = max(1, int(min(_PART_BYTES / bytes_per_patch, seconds / seconds_per_patch)))
    if largest >= patches:
        return [request]
    size = math.ceil(patches / math.ceil(patches / largest))
    return [request.part(start, start + size) for start in range(0, patches, size)]


def execute(request: Request) -> Outcome:
    return merge([_run(Plan(part)) for part in split(request)], summed=request.cotangent is not None)


def _run(plan: Plan) -> Outcome:
    options = plan.request.backend
    estimates = (simulator_for(options).run(experiment, options) for experiment in plan.experiments())
    return Outcome(result=plan.reduce(estimates), usage=_usage(plan))


def _usage(plan: Plan) -> Usage:
    circuits = len(plan.request.patches) * sum(bindings for _, bindings in plan.workload())
    return Usage(circuits=circuits, shots=circuits * (plan.request.backend.shots or 0))


def _cost_per_patch(plan: Plan) -> tuple[float, int]:
    """Seconds and bytes."""
    request, program, options = plan.request, plan.program, plan.request.backend
    workload = plan.workload(shortcuts=True)
    simulated = workload if plan.closed_form else workload or [(c, program.copies) for c in program.circuits]
    seconds = sum(
        rows * simulator_for(options).seconds_per_binding(circuit, options) for circuit, rows in simulated
    )

    outputs = request.circuit.outputs
    cotangents = outputs if request.gradients and request.cotangent is None else 1
    values = (
        cotangents * (program.copies * program.circuits[0].slots + outputs) + request.part(0, 1).result_values
    )
    sampled = (options.shots or 0) if options.provider == "aer" else 0
    size = 8 * (values + max((rows * (circuit.slots + sampled) for circuit, rows in workload), default=0))
    if size > MAX_PATCH_BYTES:
        problem = f"one patch would take {size / 2**30:.1f} GiB, and the limit is {MAX_PATCH_BYTES >> 30} GiB"
        raise InvalidRequest(
            "circuit", problem, 'Use a cotangent, fewer qubits or shots, or "spsa" gradients.'
        )
    return seconds + 5e-9 * values, size
