"""Fitting work into a cap on QPU time, and what a simulated device's work would cost on the real one."""

import bisect
import contextlib
import dataclasses
import math
from collections.abc import Callable

from quanvo._auto_shots import AutoShotOptions
from quanvo._backend import Backend
from quanvo.models.narrow_size import LEAST_SHOTS
from quanvo.quoting import quote_work
from quanvo.training.preparing.study import Study
from quanvo.training.spending import Work
from quanvo_circuits.contract.errors import BudgetExceeded, InvalidRequest

_LEAST_CASES = 8  # to measure, and to test
_MEASURED_SHARE = {"adapt": 0.4, "scratch": 0.8}  # of the cases that a cap allows


def largest(least: int, most: int, fits: Callable[[int], bool]) -> int | None:
    """Find the largest number from `least` to `most` that fits, given that all smaller ones do too."""
    if least > most or fits(most):
        return most if least <= most else None
    count = bisect.bisect_left(range(least, most), True, key=lambda number: not fits(number))
    return least + count - 1 if count else None


def _within_cap(work: Work) -> bool:
    return work.advised_cap <= (work.backend.options.max_qpu_seconds or 0)


def planned(study: Study, tested_later: bool = False) -> Study:
    """Choose how many cases a run measures and tests on a QPU, so that all its jobs fit its cap.

    With `tested_later` the run has no test of its own, and leaves a test's share of the cap unspent.
    """
    settings, options, asked = study.record.settings, study.backend.options, study.record.asked
    if not (settings.measures_once and options.on_qpu and options.max_qpu_seconds):
        return study
    wanted, available = settings.measured_cases, len(study.test_cases())

    def with_cases(count: int) -> Study:
        measured = max(round(_MEASURED_SHARE[settings.device_training] * count), count - available)
        measured = count - available if "test_cases" in asked else measured
        measured = wanted if "measured_cases" in asked else min(max(measured, _LEAST_CASES), wanted)
        tested = available if "test_cases" in asked else min(max(count - measured, _LEAST_CASES), available)
        chosen = settings.replace(measured_cases=measured, test_cases=tested or None)
        return dataclasses.replace(study, record=study.record.replace(settings=chosen))

    share = _MEASURED_SHARE[settings.device_training] if tested_later else 1
    backend = study.backend.with_options(max_qpu_seconds=share * options.max_qpu_seconds)

    def work(count: int) -> Work:
        return Work(backend, with_cases(count).dry_run)

    least = min(wanted, _LEAST_CASES) + min(available, _LEAST_CASES)
    if count := largest(least, wanted + available, lambda count: _within_cap(work(count))):
        return with_cases(count)
    smallest, full = (math.ceil(work(count).advised_cap / share) for count in (least, wanted + available))
    cheaper = " Leaving out --shots costs less." if isinstance(options.shots, int) else ""
    raise BudgetExceeded(
        f"the smallest plan needs more than the cap of {options.max_qpu_seconds:g} QPU seconds. Nothing was "
        f"sent. --max-qpu-seconds {smallest} fits it, and {full} the full plan.{cheaper}"
    )


def with_shots_that_fit(work: Work, most: int) -> Work:
    """Lower the shots of "auto", which are at most `most`, until the work fits its cap. Else leave them."""
    options = work.backend.options
    if not isinstance(options, AutoShotOptions) or not options.max_qpu_seconds or _within_cap(work):
        return work

    def with_shots(shots: int) -> Work:
        return Work(work.backend.with_options(most_shots=shots), work.send)

    shots = largest(LEAST_SHOTS, most, lambda shots: _within_cap(with_shots(shots)))
    return with_shots(shots) if shots else work


def seconds_on_the_real_device(work: Work) -> float | None:
    """Quote the work of a simulated device on the QPU that it stands for. None if there is none to quote."""
    options = work.backend.options
    if options.on_qpu or not options.device or options.target:
        return None
    same = options.model_dump(include=options.model_fields_set - {"name", "noise"}, exclude_none=True)
    with contextlib.suppress(InvalidRequest):  # a device without a stored calibration, or unknown shots
        return quote_work(work.send, Backend(f"ibm:{options.device}", **same)).total.usage.qpu_seconds
    return None
