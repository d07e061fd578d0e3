"""A qiskit-machine-learning classifier, moved to a Quanvo service. Only the marked lines are new.

It tells two species of Fisher's irises apart. Start a service, then run it:

    quanvo serve
    python examples/qiskit_model_on_the_service.py [--url http://127.0.0.1:8000] [--backend aer]
"""

import argparse

import numpy as np
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import L_BFGS_B
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import quanvo


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--backend", default="fast")
    options = parser.parse_args(arguments)

    x, y = load_iris(return_X_y=True)
    x, y = x[y > 0], np.where(y[y > 0] == 1, -1, 1)  # versicolor and virginica
    x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)
    scaler = MinMaxScaler().fit(x_train)

    backend = quanvo.Backend(options.backend, url=options.url)  # new
    features, ansatz = z_feature_map(4, reps=1), real_amplitudes(4, reps=2)
    network = EstimatorQNN(
        circuit=features.compose(ansatz),
        input_params=features.parameters,
        weight_params=ansatz.parameters,
        estimator=quanvo.Estimator(backend),  # new
        gradient=quanvo.EstimatorGradient(backend),  # new
    )
    start = np.random.default_rng(0).uniform(-1, 1, network.num_weights)
    classifier = NeuralNetworkClassifier(network, optimizer=L_BFGS_B(maxiter=20), initial_point=start)
    classifier.fit(scaler.transform(x_train), y_train)

    accuracy = classifier.score(scaler.transform(x_test), y_test)
    print(
        f"test accuracy {accuracy:.1%}, from {backend.usage.circuits:,} circuits in {backend.usage.jobs} jobs"
    )
    return accuracy


if __name__ == "__main__":
    main()
