"""What IBM charged for real jobs, as their owners report it, beside what Quanvo would quote."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from quanvo_circuits.contract.quotes import most_seconds
from quanvo_circuits.running.pricing import HERON, PHOENIX, USUAL_CIRCUIT_SECONDS


class RealBill(NamedTuple):
    family: str
    rows: int
    executions: int
    by_ibms_primitives: bool
    charged: float
    quoted: float
    cap: int

    @property
    def is_close(self):
        return abs(self.quoted - self.charged) <= max(1, 0.15 * self.charged)


def real_bills():
    """Every bill that states its rows and executions."""
    with Path(__file__).with_name("ibm-bills.csv").open(encoding="utf-8") as file:
        return [_compared(line) for line in csv.DictReader(file) if line["rows"] and line["executions"]]


def _compared(line):
    family, prices = ("Phoenix", PHOENIX) if "phoenix" in line["device"] else ("Heron", HERON)
    rows, executions = int(line["rows"]), int(line["executions"])
    jobs = int(summed[1]) if (summed := re.search(r"sum of (\d+) jobs", line["source"])) else 1
    seconds = USUAL_CIRCUIT_SECONDS
    if line["circuit_us"]:  # as metered: with initialisation, and without the job's own delay
        metered = (float(line["circuit_us"]) + float(line["rep_delay_us"])) / 1e6
        seconds = metered - prices.initialisation_seconds - prices.rep_delay
    quoted = prices.seconds(rows, executions / rows, seconds, jobs)
    own = line["primitive"] != "Fire Opal"
    return RealBill(
        family, rows, executions, own, float(line["charged_seconds"]), quoted, most_seconds(quoted, rows)
    )
