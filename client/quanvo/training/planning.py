"""Fitting work into a cap on QPU time, and what a simulated device's work would cost on the real one."""

import bisect
import contextlib
import dataclasses
import math
from collections.abc import Callable
from functools import partial

from quanvo._auto_shots import AutoShotOptions
from quanvo._backend import Backend
from quanvo.models.narrow_size import CASE_QPU_SECONDS, LEAST_SHOTS
from quanvo.quoting import quote_work
from quanvo.training.preparing.study import Study
from quanvo.training.records.folder import RunRecord
from quanvo.training.spending import Work
from quanvo_circuits.contract.errors import BudgetExceeded, QuanvoError

_LEAST_CASES = 8  # to measure, and to test
_MEASURED_SHARE = {"adapt": 0.4, "scratch": 0.8}  # of the cases that a cap allows
_FIRST_TRY = 512


def largest(least: int, most: int, fits: Callable[[int], bool], first_try: int = _FIRST_TRY) -> int | None:
    """Find the largest number from `least` to `most` that fits, given that all smaller ones do too.

    Trying a number takes time in proportion to it, so the search doubles its way up from `first_try`.
    """
    if least > most:
        return None
    top = min(max(least, first_try), most)
    while fits(top):
        if top == most:
            return most
        top = min(2 * top, most)
    count = bisect.bisect_left(range(least, top), True, key=lambda number: not fits(number))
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
    kept_back = (1 - share) * max(0, options.max_qpu_seconds - study.backend.usage.qpu_seconds)
    backend = study.backend.with_options(max_qpu_seconds=options.max_qpu_seconds - kept_back)

    def work(count: int) -> Work:
        return Work(backend, with_cases(count).dry_run)

    least = min(wanted, _LEAST_CASES) + min(available, _LEAST_CASES)
    if count := largest(least, wanted + available, lambda count: _within_cap(work(count))):
        return with_cases(count)
    smallest, remedy = math.ceil(work(least).advised_cap / share), ""
    if "case_qpu_seconds" not in asked and (settings.case_qpu_seconds or math.inf) < CASE_QPU_SECONDS:
        remedy = (
            f" with --case-qpu-seconds {settings.case_qpu_seconds:g}"  # else the network grows with the cap
        )
    cheaper = " Leaving out --shots costs less." if isinstance(options.shots, int) else ""
    raise BudgetExceeded(
        f"the smallest plan needs more than the cap of {options.max_qpu_seconds:g} QPU seconds. Nothing was "
        f"sent. --max-qpu-seconds {smallest} fits it{remedy}.{cheaper}"
    )


def replanned(study: Study, stored: RunRecord) -> RunRecord | None:
    """Plan a `stored` run that has sent nothing for today's cap. None if that takes another network."""
    settings = planned(study).record.settings
    cases = settings.model_dump(include={"measured_cases", "test_cases"})
    same_network = stored.settings.replace(**cases).model_dump() == settings.model_dump()
    return stored.replace(settings=settings) if same_network else None


def check_planned_runs(study: Study, runs: int) -> None:
    """Refuse unless the key and IBM's instance can pay for this many `runs`, and offer a smaller cap."""
    work = Work(study.device_backend, study.dry_run)
    limits = work.quote.budget_left, work.quote.instance.seconds_left if work.quote.instance else None
    left = min((limit for limit in limits if limit is not None), default=math.inf)
    try:
        work.check_budget()
        if (
            needed := math.ceil((runs - 1) * work.quote.total.usage.qpu_seconds + work.needed_seconds)
        ) > left:
            raise BudgetExceeded(
                f"the {runs} runs need up to {needed:,} QPU seconds, and the key or IBM's instance has only "
                f"{left:,.0f} left. Nothing was sent. Ask for fewer --seeds."
            )
    except BudgetExceeded as error:
        raise BudgetExceeded(f"{error}{_smaller_cap(study, left / runs)}") from None


def _smaller_cap(study: Study, seconds: float) -> str:
    with contextlib.suppress(BudgetExceeded):
        if 1 <= seconds < (study.backend.options.max_qpu_seconds or 0):
            backend = study.backend.with_options(max_qpu_seconds=int(seconds))
            planned(dataclasses.replace(study, backend=backend))
            return f" Or give --max-qpu-seconds {int(seconds)}, for a smaller plan that fits."
    return ""


def fewer_steps(study: Study, steps: int) -> str:
    """Offer the most of a run's `steps` on a QPU that its cap, the key and IBM's instance all allow."""

    def fits(test_cases: int | None, max_steps: int) -> bool:
        settings = study.record.settings.replace(max_steps=max_steps, test_cases=test_cases)
        shorter = dataclasses.replace(study, record=study.record.replace(settings=settings))
        return Work(shorter.device_backend, shorter.dry_run).fits_budget()

    adapt = " With --device-training adapt the run measures each layer once, and plans itself within the cap."
    for test_cases, option in (
        (study.record.settings.test_cases, ""),
        (_LEAST_CASES, f" --test-cases {_LEAST_CASES}"),
    ):
        if most := largest(1, steps, partial(fits, test_cases), first_try=1):
            return f" Or give --max-steps {most}{option}, which fits.{adapt}"
    return adapt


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
    with contextlib.suppress(QuanvoError):  # such as a model that knows no shots
        qpu = Backend(f"ibm:{options.device}", **same)
        if options.device.startswith("ibm_"):  # only the service has its calibration
            qpu = work.backend.for_new_run(qpu.options)
        return quote_work(work.send, qpu).total.usage.qpu_seconds
    return None
