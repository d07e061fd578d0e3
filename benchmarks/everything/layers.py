"""Torch layers in this process, forward and backward with input gradients, in float32."""

from functools import partial

import numpy as np
import torch
from torch import nn

import quanvo
from benchmarks.everything.measuring import Case
from benchmarks.fqn_step import Step, as_conv1d
from quanvo.nn import QuantumPool2d, Quanv1d, Quanv2d

# The input's shape, then the layer's arguments.
CONVOLUTIONS = [
    ((1, 3, 37), (3, 5, 2), {}),
    ((7, 13, 1001), (13, 11, 5), {"stride": 3}),
    ((1, 7, 18_530), (7, 9, 3), {"dilation": 2}),
    ((5, 1, 18_530), (1, 7, 129), {"stride": 2}),
    ((3, 64, 2999), (64, 64, 3), {"padding": 1}),
    ((3, 64, 2999), (64, 3, 33), {"stride": 7}),
    ((3, 12, 997), (12, 24, 5), {"groups": 12}),
    ((3, 64, 997), (64, 64, 5), {"groups": 64}),
    ((1, 3, 13, 11), (3, 5, 3), {}),
    ((5, 7, 97, 61), (7, 19, 5), {"stride": 2}),
]
POOLS = [((1, 3, 13, 11), (2,), 1), ((9, 64, 57, 43), (3, 2, 1), 1), ((9, 64, 57, 43), (5, 3), 7)]


def step(layer, x):
    torch.autograd.grad(layer(x).square().sum(), [x, *layer.parameters()])


def inputs(*shape):
    return torch.randn(shape, requires_grad=True)


def numpy_draws(rows, wires, shots):
    rng = np.random.default_rng(0)
    return partial(rng.multinomial, shots, rng.dirichlet(np.ones(2**wires), rows))


def both(*works):
    return lambda: [work() for work in works]


def _versus(name, layer, classical, shape):
    x = inputs(*shape)
    works = (partial(step, own, x) for own in (layer, classical))
    return Case(
        f"`{name}` on {'×'.join(map(str, shape))}",
        next(works),
        f"`{type(classical).__name__}`",
        next(works),
    )


def _sampled():
    for shape in (1, 3, 37), (9, 7, 301):
        x, patches = inputs(*shape), shape[0] * (shape[2] - 2)
        layer, exact = (Quanv1d(shape[1], 11, 3) for _ in range(2))
        quanvo.set_backend(layer, quanvo.Backend(shots=700, input_gradient="ideal"))
        name, exact = f'`Quanv1d`, 700 shots, "ideal", {patches:,} patches', partial(step, exact, x)
        floor = both(exact, numpy_draws(2 * patches, layer.wires, 700))
        yield Case(name, partial(step, layer, x), "the exact step and NumPy's draws", floor, "jobs")
    layer = quanvo.set_backend(Quanv1d(7, 11, 3), quanvo.Backend(noise={"channel": "readout", "p": 0.03}))
    yield Case("the same with readout noise, no shots", partial(step, layer, x), "the exact step", exact)
    layer = Quanv1d(7, 11, 3)
    layer.training_shots = 700
    yield Case("the same with `training_shots`", partial(step, layer, x), "the exact step", exact)


def cases(folder):
    torch.manual_seed(0)
    for shape, sizes, options in CONVOLUTIONS:
        ours, theirs = (Quanv1d, nn.Conv1d) if len(shape) == 3 else (Quanv2d, nn.Conv2d)
        shown = ", ".join([*map(str, sizes), *(f"{name}={value}" for name, value in options.items())])
        yield _versus(
            f"{ours.__name__}({shown})",
            ours(*sizes, **options),
            theirs(*sizes, **options),
            shape,
        )
    for shape, sizes, every in POOLS:
        name = f"QuantumPool2d({', '.join(map(str, sizes))}, {every=})"
        yield _versus(name, QuantumPool2d(*sizes, every=every), nn.MaxPool2d(*sizes), shape)
    for setting, batch, length in ("Epilepsy", 2, 97), ("MotorImagery", 3, 18_530):
        ours, theirs = (Step(setting, swap, batch, length) for swap in (None, as_conv1d))
        yield Case(f"an FQN step on {'×'.join(map(str, ours.x.shape))}", ours, "with `Conv1d`", theirs)
    yield from _sampled()
