"""Runs a request on a simulator. The client and the service's workers both come here."""

from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.result import Outcome, Result, merged_results
from quanvo_circuits.devices import Device
from quanvo_circuits.gates.experiment import Estimate
from quanvo_circuits.gates.readout import end_noise
from quanvo_circuits.programs.base import ClosedForm
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Batch, Placement, Responses
from quanvo_circuits.running.plan import Derivative, Plan
from quanvo_circuits.running.sizing import Sizing
from quanvo_circuits.simulators import simulator_for

_NOISELESS = BackendOptions()


def execute(request: Request, device: Device | None = None) -> Outcome:
    """Simulate a request. `device` is the live calibration of the device that it names, if there is one."""
    whole = Sizing(request.seeded(), device)
    parts, run, results = whole.split(), whole.simulator.run, []
    for part in parts:
        placement = whole.placement if len(parts) == 1 else Placement(part, device)
        measured = (
            (batch, {index: run(share) for index, share in placement.shares(batch)})
            for batch in placement.batches()
        )
        results.append(finish(placement, measured))
    return Outcome(result=merged_results(results, summed=request.cotangent is not None), usage=whole.usage)


def finish(placement: Placement, measured: Iterable[tuple[Batch, dict[int, Estimate]]]) -> Result:
    """Build a result from each batch's estimates by region, whether a simulator or a QPU measured them.

    What needs no measurement is simulated here: the probes' ideal means, closed forms and exact gradients.
    """
    plan, measured = placement.plan, iter(measured)
    responses: Responses = {}
    for probes, by_region in islice(measured, len(placement.probed)):
        ideal = simulator_for(placement.ideal).run(probes.whole).means
        responses[probes.whole.circuit] = placement.fitted(probes, by_region, ideal)
    solved = [_solved_means(plan, plan.closed_form)] if plan.closed_form and plan.measures else []
    exact: dict[str, Array] = {}
    for derivative in plan.derivatives:
        if derivative.exact:
            exact |= _exact_gradients(placement, responses, derivative)
    result = plan.reduce(chain(solved, (placement.corrected(responses, *each) for each in measured)), exact)
    return result.replace(provenance=placement.provenance()) if placement.device else result


def _solved_means(plan: Plan, form: ClosedForm) -> Estimate:
    from quanvo_circuits.simulators.fast.closed_forms.solvers import solver_for  # it imports numba

    request = plan.request
    solver, readout = solver_for(form, request.patches), end_noise(request.backend.noise)
    if shots := request.backend.shots:
        return solver.sample(readout, shots, plan.seed("forward"), request.first_patch)
    return Estimate(readout.scale * solver.means() + readout.offset)


def _exact_gradients(placement: Placement, responses: Responses, derivative: Derivative) -> dict[str, Array]:
    from quanvo_circuits.simulators.fast.closed_forms.solvers import solver_for  # these import numba
    from quanvo_circuits.simulators.fast.simulator import Fast

    plan, ideal = placement.plan, derivative.method == "ideal"
    fast = Fast(_NOISELESS) if ideal else Fast(placement.options, placement.device)
    if form := plan.program.closed_form if ideal else plan.closed_form:
        d_means = end_noise(fast.options.noise).scale * plan.d_means[:, :, 0]
        return solver_for(form, plan.request.patches).pullback(d_means, derivative.targets)

    patches, copies, slots = plan.angles.shape
    bindings, cotangents = plan.angles.reshape(patches * copies, slots), plan.d_means.shape[1]
    d_angles = np.zeros((len(bindings), cotangents, slots))
    for circuit, d_means in zip(plan.program.circuits, plan.d_means_by_circuit(), strict=True):
        if not ideal:
            circuit, d_means = placement.uncorrected(responses, circuit, d_means)
        by_binding = d_means.swapaxes(1, 2).reshape(len(bindings), cotangents, -1)
        d_angles += fast.pullback(circuit, bindings, by_binding, placement.regions[0])
    return plan.chain(d_angles.reshape(patches, copies, cotangents, slots).swapaxes(1, 2), derivative.targets)
