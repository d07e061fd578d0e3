"""Training on an exact backend for a later life with shots."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from quanvo.nn import Quanv1d


@contextlib.contextmanager
def imitated_shots(network: nn.Module, fewest: int) -> Iterator[None]:
    """In training mode, give each case its own noise, from none to that of the `fewest` shots. 0 is off.

    With one level for a whole batch, BatchNorm would take out its bias, and the model would suit only it.
    """
    layers = [layer for layer in network.modules() if isinstance(layer, Quanv1d) and fewest]

    def draw(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        shots = fewest / torch.rand(len(inputs[0])) ** 2 if layers else None
        for layer in layers:
            layer.training_shots = shots

    try:
        with network.register_forward_pre_hook(draw):
            yield
    finally:
        for layer in layers:
            layer.training_shots = None
