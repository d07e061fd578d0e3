"""A fidelity kernel for a support vector machine: exactly, and then from shots on a packed device.

The kernel |⟨φ(y)|φ(x)⟩|² is the chance of reading all zeros after x's feature map and the inverse of y's.
It tells two species of Fisher's irises apart.

    python examples/fidelity_kernel.py [--device fast:fake_fez] [--shots 1000]
"""

import argparse

import numpy as np
import torch
from qiskit.circuit.library import zz_feature_map
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import quanvo

QUBITS = 4


def overlap_layer():
    """Maps x and y, side by side, to the chances of all outcomes. The first is the kernel."""
    first, second = (zz_feature_map(QUBITS, 1, "linear", parameter_prefix=name) for name in "xy")
    inputs = [*first.parameters, *second.parameters]
    return quanvo.nn.CircuitLayer(first.compose(second.inverse()), inputs, probabilities=range(QUBITS))


def kernel_matrix(layer, x):
    """One job for all pairs above the diagonal."""
    rows, columns = np.triu_indices(len(x), 1)
    matrix = np.eye(len(x))
    chances = layer(torch.tensor(np.hstack([x[rows], x[columns]])))
    matrix[rows, columns] = matrix[columns, rows] = chances[:, 0].numpy()
    return matrix


def accuracy(matrix, labels):
    train, test = train_test_split(np.arange(len(labels)), stratify=labels, random_state=0)
    model = SVC(kernel="precomputed").fit(matrix[np.ix_(train, train)], labels[train])
    return model.score(matrix[np.ix_(test, train)], labels[test])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="fast:fake_fez")
    parser.add_argument("--shots", type=int, default=1000)
    options = parser.parse_args(arguments)

    x, labels = load_iris(return_X_y=True)
    x, labels = MinMaxScaler((0, 0.5)).fit_transform(x[labels > 0]), labels[labels > 0]
    layer = overlap_layer()
    exact = kernel_matrix(layer, x)
    print(f"exact: test accuracy {accuracy(exact, labels):.0%}")

    backend = quanvo.Backend(options.device, shots=options.shots, mitigation="readout", seed=0)
    measured = kernel_matrix(quanvo.set_backend(layer, backend), x)
    error, score = np.abs(measured - exact).mean(), accuracy(measured, labels)
    print(f"{options.device}: test accuracy {score:.0%}, and the kernel is off by {error:.3f} on average")
    print(f"{len(x) * (len(x) - 1) // 2:,} pairs took {backend.usage.circuits:,} chip-wide circuits")
    return score, error, backend.usage.circuits


if __name__ == "__main__":
    main()
