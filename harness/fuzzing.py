"""Generated and damaged requests, sent to a service whose memory is capped."""

import copy
import math
from collections import Counter

import psutil
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from harness.jobs import job
from harness.services import HAS_REDIS, eventually
from quanvo_circuits import wire
from quanvo_circuits.contract.custom_spec import GATES
from quanvo_circuits.request import Request

MEMORY_CAP = 2 * 10**9
MESSAGE = wire.to_binary(Request.parse(job(gradients=["weights"], cotangent=[[1.0], [2.0]])))
ODD = st.sampled_from(
    [None, True, -1, 0, 2, 2**31, 2**70, 1e308, -1e-320, math.nan, "", "x[9]", "\0", [], [[]], {}]
)
ANGLES = st.floats(-7, 7) | st.sampled_from(
    ["x[0]", "w[1]", "2*x[1]*w[0]", "sin(w[0])", "1/x[0]", "x[0]**99"]
)


def cap_memory(service):
    """The worker hands its cap on to the processes that it starts later."""
    for role in ("api", "worker", "compute") if HAS_REDIS else ("api", "compute"):
        for process in eventually(lambda role=role: service.processes(role)):
            if hasattr(process, "rlimit"):  # Linux only
                process.rlimit(psutil.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


@st.composite
def damaged_messages(draw):
    position, removed = draw(st.integers(0, len(MESSAGE))), draw(st.integers(0, 8))
    inserted = draw(st.binary(max_size=8) | st.from_regex(rb"[0-9]{1,8}", fullmatch=True))
    return (
        MESSAGE[:position] + inserted + MESSAGE[position + draw(st.sampled_from([removed, len(inserted)])) :]
    )


@st.composite
def gate_lists(draw):
    """A valid custom job, half of the time with one value replaced by an odd one."""
    gates = [
        {
            "name": name,
            "qubits": draw(st.permutations(range(4)))[: GATES[name][0]],
            "params": [draw(ANGLES) for _ in range(GATES[name][1])],
        }
        for name in draw(st.lists(st.sampled_from(sorted(GATES)), max_size=6))
    ]
    body = {
        "circuit": {"kind": "custom", "qubits": 4, "gates": gates, "weights": [0.3, -1], "inputs": 2},
        "patches": [[draw(st.sampled_from([0, 0.5, 1e30])), 1]],
        "backend": {
            "name": draw(st.sampled_from(["fast", "aer"])),
            "shots": draw(st.sampled_from([None, 5])),
        },
        "gradients": draw(st.lists(st.sampled_from(["weights", "inputs"]), unique=True)),
    }
    holder, spoil = body, draw(st.booleans())
    while spoil and holder:
        key = draw(st.sampled_from(sorted(holder) if isinstance(holder, dict) else range(len(holder))))
        if isinstance(holder[key], dict | list) and holder[key] and draw(st.integers(0, 5)):
            holder = holder[key]
        else:
            holder[key], spoil = copy.deepcopy(draw(ODD)), False
    return body


def tally(strategy, send, examples):
    """The count of each status. A hang raises, by the call's timeout."""
    statuses = Counter()

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def run(example):
        status, text = send(example)
        if status >= 500:
            raise AssertionError(text)
        statuses[status] += 1

    run()
    return statuses


def submit(service, body, media_type=wire.JSON):
    """A job that was accepted must also end, and not by an error of the service's own."""
    reply = service.call("POST", "/v1/jobs?wait=100", body, headers={"Content-Type": media_type})
    job = reply.json()
    if reply.status == 202:
        return 504, job
    return job["error"]["status"] if job.get("error") else reply.status, job


def fuzz_binary(service, examples):
    return tally(damaged_messages(), lambda message: submit(service, message, wire.BINARY), examples)


def fuzz_gate_lists(service, examples):
    return tally(gate_lists(), lambda body: submit(service, body), examples)


def fuzz_openapi(service, examples):
    """`examples` valid and as many invalid calls of each operation."""
    schema, statuses = schemathesis.openapi.from_url(f"{service.url}/openapi.json", timeout=100), Counter()

    def send(case):
        reply = case.call(timeout=100)
        return reply.status_code, reply.content

    for operation in (found.ok() for found in schema.get_all_operations()):
        can_be_wrong = len(operation.body) or len(operation.query)
        for mode in list(schemathesis.GenerationMode)[: 2 if can_be_wrong else 1]:
            statuses += tally(operation.as_strategy(generation_mode=mode), send, examples)
    return statuses


@schemathesis.serializer(wire.BINARY)
def _as_it_is(context, value):
    return getattr(value, "data", str(value).encode(errors="replace"))
