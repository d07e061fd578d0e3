"""Memory under ever new circuits. benchmarks/service_soak.py does the same at length, among faults."""

import sys

import pytest

from harness.peers import PeakMemory
from harness.soak import distinct_job


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_distinct_circuits_fill_neither_the_api_nor_a_computing_process(start_service):
    service = start_service(cache_bytes=2**22, api_cache_bytes=2**22)

    def send(numbers):
        for number in numbers:
            body, exact = distinct_job(number, gates=400)
            assert service.call("POST", "/v1/quotes", distinct_job(number + 1000, gates=400)[0]).status == 200
            result = service.call("POST", "/v1/jobs?wait=90&release=true", body).json()["result"]
            assert result["expectations"][0][0] == pytest.approx(exact, abs=0.2)

    send(range(10))
    peaks = [PeakMemory(*service.processes(role)) for role in ("api", "compute")]
    send(range(10, 50))  # kept whole, these take about 39 MB in the API and 16 MB in the computing process
    assert max(peak.megabytes for peak in peaks) < 8
