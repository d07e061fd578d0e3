"""The original quanvolution, on handwritten digits.

Henderson, Shakya, Pradhan and Cook, "Quanvolutional Neural Networks" (arXiv:1904.04767): fixed, random
9-qubit circuits slide over a thresholded image, and a classical network learns from their feature maps.
The paper counts the ones in each circuit's likeliest outcome; this takes the mean count. The images are
the 8×8 digits of Alpaydin and Kaynak that ship with scikit-learn.

    python examples/henderson_quanvolution.py [--backend aer] [--url http://127.0.0.1:8000]
"""

import argparse
import itertools

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit import library as gates
from qiskit.quantum_info import SparsePauliOp
from sklearn.datasets import load_digits
from torch import nn

import quanvo

QUBITS = 9
COUNT_OF_ONES = SparsePauliOp.from_sparse_list(
    [("", [], QUBITS / 2), *(("Z", [qubit], -0.5) for qubit in range(QUBITS))], QUBITS
)


def random_filter(rng):
    def angles(count):
        return rng.uniform(0, 2 * np.pi, count)

    chosen = []
    for pair in itertools.combinations(range(QUBITS), 2):
        if rng.random() < 0.15:
            options = [
                gates.CXGate(),
                gates.SwapGate(),
                gates.SwapGate().power(0.5),
                gates.CUGate(*angles(4)),
            ]
            chosen.append((options[rng.integers(len(options))], list(rng.permutation(pair))))
    for _ in range(rng.integers(2 * QUBITS + 1)):
        options = [gate(*angles(1)) for gate in (gates.RXGate, gates.RYGate, gates.RZGate, gates.PhaseGate)]
        options += [gates.UGate(*angles(3)), gates.TGate(), gates.HGate()]
        chosen.append((options[rng.integers(len(options))], [rng.integers(QUBITS)]))

    pixels, circuit = ParameterVector("pixel", QUBITS), QuantumCircuit(QUBITS)
    for qubit, pixel in enumerate(pixels):
        circuit.rx(np.pi * pixel, qubit)  # a pixel of 1 gives |1⟩
    for at in rng.permutation(len(chosen)):
        circuit.append(*chosen[at])
    return quanvo.nn.CircuitConv2d(circuit, kernel_size=3, inputs=pixels, observables=COUNT_OF_ONES)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="fast")
    parser.add_argument("--url", help="of a Quanvo service; without it the circuits run in this process")
    parser.add_argument("--filters", type=int, default=8)
    parser.add_argument("--images", type=int, default=1797)
    options = parser.parse_args(arguments)
    rng = np.random.default_rng(0)
    torch.manual_seed(0)

    digits = load_digits()
    order = rng.permutation(len(digits.images))[: options.images]
    images, labels = torch.tensor(digits.images[order, None] > 7).float(), torch.tensor(digits.target[order])

    backend = quanvo.Backend(options.backend, url=options.url)
    filters = quanvo.set_backend(nn.ModuleList(random_filter(rng) for _ in range(options.filters)), backend)
    features = torch.cat([layer(images) for layer in filters], dim=1)  # once: the filters do not learn

    model = nn.Sequential(
        nn.BatchNorm2d(options.filters),
        nn.Conv2d(options.filters, 16, kernel_size=3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )
    optimizer, cut = torch.optim.Adam(model.parameters(), lr=0.01), len(images) * 3 // 4
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(features[:cut]), labels[:cut]).backward()
        optimizer.step()

    accuracy = (model.eval()(features[cut:]).argmax(1) == labels[cut:]).float().mean().item()
    print(
        f"test accuracy {accuracy:.1%}, from {backend.usage.circuits:,} circuits in {backend.usage.jobs} jobs"
    )
    return accuracy


if __name__ == "__main__":
    main()
