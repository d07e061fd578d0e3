"""How often a value lies within two of its own standard errors of the mean of many repeats."""

import numpy as np

from quanvo_circuits.request import Request


def quanv1d(wires):
    theta, phi, lam = np.random.default_rng(wires).normal(size=(3, 2, 1, wires))
    return {"kind": "quanv1d", "theta": theta, "phi": phi, "lam": lam, "out_channels": 2 * wires}, 2**wires


def hqd(pixels):
    return {"kind": "hqd", "theta": np.where(np.arange(pixels) % 2, -1.4, 0.2)}, pixels


def custom():
    """Three qubits, read as a single Z, a product, and a sum over two measurement settings."""
    gates = [{"name": "ry", "qubits": [wire], "params": [f"x[{wire}]"]} for wire in range(3)]
    gates += [{"name": "cx", "qubits": [wire, wire + 1]} for wire in range(2)]
    observables = ["IIZ", "ZZI", {"IZI": 0.5, "XII": -1, "IIX": 0.3}]
    return {"kind": "custom", "qubits": 3, "inputs": 3, "gates": gates, "observables": observables}, 3


def repeats_of(circuit, patches, repeats, **backend):
    """The same job under different seeds. `circuit` is a description and the length of its patches."""
    description, length = circuit
    job = {"circuit": description, "patches": np.random.default_rng(0).normal(size=(patches, length))}
    return [Request.parse(job | {"backend": backend | {"seed": seed}}) for seed in range(repeats)]


def coverage(outcomes):
    """The share of all values that their 2σ interval covers."""
    results = [outcome.result for outcome in outcomes]
    values, errors = np.array([(result.expectations, result.std_errors) for result in results]).swapaxes(0, 1)
    # Each value pulls the mean of the repeats toward itself, which would flatter a few repeats.
    deviations = (values - values.mean(axis=0)) * np.sqrt(len(values) / (len(values) - 1))
    return float(np.mean(abs(deviations) <= 2 * errors))
