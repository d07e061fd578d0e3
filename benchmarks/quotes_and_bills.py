"""Quotes against real bills, and whole runs at the advised cap: python -m benchmarks.quotes_and_bills"""

import argparse
import contextlib
import io
import statistics
import tempfile

import torch

import quanvo
from benchmarks.timing import print_table
from harness.ibm_bills import real_bills
from harness.lab import SMALL, Lab
from quanvo.training.spending import Work
from quanvo_service.stand_in import StandIn


def against_real_bills():
    bills, rows = real_bills(), []
    for family in ("Heron", "Phoenix"):
        own = [bill for bill in bills if bill.family == family]
        by_ibm = [bill for bill in own if bill.by_ibms_primitives]
        under_cap = f"{sum(bill.charged < bill.cap for bill in by_ibm)} of {len(by_ibm)}"
        rows.append([family, len(own), sum(bill.is_close for bill in own), under_cap])
    print_table(
        ["chips", "bills", "within 15% or 1 s", "under the cap"], [list(map(str, row)) for row in rows]
    )
    for bill in bills:
        if not bill.is_close:
            print(f"Missed: {bill}")


def train_and_test(backend):
    """Send the jobs of one training step and of a test."""
    torch.manual_seed(0)
    model = quanvo.set_backend(quanvo.models.FQN(1, 2, **SMALL), backend)
    model(torch.randn(32, 1, 24)).sum().backward()
    with torch.no_grad():
        model.eval()(torch.randn(200, 1, 24))


def at_the_advised_cap(lab, ibm, device, seeds):
    """Each seed meets a service that has seen no bill yet."""
    options = {"shots": 1000, "input_gradient": "ideal", "url": lab.url, "api_key": lab.key}
    work, charged, finished = Work(quanvo.Backend(f"ibm:{device}", **options), train_and_test), [], 0
    quoted, cap = work.quote.total, work.advised_cap
    for seed in range(seeds):
        ibm.reset()
        ibm.billing_seed = seed
        lab.forget_the_account()
        with contextlib.suppress(quanvo.QuanvoError):
            train_and_test(quanvo.Backend(f"ibm:{device}", max_qpu_seconds=cap, **options))
            finished += 1
        charged.append(ibm.charged_seconds)
    spread = f"{min(charged):g}, {statistics.median(charged):g}, {max(charged):g}"
    seconds = quoted.usage.qpu_seconds
    return [device, str(quoted.provider_jobs), f"{seconds:.1f}", str(cap), spread, str(finished)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="*", default=["ibm_fez", "ibm_phoenix"])
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    against_real_bills()
    with (
        tempfile.TemporaryDirectory() as folder,
        StandIn(arguments.devices, extra_noise=0) as ibm,
        Lab(folder, ibm, {"QUANVO_IBM_MAX_EXECUTIONS": ""}, workers=0) as lab,
        contextlib.redirect_stderr(io.StringIO()),  # the client's progress
    ):
        lab.use_new_key(10**6)
        rows = [at_the_advised_cap(lab, ibm, device, arguments.seeds) for device in arguments.devices]
    headings = "device", "jobs", "quote", "advised cap", "charged: least, median, most"
    print_table([*headings, f"finished of {arguments.seeds}"], rows)


if __name__ == "__main__":
    main()
