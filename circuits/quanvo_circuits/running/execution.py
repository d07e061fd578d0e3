"""Run a request on a simulator. The client and the service's workers both come here."""

from quanvo_circuits.contract.result import Outcome, Result, merged_results
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Placement
from quanvo_circuits.running.sizing import Sizing
from quanvo_circuits.simulators import simulator_for


def execute(request: Request) -> Outcome:
    whole = Sizing(request.seeded())
    parts = whole.split()
    placements = [whole.placement] if len(parts) == 1 else map(Placement, parts)
    results = [_run(placement) for placement in placements]
    return Outcome(result=merged_results(results, summed=request.cotangent is not None), usage=whole.usage)


def _run(placement: Placement) -> Result:
    options, simulator = placement.options, simulator_for(placement.options)
    return placement.reduce(
        (batch, {index: simulator.run(share, options) for index, share in placement.shares(batch)})
        for batch in placement.batches()
    )
