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


def wide_job(megabytes):
    """A small body whose result has about this many megabytes in the binary format."""
    theta, phi, lam = np.random.default_rng(0).uniform(-1, 1, (3, 256, 1, 1)).tolist()
    return {
        "circuit": {"kind": "quanv1d", "theta": theta, "phi": phi, "lam": lam, "out_channels": 256},
        "patches": np.random.default_rng(1).uniform(-1, 1, (round(244 * megabytes), 2)).tolist(),
    }
