"""What Quanvo saves on a device: two-qubit gates, executions, and error after mitigation.

python -m benchmarks.devices [gates] [executions] [mitigation] [--device fake_fez]
"""

import argparse

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import StatePreparation
from qiskit_ibm_runtime import fake_provider

import quanvo
from benchmarks.timing import duration, figure, print_table
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices import device_named
from quanvo_circuits.devices.regions import regions_for
from quanvo_circuits.devices.routing import route
from quanvo_circuits.drawing import encoding_circuit
from quanvo_circuits.programs.quanv.encoding import encoding_for
from quanvo_circuits.programs.quanv.program import moment_circuits


def layer(wires, layers, out_channels):
    random = np.random.default_rng(0)
    shape = -(-out_channels // wires), layers, wires
    theta, lam = random.uniform(-1, 1, (2, *shape)) * np.sqrt(3 / (layers * wires))
    return {
        "kind": "quanv1d",
        "theta": theta,
        "lam": lam,
        "phi": random.random(shape),
        "out_channels": out_channels,
    }


def rms(values):
    return np.sqrt(np.mean(values**2))


def gates(name):
    fakes = {getattr(member, "backend_name", None): member for member in vars(fake_provider).values()}
    target, device = fakes[name]().target, device_named(name)
    options = BackendOptions(name=f"fast:{name}", shots=1)

    def transpiled(circuit):
        return transpile(circuit, target=target, optimization_level=3, seed_transpiler=0).num_nonlocal_gates()

    def row(wires):
        one_state = QuantumCircuit(wires)
        amplitudes = np.random.default_rng(0).random(2**wires)
        one_state.append(StatePreparation(amplitudes, normalize=True), one_state.qubits)
        circuit, _ = moment_circuits(encoding_for(wires, device))
        routed = [route(device, circuit, region) for region in regions_for(device, circuit, options)]
        fidelities = [region.fidelity for region in routed]
        return (
            *(wires, transpiled(encoding_circuit(wires)), transpiled(one_state)),
            *(routed[0].circuit.num_nonlocal_gates(), duration(routed[0].seconds), len(routed)),
            f"{min(fidelities):.2f} to {max(fidelities):.2f}",
        )

    header = (
        "qubits",
        "plain tree",
        "`StatePreparation`",
        "Quanvo",
        "duration",
        "regions",
        "estimated fidelity",
    )
    print_table(header, map(row, range(3, 8)))


def executions(name, patches=1024, shots=1000):
    """Weight gradients of a 16→16, k=3 layer, for one batch and one cotangent."""
    circuit, random = layer(6, 3, 16), np.random.default_rng(1)
    batch, cotangent = random.standard_normal((patches, 48)), random.standard_normal((patches, 16))
    # A weight acts on one output. The textbook rule is spared the others, whose shifts are pure noise.
    own = np.eye(18).reshape(18, 3, 1, 6)[:16]

    def by_patch(backend):
        jacobians = backend.run(circuit, batch, gradients=["weights"]).gradients.values()
        return np.stack([np.einsum("po,pofkw->pfkw", cotangent, part * own) for part in jacobians], axis=1)

    def summed(backend):
        gradients = backend.run(circuit, batch, gradients=["weights"], cotangent=cotangent).gradients
        return np.stack(list(gradients.values()))

    def measure(gradient=summed, repeats=200, **options):
        backend = quanvo.Backend(f"fast:{name}", shots=shots, seed=0, **options)
        gradients, ideal = np.array([gradient(backend) for _ in range(repeats)]), gradient(quanvo.Backend())
        # Noise shrinks a gradient, and a smaller gradient must not pass for a less noisy one.
        scale = np.vdot(gradients.mean(axis=0), ideal) / np.vdot(ideal, ideal)
        return backend.usage.shots // repeats, gradients.var(axis=0, ddof=1).sum() / scale**2

    # In one region the patches' noise is independent, so their variances add up and two repeats are enough.
    textbook = measure(by_patch, 2, plan="literal", packing=False)

    def row(label, count, variance):
        saved, noisier = textbook[0] / count, variance / textbook[1]
        return label, f"{count:,}", f"{figure(saved)}×", f"{noisier:.2f}", f"{figure(saved / noisier)}×"

    rows = [
        row("textbook: every shifted circuit, best region", *textbook),
        row("shared plan, best region", *measure(packing=False)),
        row("shared plan, packed (default)", *measure()),
        row('the same with `"response"`', *measure(mitigation="response")),
    ]
    print_table(("method", "executions", "fewer at equal shots", "variance", "fewer at equal variance"), rows)


def mitigation(name, patches=1024, shots=10_000):
    def rows():
        for wires in (4, 5, 6):
            circuit, batch = (
                layer(wires, 1, wires),
                np.random.default_rng(2).standard_normal((patches, 2**wires)),
            )
            ideal = quanvo.Backend().run(circuit, batch).moments
            signal = ideal - ideal.mean(axis=0)
            for packing in (True, False):
                errors = {}
                for method in ("none", "readout", "response"):
                    options = {"shots": shots, "seed": 0, "packing": packing, "mitigation": method}
                    errors[method] = (
                        quanvo.Backend(f"fast:{name}", **options).run(circuit, batch).moments - ideal
                    )
                raw, left = errors["none"], errors["response"]
                slopes = 1 + (signal * left).sum(axis=(0, 2)) / (signal**2).sum(axis=(0, 2))
                residuals = [rms(left[:, part]) / rms(signal[:, part]) for part in (slice(None), 0, 1)]
                yield (
                    *(
                        wires,
                        "all" if packing else "best",
                        *(f"{rms(error):.4f}" for error in errors.values()),
                    ),
                    *(f"{rms(raw) / rms(left):.1f}×", f"{rms(left[:, 1]) / rms(raw[:, 1]):.2f}"),
                    "{:.3f} ({:.3f}, {:.3f})".format(*residuals),
                    "{:.3f}, {:.3f}".format(*slopes),
                )

    header = "qubits", "regions", "raw", '`"readout"`', '`"response"`', "cut", "Z error over raw"
    print_table((*header, "residual over signal (X, Z)", "slope X, Z"), rows())


if __name__ == "__main__":
    tables = {table.__name__: table for table in (gates, executions, mitigation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--device", default="fake_fez")
    arguments = parser.parse_args()
    for table in arguments.tables or tables:
        tables[table](arguments.device)
