"""What the library remembers is bounded by bytes, and losing it changes no result."""

import gc
import tracemalloc

import numpy as np
import pytest

from quanvo_circuits import caching
from quanvo_circuits.running.execution import execute
from tests.devices.jobs import quanv1d, request


@pytest.fixture
def limit_cache(monkeypatch):
    return lambda size: monkeypatch.setattr(caching, "_cache", caching._Cache(size))


def test_arguments_and_results_both_count_and_the_oldest_leave_first(limit_cache):
    limit_cache(50_000)
    calls = []
    zeros = caching.cached(lambda text, count: calls.append(text[0]) or np.zeros(count))
    for text, count in [
        ("a", 2500),
        ("b" * 20_000, 1),
        ("a", 2500),
        ("c", 2500),
        ("a", 2500),
        ("b" * 20_000, 1),
    ]:
        zeros(text, count)
    assert calls == ["a", "b", "c", "b"]


@pytest.mark.parametrize("options", [{}, {"name": "aer", "shots": 5}, {"name": "fast:fake_manila"}])
def test_distinct_circuits_do_not_fill_the_memory(options, limit_cache):
    def run(number):
        gates = [{"name": "ry", "qubits": [0], "params": [f"x[0] + {at}"]} for at in range(40)]
        gates.append({"name": "rx", "qubits": [0], "params": [float(number)]})
        execute(request({"kind": "custom", "qubits": 1, "gates": gates}, [[0.1]], **options))

    def growth(numbers):
        before = tracemalloc.get_traced_memory()[0]
        for number in numbers:
            run(number)
        gc.collect()
        return tracemalloc.get_traced_memory()[0] - before

    run(0)
    limit_cache(500_000)
    tracemalloc.start()
    try:
        filling, full = growth(range(1, 6)), growth(range(6, 21))
    finally:
        tracemalloc.stop()
    assert filling + full < 500_000
    assert full < filling


def test_results_do_not_depend_on_the_cache(limit_cache):
    job = quanv1d(2, name="fast:fake_manila", shots=50, mitigation="readout")
    expected = execute(job).result.expectations
    limit_cache(0)
    np.testing.assert_array_equal(execute(job).result.expectations, expected)
