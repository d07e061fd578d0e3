import pytest

from harness.fuzzing import cap_memory, fuzz_binary, fuzz_gate_lists, fuzz_openapi
from harness.services import RunningService


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with RunningService(tmp_path_factory.mktemp("fuzz")) as running:
        running.call("GET", "/healthz")
        cap_memory(running)
        yield running


@pytest.mark.parametrize(("fuzz", "examples"), [(fuzz_openapi, 6), (fuzz_binary, 150), (fuzz_gate_lists, 40)])
def test_generated_calls_meet_no_server_error_and_no_hang(capped, fuzz, examples):
    statuses = fuzz(capped, examples)
    assert max(statuses) < 500
    assert {200, 422} <= set(statuses)
