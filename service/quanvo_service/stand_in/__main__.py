"""`quanvo stand-in`: runs the stand-in for IBM, and a service beside it, until it is interrupted."""

import argparse
import math
import signal
import sys

from quanvo_circuits.contract.errors import QuanvoError
from quanvo_service.stand_in import FREE_INSTANCE, StandIn, TrialService

_ABOUT = (
    "Try QPU work without an IBM account. This runs a stand-in for IBM Quantum, whose chips are worse than "
    "their calibrations, and a service that uses it. Nothing leaves this machine, and nothing is kept."
)
_NEXT = """\
# A stand-in for {devices} is running, with {seconds:g} QPU seconds to spend. Ctrl-C stops it.
# In another terminal:
export QUANVO_URL={service.url}
export QUANVO_API_KEY={service.key}
# Then go from a file, or a data set's name such as ItalyPowerDemand, to a score on the QPU:
#   quanvo train DATA --backend ibm:{device} --max-qpu-seconds {cap:g}"""
_SUGGESTED_CAP = 120


def amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number of 0 or more, got {text}")
    return float(text)


def natural_number(text: str) -> int:
    amount(text)
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="quanvo stand-in", description=_ABOUT)
    add = parser.add_argument
    add("devices", nargs="*", default=["ibm_fez"], metavar="DEVICE", help="such as ibm_phoenix (ibm_fez)")
    add("--qpu-seconds", metavar="S", type=amount, default=600, help="the budget of the key and plan (600)")
    add(
        "--extra-noise",
        metavar="X",
        type=amount,
        default=1,
        help="how much worse the chips are than their calibrations: 1 is as studies report, 0 no worse (1)",
    )
    add("--queue-seconds", metavar="S", type=amount, default=0, help="how long each job waits (0)")
    add("--seed", metavar="N", type=natural_number, default=0, help="decides the noise, shots and bills (0)")
    add("--port", metavar="P", type=natural_number, default=0, help="the service's port (a free one)")
    return parser


def main() -> None:
    asked = _parser().parse_args()
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, lambda *_: sys.exit())
    try:
        with StandIn(asked.devices, asked.extra_noise, asked.seed) as ibm:
            ibm.queue_seconds = asked.queue_seconds
            ibm.instances[FREE_INSTANCE].limit_seconds = asked.qpu_seconds
            with TrialService(ibm, asked.qpu_seconds, port=asked.port) as service:
                names = {"devices": ", ".join(ibm.chips), "device": asked.devices[0]}
                cap = min(_SUGGESTED_CAP, asked.qpu_seconds)
                print(_NEXT.format(**names, seconds=asked.qpu_seconds, cap=cap, service=service), flush=True)
                service.process.wait()
                sys.exit(f"Error: the service has stopped:\n{service.log.read_text()[-2000:]}")
    except (QuanvoError, ValueError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
