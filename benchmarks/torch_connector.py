"""A TorchConnector training step, with Aer's Estimator and with Quanvo's estimator and gradient.

python -m benchmarks.torch_connector [--qubits 4 6 8] [--outputs one each] [--rounds 1]
"""

import argparse

import numpy as np
import torch
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN

import quanvo
from benchmarks.timing import duration, figure, print_table, side_by_side
from quanvo.remote import private_service

BATCH = 32


class Step:
    """Forward, backward and the optimiser's update. A rate of 0 keeps the models' gradients comparable."""

    def __init__(self, qubits, outputs, **primitives):
        features, ansatz = zz_feature_map(qubits), real_amplitudes(qubits)
        each = [SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], qubits) for qubit in range(qubits)]
        network = EstimatorQNN(
            circuit=features.compose(ansatz),
            input_params=features.parameters,
            weight_params=ansatz.parameters,
            observables=each if outputs == "each" else None,
            default_precision=0.0,
            **primitives,
        )
        rng = np.random.default_rng(0)
        self.model = TorchConnector(network, rng.uniform(-1, 1, network.num_weights))
        self.x = torch.tensor(rng.uniform(0, np.pi, (BATCH, qubits)), dtype=torch.float32)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.0)

    def __call__(self):
        self.optimizer.zero_grad()
        (self.model(self.x) - 1).square().mean().backward()
        self.optimizer.step()


def row(qubits, outputs, rounds, url):
    steps = [Step(qubits, outputs, estimator=EstimatorV2())]
    for backend in ("aer", "fast", quanvo.Backend("fast", url=url)):
        estimator = quanvo.Estimator(backend)
        steps.append(Step(qubits, outputs, estimator=estimator, gradient=quanvo.EstimatorGradient(estimator)))
    own, *ours = side_by_side(*steps, rounds=rounds)
    for step in steps[1:]:
        torch.testing.assert_close(step.model.weight.grad, steps[0].model.weight.grad)
    cells = [cell for seconds in ours for cell in (duration(seconds), f"{figure(own / seconds)}×")]
    return qubits, "Z…Z" if outputs == "one" else "Z on each qubit", duration(own), *cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 6, 8])
    parser.add_argument("--outputs", nargs="+", choices=["one", "each"], default=["one"])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    ours = [cell for name in ("`aer`", "`fast`", "`fast`, remote") for cell in (name, "ratio")]
    with private_service(workers=1) as url:
        cases = [(qubits, outputs) for outputs in options.outputs for qubits in options.qubits]
        print_table(
            ["qubits", "observables", "Aer's own", *ours], (row(*case, options.rounds, url) for case in cases)
        )
