"""How often 2σ intervals hold the mean of many repeats. It should be 90% to 99%.

python -m benchmarks.error_bars [simulated] [stand-in] [ibm-options]
"""

import contextlib
import io
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import print_table
from harness.coverage import coverage, custom, hqd, quanv1d, repeats_of
from quanvo.remote import Service
from quanvo_circuits.running.execution import execute
from quanvo_service.stand_in import FREE_INSTANCE, StandIn, TrialService

SHOTS = (32, 1_000, 10_000)
CIRCUITS = {"Quanv1D, 3": quanv1d(3), "Quanv1D, 5": quanv1d(5), "HQD, 4": hqd(4), "custom, 3": custom()}
MITIGATIONS = [{"mitigation": name} for name in ("none", "readout", "response")]
IBM_OPTIONS = [{"twirling": True}, *({"resilience_level": level} for level in range(3))]


def table(run_all, circuits, options, patches, repeats, shots=SHOTS, **backend):
    shares = []

    def row(circuit, option):
        for packing in (True, False):
            for count in shots:
                own = backend | option | {"shots": count, "packing": packing}
                shares.append(coverage(run_all(repeats_of(CIRCUITS[circuit], patches, repeats, **own))))
        [(name, value)] = option.items()
        return [circuit, f"`{name}={value!r}`", *(f"{share:.1%}" for share in shares[-2 * len(shots) :])]

    columns = [f"{kind}, {count:,}" for kind in ("packed", "alone") for count in shots]
    print_table(["circuit, qubits", "option", *columns], (row(c, o) for c in circuits for o in options))
    print(f"From {min(shares):.1%} to {max(shares):.1%}.\n")


def simulated():
    table(lambda jobs: map(execute, jobs), CIRCUITS, MITIGATIONS, 92, 20, name="fast:fake_fez")


def on_stand_in(device, *arguments):
    with (
        StandIn([device]) as ibm,
        TrialService(ibm, 10**9, workers=0) as service,
        ThreadPoolExecutor(8) as threads,
        contextlib.redirect_stderr(io.StringIO()),  # the client's progress
    ):
        ibm.instances[FREE_INSTANCE].limit_seconds = None
        run = Service(service.url, service.key).run
        table(lambda jobs: threads.map(run, jobs), *arguments, name=f"ibm:{device}", max_qpu_seconds=10**9)


PARTS = {
    "simulated": simulated,
    "stand-in": lambda: on_stand_in("ibm_fez", ["Quanv1D, 3", "HQD, 4"], MITIGATIONS, 92, 8),
    "ibm-options": lambda: on_stand_in("ibm_algiers", ["Quanv1D, 3"], IBM_OPTIONS, 16, 8),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
