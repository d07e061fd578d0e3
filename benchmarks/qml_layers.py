"""Quanv1D forward and backward on Aer: Quanvo through REST against qiskit-machine-learning.

Both sides run the same circuit on one Aer thread, exactly, with the shift rule. The peer gets the
encoding's gate angles as its inputs, because its own amplitude encoding has no gradients, and its time
leaves out their preparation. Before timing, its values and gradients are checked against Quanvo's.
"""

import numpy as np
import torch
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN

import quanvo
from benchmarks.timing import duration, figure, print_table, side_by_side
from quanvo.remote import private_service
from quanvo_circuits.drawing import encoding_angles, quanv1d_circuit

OUR_PATCHES, PEER_PATCHES = 128, 1


def peer_filters(layer, input_gradients):
    """One TorchConnector for each filter."""
    filters, layers, wires = layer.theta.shape
    estimator = EstimatorV2(options={"backend_options": {"max_parallel_threads": 1}})
    for index in range(filters):
        circuit = quanv1d_circuit(wires, layers)
        vectors = {parameter.vector.name: parameter.vector for parameter in circuit.parameters}
        circuit.assign_parameters({vectors["phi"]: layer.phi[index].flatten().tolist()}, inplace=True)
        kept = range(min(wires, layer.out_channels - index * wires))
        network = EstimatorQNN(
            circuit=circuit,
            estimator=estimator,
            observables=[SparsePauliOp.from_sparse_list([("Z", [wire], 1)], wires) for wire in kept],
            input_params=vectors["x"],
            weight_params=[*vectors["theta"], *vectors["lam"]],
            gradient=ParamShiftEstimatorGradient(estimator),
            input_gradients=input_gradients,
            default_precision=0,
        )
        yield TorchConnector(network, torch.cat([layer.theta[index], layer.lam[index]]).flatten().tolist())


def compare(url, channels, kernel_size, input_gradients):
    torch.manual_seed(0)
    layer = quanvo.nn.Quanv1d(channels, channels, kernel_size, bias=False)
    quanvo.set_backend(layer, quanvo.Backend("aer", url=url))
    filters = list(peer_filters(layer, input_gradients))
    x = torch.randn(OUR_PATCHES, channels, kernel_size, requires_grad=input_gradients)
    angles = encoding_angles(x[:PEER_PATCHES].detach().flatten(1).numpy())
    angles = torch.tensor(angles, dtype=torch.float32, requires_grad=input_gradients)

    def step(module, forward):
        module.zero_grad()
        output = forward()
        output.sum().backward()
        return output.detach().flatten(1)

    def peer():
        return step(torch.nn.ModuleList(filters), lambda: torch.cat([one(angles) for one in filters], dim=1))

    np.testing.assert_allclose(step(layer, lambda: layer(x[:PEER_PATCHES])), peer(), atol=1e-5)
    gradients = torch.cat([layer.theta.grad, layer.lam.grad], dim=1).flatten(1)
    np.testing.assert_allclose(gradients, torch.stack([one.weight.grad for one in filters]), atol=1e-4)

    ours, theirs = side_by_side(lambda: step(layer, lambda: layer(x)), peer, rounds=2)
    ours, theirs = ours / OUR_PATCHES, theirs / PEER_PATCHES
    gradients = "weights and inputs" if input_gradients else "weights"
    name = f"{channels}→{channels}, k={kernel_size}"
    return name, gradients, duration(ours), duration(theirs), f"{figure(theirs / ours)}×"


if __name__ == "__main__":
    with private_service(workers=1) as url:
        header = ["layer", "gradients", "Quanvo, per patch", "qiskit-machine-learning", "faster by"]
        print_table(header, (compare(url, *case) for case in [(16, 3, False), (8, 2, True)]))
