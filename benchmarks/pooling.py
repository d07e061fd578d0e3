"""A ResNet-18 training step on 32×32 images with quantum pooling, against max pooling.

python -m benchmarks.pooling [--batch 128] [--rounds 9]
"""

import argparse

import torch
from torch import nn

import quanvo
from benchmarks.timing import duration, print_table, side_by_side
from quanvo.models.vision import build_backbone

VARIANTS = {
    "max pooling": (None, None),
    "every window quantum": (1, None),
    "every window, depolarizing noise": (1, {"channel": "depolarizing", "p": 0.05}),
    "every 100th window": (100, None),
}


def training_step(batch, every, noise):
    torch.manual_seed(0)
    x, y = torch.randn(batch, 3, 32, 32), torch.randint(10, (batch,))
    model = quanvo.set_backend(build_backbone("resnet18", 10, every=every), quanvo.Backend(noise=noise))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step


def layer_pass(batch, every, noise):
    """The pooling layer alone, on what it gets in that network."""
    x = torch.randn(batch, 64, 16, 16).relu().requires_grad_()
    layer = quanvo.nn.QuantumPool2d(3, 2, 1, every=every) if every else nn.MaxPool2d(3, 2, 1)
    quanvo.set_backend(layer, quanvo.Backend(noise=noise))
    return lambda: torch.autograd.grad(layer(x).sum(), [x, *layer.parameters()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    steps, layers = (
        side_by_side(*(work(given.batch, *variant) for variant in VARIANTS.values()), rounds=given.rounds)
        for work in (training_step, layer_pass)
    )
    rows = zip(VARIANTS, steps, layers, strict=True)
    print_table(
        ["pooling", "training step", "against max pooling", "the layer alone"],
        ([name, duration(step), f"{step / steps[0]:.2f}×", duration(layer)] for name, step, layer in rows),
    )


if __name__ == "__main__":
    main()
