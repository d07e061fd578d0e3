"""Small requests for the device tests."""

import numpy as np

from quanvo_circuits.request import Request
from quanvo_circuits.running.quoting import quote_here


def quanv1d(wires, patches=4, *, name="fast", job=None, **options):
    """The same weights and unit-variance patches on every backend."""
    random = np.random.default_rng(wires)
    theta, phi, lam = random.normal(size=(3, 2, 1, wires))
    circuit = {"kind": "quanv1d", "theta": theta, "phi": phi, "lam": lam, "out_channels": 2 * wires}
    rows = random.normal(size=(patches, 2**wires)) if isinstance(patches, int) else patches
    return request(circuit, rows, name=name, job=job, **options)


def hqd(pixels, patches=4, *, name="fast", job=None, **options):
    theta = np.where(np.arange(pixels) % 2, -1.4, 0.2)
    rows = np.random.default_rng(pixels).normal(size=(patches, pixels))
    return request({"kind": "hqd", "theta": theta}, rows, name=name, job=job, **options)


def request(circuit, patches, *, job=None, **options):
    return Request.parse(
        {"circuit": circuit, "patches": patches, "backend": {"seed": 1} | options} | (job or {})
    )


def quote(job, device=None):
    return quote_here(job, device).usage


def rms(values):
    return np.sqrt(np.mean(values**2))


def ibm_json(couplers, readouts, faulty=()):
    """IBM's configuration and properties for a chip whose only errors are `couplers` and `readouts`."""

    def entries(**values):
        return [{"name": name, "unit": "", "value": value} for name, value in values.items()]

    configuration = {
        "backend_name": "ibm_toy",
        "basis_gates": ["cz", "rz", "sx", "x"],
        "coupling_map": list(couplers),
        "max_shots": 100_000,
    }
    steps = [(name, [qubit], 0) for name in ("rz", "sx", "x") for qubit in range(len(readouts))]
    steps += [("cz", pair[::way], error) for pair, error in couplers.items() for way in (1, -1)]
    properties = {
        "last_update_date": "2026-01-02T03:04:05-05:00",
        "qubits": [
            entries(prob_meas1_prep0=up, prob_meas0_prep1=down, operational=int(qubit not in faulty))
            for qubit, (up, down) in enumerate(readouts)
        ],
        "gates": [{"gate": g, "qubits": on, "parameters": entries(gate_error=e)} for g, on, e in steps],
    }
    return configuration, properties
