"""A device's prices, corrected by what IBM has charged this service there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from quanvo_circuits.devices import Device
from quanvo_service.hardware.record import Bill
from quanvo_service.storage.ledger import Ledger

if TYPE_CHECKING:
    from quanvo_circuits.running.pricing import Prices

# How far the true prices may lie from the published fit, as standard deviations of the seconds for a job,
# the seconds for a row, and the share of an execution's time. Without the narrow case, the rounding of
# a few small bills would pass for a dear row.
_ABOUT_RIGHT, _FAR_OFF = (0.3, 0.2e-3, 0.05), (2, 8e-3, 0.5)
_ODDS_OF_FAR_OFF = 1 / 50
_SCATTER_SECONDS, _SCATTER_SHARE = 0.5, 0.05
# A job that IBM stopped would have cost more than its bill. This much more is a guess, with a wide error.
_STOPPED_FACTOR, _STOPPED_SCATTER_SHARE = 1.5, 0.15

_STORED = TypeAdapter(Bill)


async def note(ledger: Ledger, device: str, bill: Bill) -> None:
    await ledger.add_bill(device, _STORED.dump_json(bill))


async def latest(ledger: Ledger, device: str) -> list[Bill]:
    return [_STORED.validate_json(stored) for stored in await ledger.bills(device)]


def corrected_prices(device: Device, bills: Sequence[Bill]) -> "Prices":
    """Return the most probable prices, given the published fit and these bills (a Bayesian linear fit)."""
    from quanvo_circuits.running.pricing import Prices  # it imports Qiskit

    prices = Prices.of(device)
    if not bills:
        return prices
    execution = prices.rep_delay + prices.initialisation_seconds
    counts = np.array([(1, bill.size.rows, bill.size.executions * execution) for bill in bills])
    stopped = np.array([bill.ran_too_long for bill in bills])
    charged = np.array([bill.seconds for bill in bills]) * np.where(stopped, _STOPPED_FACTOR, 1)
    excess = charged - [prices.bill(bill.size) for bill in bills]
    scatter = _SCATTER_SECONDS**2 + (charged * np.where(stopped, _STOPPED_SCATTER_SHARE, _SCATTER_SHARE)) ** 2

    def fit(deviations: Sequence[float], odds: float) -> tuple[float, np.ndarray]:
        """Return the log of this case's probability, and its change to each price."""
        weighted = counts * np.square(deviations)
        covariance = weighted @ counts.T + np.diag(scatter)
        solved = np.linalg.solve(covariance, excess)
        return np.log(odds) - (excess @ solved + np.linalg.slogdet(covariance)[1]) / 2, solved @ weighted

    _, change = max(fit(_ABOUT_RIGHT, 1), fit(_FAR_OFF, _ODDS_OF_FAR_OFF), key=lambda case: case[0])
    job, row, share = change.tolist()
    return replace(
        prices,
        job_seconds=max(0, prices.job_seconds + job),
        row_seconds=max(0, prices.row_seconds + row),
        initialisation_seconds=max(0, prices.initialisation_seconds + share * execution),
    )
