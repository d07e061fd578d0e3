"""The state of the service at a glance, for the dashboard and for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from quanvo_circuits.contract.errors import ServiceUnavailable
from quanvo_circuits.contract.replies import Reply
from quanvo_service.context import Context
from quanvo_service.storage.keys import LOCAL, Key
from quanvo_service.storage.queues import QUEUES, WorkerState
from quanvo_service.storage.refusals import Refusal, recent_refusals

_ENDINGS = ("done", "failed", "cancelled")
_OF_THIS_PROCESS = CollectorRegistry()
ProcessCollector(registry=_OF_THIS_PROCESS)
PROBLEMS = Counter("quanvo_problems", "Calls answered with a problem", ["status"], registry=_OF_THIS_PROCESS)


class QueueState(Reply):
    active: int
    done: int
    failed: int
    cancelled: int


class Overview(Reply):
    caller: str
    admin: bool
    warnings: list[str]
    refusals: list[Refusal]
    queues: dict[str, QueueState]
    workers: list[WorkerState]
    budgets: list[Key]
    parts_running: int
    parts_retried: int
    compute_seconds: float
    waiting_calls: int
    redis_bytes: int | None


async def obstacles(context: Context) -> list[str]:
    """List what keeps a simulator job from running now, in words."""
    found = []
    try:
        await context.room.claim(0)
    except ServiceUnavailable as full:
        found.append(str(full))
    if not await context.queues.has_worker("simulator"):
        found.append("No simulator worker is running, so jobs will wait. `quanvo worker` starts one.")
    return found


async def overview(context: Context, caller: Key, waiting_calls: int) -> Overview:
    """Gather the whole service's totals, and the caller's budget or, for an admin, all budgets."""
    counts = await context.jobs.statistics()
    own = [] if caller is LOCAL else [await context.keys.get(caller.name)]
    warnings = await obstacles(context)
    if counts["hardware:active"] and not await context.queues.has_worker("hardware"):
        warnings.append(
            "No hardware worker is running, so QPU jobs wait. `quanvo worker --hardware` starts one."
        )
    return Overview(
        caller=caller.name,
        admin=caller.admin,
        warnings=warnings,
        refusals=await recent_refusals(context.store, caller),
        queues={
            queue: QueueState(**{state: counts[f"{queue}:{state}"] for state in ("active", *_ENDINGS)})
            for queue in QUEUES
        },
        workers=await context.queues.workers(),
        budgets=await context.keys.all() if caller.admin else own,
        parts_running=counts["held"],
        parts_retried=counts["retries"],
        compute_seconds=counts["spent_ms"] / 1000,
        waiting_calls=waiting_calls,
        redis_bytes=context.room.used_bytes,
    )


def as_metrics(state: Overview) -> bytes:
    return generate_latest(_Metrics(state)) + generate_latest(_OF_THIS_PROCESS)


@dataclass
class _Metrics:
    state: Overview

    def collect(self) -> Iterator[Metric]:
        state = self.state
        active = GaugeMetricFamily("quanvo_jobs_active", "Jobs queued or running", labels=["queue"])
        ended = CounterMetricFamily("quanvo_jobs_ended", "Jobs that have ended", labels=["queue", "status"])
        slots = GaugeMetricFamily("quanvo_worker_slots", "Tasks that can run at once", labels=["queue"])
        for name, queue in state.queues.items():
            active.add_metric([name], queue.active)
            slots.add_metric([name], sum(one.slots for one in state.workers if one.queue == name))
            for status in _ENDINGS:
                ended.add_metric([name, status], getattr(queue, status))
        qpu = GaugeMetricFamily("quanvo_qpu_seconds", "QPU budgets", labels=["key", "state"])
        for key in state.budgets:
            amounts = {"granted": key.qpu_seconds, "reserved": key.qpu_reserved, "spent": key.qpu_spent}
            for label, seconds in amounts.items():
                qpu.add_metric([key.name, label], seconds)
        yield from (active, ended, slots, qpu)
        yield GaugeMetricFamily("quanvo_parts_running", "Parts that workers hold", state.parts_running)
        yield CounterMetricFamily("quanvo_parts_retried", "Parts started again", state.parts_retried)
        yield CounterMetricFamily("quanvo_compute_seconds", "Time spent simulating", state.compute_seconds)
        yield GaugeMetricFamily("quanvo_waiting_calls", "Calls that wait for a job", state.waiting_calls)
        yield GaugeMetricFamily("quanvo_redis_bytes", "Memory that Redis uses", state.redis_bytes)
