"""Small jobs, as JSON bodies."""

import numpy as np

from quanvo_circuits.request import Request
from quanvo_circuits.running import execution


def job(patches=2, seed=0, **fields):
    windows = np.random.default_rng(seed).uniform(0, 3, (patches, 4))
    return {
        "circuit": {"kind": "hqd", "theta": [0.1, -1.4, 0.2, -1.5]},
        "patches": windows.tolist(),
        **fields,
    }


def endless_job():
    """Minutes of work on Aer, in parts of about a second."""
    return job(2000, backend={"name": "aer", "shots": 100_000})


def expected(body):
    return execution.execute(Request.parse(body)).result.expectations
