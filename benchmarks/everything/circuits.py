"""Your own circuits, as layers and through Qiskit's interfaces, on `fast`."""

from functools import partial

import numpy as np
import torch
from qiskit.circuit.library import efficient_su2, z_feature_map
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from torch.nn import functional

import quanvo
from benchmarks.circuit_layer import controlled_rotations, pennylane_layer, quanvo_layer, step
from benchmarks.everything.measuring import Case
from benchmarks.torch_connector import BATCH, Step


def estimator_pub(qubits, rows):
    circuit = efficient_su2(qubits, reps=2)
    values = np.random.default_rng(0).normal(size=(rows, circuit.num_parameters))
    return circuit, [["Z" * qubits], ["X" + "I" * (qubits - 1)]], values


def result(primitive, pub):
    return primitive.run([pub]).result()


def _layers():
    for qubits, batch in (3, 1), (9, 203):
        gates, x = list(controlled_rotations(qubits)), torch.randn(batch, qubits, dtype=torch.float64)
        layer = quanvo_layer(gates, qubits)
        peer = partial(step, pennylane_layer(gates, qubits, layer.weight, "default.qubit", "backprop"), x)
        name = f"`CircuitLayer` step, {qubits} qubits, batch {batch}"
        yield Case(name, partial(step, layer, x), "PennyLane", peer)
    circuit, x = layer.circuit(), torch.randn(3, 1, 21, 17, dtype=torch.float64)
    weights, inputs = circuit.parameters[:-9], circuit.parameters[-9:]
    sliding = quanvo.nn.CircuitConv2d(circuit, 3, 2, inputs=inputs, weights=weights, dtype=torch.float64)
    rows = partial(step, layer, functional.unfold(x, 3, stride=2).mT)
    yield Case(
        "`CircuitConv2d` step on 3×1×21×17", partial(step, sliding, x), "`CircuitLayer` on its patches", rows
    )


def _second_derivative(layer, x):
    x = x.detach().requires_grad_()
    torch.autograd.grad(layer(x).sum(), x, create_graph=True)[0].square().sum().backward()


def _other_layers():
    """Each beside a layer with the same ansatz that gives Z on each qubit."""
    for qubits, batch in (3, 1), (7, 53):
        ansatz, x = efficient_su2(qubits, reps=1), torch.randn(batch, qubits, dtype=torch.float64)
        circuit, size = z_feature_map(qubits, reps=1).compose(ansatz), f"{qubits} qubits, batch {batch}"
        roles = {"inputs": circuit.parameters[:qubits], "weights": ansatz.parameters, "dtype": torch.float64}
        plain = quanvo.nn.CircuitLayer(circuit, **roles)
        floor = "the plain step", partial(step, plain, x)
        layer = quanvo.nn.CircuitLayer(circuit, probabilities=[0, 2], **roles)
        yield Case(f"`probabilities`, {size}", partial(step, layer, x), *floor)
        layer = quanvo.nn.CircuitLayer(
            ansatz, weights=ansatz.parameters, encoding="state", dtype=torch.float64
        )
        amplitudes = torch.randn(batch, 2**qubits, dtype=torch.float64)
        yield Case(
            f'`encoding="state"`, {size}', partial(step, layer, amplitudes), *floor, "the state's tree"
        )
        yield Case(f"a second derivative, {size}", partial(_second_derivative, plain, x), *floor, "shifts")


def cases(folder):
    yield from _layers()
    yield from _other_layers()
    for qubits, rows in (3, 1), (9, 53):
        pub = circuit, _, values = estimator_pub(qubits, rows)
        measured, size = (
            (circuit.measure_all(inplace=False), values),
            f"{qubits} qubits, {rows} × 1,024 shots",
        )
        for name in "fast", "aer":
            ours, theirs = (partial(result, one, pub) for one in (quanvo.Estimator(name), EstimatorV2()))
            yield Case(f"`Estimator` on `{name}`, {qubits} qubits, {2 * rows} values", ours, "Aer's", theirs)
            ours, theirs = (partial(result, one, measured) for one in (quanvo.Sampler(name), SamplerV2()))
            yield Case(f"`Sampler` on `{name}`, {size}", ours, "Aer's", theirs)
    ours = Step(3, "one", estimator=quanvo.Estimator(), gradient=quanvo.EstimatorGradient("fast"))
    theirs = Step(3, "one", estimator=EstimatorV2())
    theirs.x = theirs.x[:2]
    yield Case(
        f"`TorchConnector` step, 3 qubits, batch {BATCH}", ours, "on Aer's Estimator", theirs, scale=BATCH / 2
    )
