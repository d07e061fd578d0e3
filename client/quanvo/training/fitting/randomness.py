"""A run's random numbers. They come from its own generator, since all threads share torch's global one."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from quanvo.nn import QuantumLayer

_DRAWS = {torch.rand, torch.randn, torch.randint, Tensor.uniform_, Tensor.normal_}
_DRAWS |= {nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_}


class DrawingFrom(TorchFunctionMode):
    """Within this context and thread, modules take their initial weights and dropout from `generator`."""

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator

    def __torch_function__(self, func: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWS and kwargs.get("generator") is None:
            kwargs["generator"] = self.generator
        elif func is nn.functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1:
            kept = 1 - kwargs["p"]
            return args[0] * torch.empty_like(args[0]).bernoulli_(kept, generator=self.generator).div_(kept)
        return func(*args, **kwargs)


def dropout_from(generator: torch.Generator, network: nn.Module) -> contextlib.AbstractContextManager[object]:
    """Give a context in which `network` draws its dropout from `generator`. It is free if there is none."""
    has_dropout = any(isinstance(module, nn.Dropout) for module in network.modules())
    return DrawingFrom(generator) if has_dropout else contextlib.nullcontext()


@contextlib.contextmanager
def imitated_shots(network: nn.Module, generator: torch.Generator | None, fewest: int) -> Iterator[None]:
    """In training mode, give each case its own noise, from none to that of the `fewest` shots.

    With 0, each layer keeps its own `training_shots`. With one level for a whole batch, BatchNorm
    would take out its bias, and the model would suit only it.
    """
    layers = {layer: layer.training_shots for layer in network.modules() if isinstance(layer, QuantumLayer)}

    def draw(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        shots = fewest / torch.rand(len(inputs[0]), generator=generator, device=inputs[0].device) ** 2
        for layer in layers:
            layer.training_shots = shots

    try:
        for layer in layers:
            layer.generator = generator
        with network.register_forward_pre_hook(draw) if fewest and layers else contextlib.nullcontext():
            yield
    finally:
        for layer, own_shots in layers.items():
            layer.training_shots, layer.generator = own_shots, None
