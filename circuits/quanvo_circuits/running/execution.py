"""Runs a request on a simulator. The client and the service's workers both come here."""

from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.result import Outcome, Result, merged_results
from quanvo_circuits.devices import Device
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import end_noise
from quanvo_circuits.programs.base import ClosedForm
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Batch, Placement, Responses
from quanvo_circuits.running.plan import Derivative, Plan
from quanvo_circuits.running.sizing import Sizing
from quanvo_circuits.simulators import simulator_for

_NOISELESS = BackendOptions()
_CHECKING_SECONDS = 2
_MOST_CHECKED = 20_000


def execute(request: Request, device: Device | None = None) -> Outcome:
    """Simulate a request. `device` is the live calibration of the device that it names, if there is one."""
    whole = Sizing(request.seeded(), device)
    parts, run, results = whole.split(), whole.simulator.run, []
    for part in parts:
        placement = whole.placement if len(parts) == 1 else Placement(part, device)
        measured = (
            (batch, [run(share) for _, share in placement.shares(batch)]) for batch in placement.batches()
        )
        results.append(finish(placement, measured))
    return Outcome(result=merged_results(results, summed=request.cotangent is not None), usage=whole.usage)


def finish(placement: Placement, measured: Iterable[tuple[Batch, list[Estimate]]]) -> Result:
    """Build a result from the estimates of each batch's shares, whether a simulator or a QPU measured them.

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
    estimates = chain(solved, (placement.corrected(responses, *each) for each in measured))
    if len(placement.regions) > 1 and plan.request.expectations:
        unshifted = list(islice(estimates, len(plan.program.circuits)))
        result = _with_spread(placement, plan.reduce(chain(unshifted, estimates), exact), unshifted)
    else:
        result = plan.reduce(estimates, exact)
    return result.replace(provenance=placement.provenance()) if placement.device else result


def _with_spread(placement: Placement, result: Result, unshifted: list[Estimate]) -> Result:
    """Add the spread between regions to the standard errors."""
    from quanvo_circuits.running import spread  # it imports Qiskit

    plan, errors = placement.plan, np.asarray(result.std_errors)
    means = np.hstack([part.means for part in unshifted]).reshape(len(errors), plan.program.copies, -1)
    variances = errors**2 + spread.calibrated_variance(placement, means)
    if placement.options.on_qpu and len(checked := _patches_to_check(plan)) >= spread.LEAST_PATCHES:
        fast = simulator_for(_NOISELESS)
        ideal = [fast.run(Experiment(one, plan.angles[checked], 0)).means for one in plan.program.circuits]
        on_line = np.hstack(ideal).reshape(means[checked].shape)
        variances += spread.unexplained_variance(plan.program, means[checked], on_line, variances[checked])
    return result.replace(std_errors=np.sqrt(variances).astype(errors.dtype))


def _patches_to_check(plan: Plan) -> Array:
    """Choose as many patches as can be simulated quickly, from all over the job."""
    try:
        seconds = sum(map(simulator_for(_NOISELESS).seconds_per_binding, plan.program.circuits))
    except InvalidRequest:  # too wide for any simulator
        return np.arange(0)
    patches, affordable = len(plan.request.patches), int(_CHECKING_SECONDS / (seconds * plan.program.copies))
    return np.random.default_rng(0).choice(patches, min(patches, affordable, _MOST_CHECKED), replace=False)


def _solved_means(plan: Plan, form: ClosedForm) -> Estimate:
    from quanvo_circuits.simulators.fast.closed_forms.solvers import solver_for  # it imports numba

    request = plan.request
    solver, readout = solver_for(form, request.patches), end_noise(request.backend.noise)
    if shots := request.backend.shots:
        sampled = solver.sample(readout, shots, plan.seed("forward"), request.first_patch)
        return sampled.doubting_agreement(plan.program.circuits, shots)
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
    return plan.chain(d_angles.reshape(patches, copies, cotangents, slots).swapaxes(1, 2), derivative)
