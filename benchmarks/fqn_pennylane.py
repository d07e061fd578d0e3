"""An FQN training step on `fast` against the same network in PennyLane.

python -m benchmarks.fqn_pennylane [devices] [fqn] [--gigabytes 4] [--rounds 1]

PennyLane's results are first checked against Quanvo's.
"""

import argparse
import math
import statistics
from functools import partial

import pennylane as qml
import torch
from torch import nn

import quanvo
from benchmarks.fqn_step import SHAPES, Step
from benchmarks.timing import duration, figure, print_table, side_by_side

# Lightning runs a broadcast one patch after another, and its adjoint method cannot differentiate a state
# preparation, so it is tried on the layer's weights alone.
WAYS = {
    "default.qubit, backprop": ("default.qubit", "backprop"),
    "lightning.qubit, adjoint": ("lightning.qubit", "adjoint"),
}


class PennyLaneQuanv(nn.Module):
    """A QNode for each filter, broadcast over all patches."""

    def __init__(self, layer, device="default.qubit", method="backprop"):
        super().__init__()
        self.layer, wires = layer, range(layer.wires)

        @qml.qnode(qml.device(device, wires=wires), interface="torch", diff_method=method)
        def circuit(amplitudes, theta, phi, lam):
            qml.StatePrep(amplitudes, wires, validate_norm=False)
            for index in reversed(range(len(theta))):
                for wire in wires:
                    qml.U3(math.pi * theta[index, wire], phi[index, wire], lam[index, wire], wire)
            return [qml.expval(qml.Z(wire)) for wire in wires]

        self.circuit = circuit

    def forward(self, x):
        return self.layer.windows.slide(x, self.filtered)

    def filtered(self, patches):
        layer = self.layer
        amplitudes = nn.functional.pad(patches.softmax(1).sqrt(), (0, 2**layer.wires - patches.shape[1]))
        filters = zip(layer.theta, layer.phi, layer.lam, strict=True)
        means = [mean for weights in filters for mean in self.circuit(amplitudes, *weights)]
        return torch.stack(means[: layer.out_channels], 1).to(patches.dtype)


def weight_gradients(layer, x):
    y = layer(x)
    return y, *torch.autograd.grad(y.square().mean(), list(layer.parameters()))


def device_rows(rounds):
    layer, x = quanvo.nn.Quanv1d(16, 16, 3, bias=False), torch.randn(4, 16, 22)
    for name, way in WAYS.items():
        works = [partial(weight_gradients, module, x) for module in (layer, PennyLaneQuanv(layer, *way))]
        torch.testing.assert_close(*(work() for work in works), atol=1e-5, rtol=1e-4)
        ours, theirs = side_by_side(works[0], rounds=25) + side_by_side(works[1], rounds=rounds)
        yield name, duration(ours), duration(theirs), f"{figure(theirs / ours)}×"


def state_gigabytes(step):
    """What backprop keeps: a complex128 state for every gate and measurement, filter and patch."""
    sizes = []

    def note(layer, _, y):
        filters, layers, wires = layer.theta.shape
        sizes.append(16 * 2**wires * (layers + 1) * wires * filters * len(y) * y.shape[2])

    for layer in step.model.modules():
        if isinstance(layer, quanvo.nn.Quanv1d):
            layer.register_forward_hook(note)
    step.model(step.x)
    return sum(sizes) / 1e9


def fqn_rows(gigabytes, rounds):
    ratios = []
    for setting in SHAPES:
        if state_gigabytes(Step(setting)) <= gigabytes:
            step, peer = Step(setting), Step(setting, PennyLaneQuanv)
            torch.testing.assert_close(peer.model(peer.x[:2]), step.model(step.x[:2]), atol=1e-3, rtol=0)
            ours, theirs = side_by_side(step, rounds=25) + side_by_side(peer, rounds=rounds)
            ratios.append(theirs / ours)
            yield setting, duration(ours), duration(theirs), f"{figure(ratios[-1])}×"
    yield "**geometric mean**", "", "", f"{figure(statistics.geometric_mean(ratios))}×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["devices", "fqn"])
    parser.add_argument("--gigabytes", type=float, default=4, help="of states that PennyLane may keep")
    parser.add_argument("--rounds", type=int, default=1)
    given, columns = parser.parse_args(), ["Quanvo", "PennyLane", "ratio"]
    torch.manual_seed(0)
    if "devices" in given.tables:
        print_table(["16→16, k=3, 80 patches", *columns], device_rows(given.rounds))
    if "fqn" in given.tables:
        print_table(["FQN step", *columns], fqn_rows(given.gigabytes, given.rounds))


if __name__ == "__main__":
    main()
