"""Quotes against IBM's real bills, and the advised cap against the stand-in's."""

import math
from dataclasses import replace

import numpy as np
import pytest

from harness.ibm_bills import real_bills
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.quotes import advised_cap, least_seconds, most_seconds
from quanvo_circuits.devices import Device, device_named
from quanvo_circuits.running.pricing import HERON, PHOENIX, USUAL_CIRCUIT_SECONDS, Prices, qpu_cost
from quanvo_service.stand_in import billing
from quanvo_service.stand_in.calibrations import published
from tests.devices.jobs import hqd

FAMILIES = {"Heron": (HERON, billing.HERON), "Phoenix": (PHOENIX, billing.PHOENIX)}
RUNS = {  # the rows and shots of each job
    "one small job": [(2, 1000)],
    "one long job": [(2000, 1000)],
    "many small jobs": [(3, 100)] * 150,
    "few shots": [(15_000, 32)] * 4,
    "training": [(12, 1000), (4, 1000), (60, 1000)] * 10 + [(200, 1000)],
}


def test_nine_in_ten_real_bills_are_within_15_percent_or_a_second_of_their_quotes():
    bills = real_bills()
    assert len(bills) == 36
    assert sum(bill.is_close for bill in bills) >= 0.9 * len(bills)


def test_every_real_bill_of_ibms_own_primitives_lies_under_the_cap():
    assert [bill for bill in real_bills() if bill.by_ibms_primitives and bill.charged >= bill.cap] == []


def test_a_devices_family_decides_its_prices():
    phoenix = Device.from_ibm(published("ibm_phoenix", "conf"), published("ibm_phoenix", "props"))
    assert (Prices.of(phoenix), Prices.of(device_named("fake_fez"))) == (PHOENIX, HERON)
    assert Prices.of(device_named("fake_miami")) == replace(HERON, rep_delay=4e-3)


def charge(meter, prices, rows, shots, luck):
    return meter.bill(rows, rows * shots, rows * shots * (prices.rep_delay + USUAL_CIRCUIT_SECONDS), luck)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("family", FAMILIES)
def test_runs_finish_at_the_advised_cap_under_20_seeds_of_the_scatter(family, run):
    (prices, meter), jobs = FAMILIES[family], RUNS[run]
    quotes = [prices.seconds(*job) for job in jobs]
    for seed in range(20):
        left, chance = advised_cap(sum(quotes), len(jobs)), np.random.default_rng(seed)
        for (rows, shots), quote in zip(jobs, quotes, strict=True):
            cap = min(math.floor(left), most_seconds(quote, rows))
            charged = charge(meter, prices, rows, shots, chance.normal(size=2))
            assert cap >= max(least_seconds(quote), charged)
            left -= charged


def test_a_jobs_cap_covers_the_dearest_reported_row():
    meter = replace(billing.HERON, row_seconds=billing.WORST_ROW_SECONDS)
    assert charge(meter, HERON, 3264, 10, np.zeros(2)) < most_seconds(HERON.seconds(3264, 10), 3264)


def test_a_shorter_delay_is_quoted_and_one_outside_the_devices_range_is_refused():
    def cost(**options):
        return qpu_cost(hqd(4, name="ibm:fake_fez", shots=1000, packing=False, **options))

    assert cost().seconds - cost(rep_delay=50e-6).seconds == pytest.approx(4 * 1000 * 200e-6)
    with pytest.raises(InvalidRequest, match=r"from 0 to 0\.0005 seconds, got 100"):
        cost(rep_delay=100)


def test_a_session_is_refused_with_what_to_use_instead():
    with pytest.raises(InvalidRequest, match='use "job" or "batch"'):
        hqd(4, name="ibm:fake_fez", shots=1000, mode="session")
