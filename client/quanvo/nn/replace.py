"""Putting quantum pooling into an existing model."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from quanvo.nn.compute.jobs import uncompiled
from quanvo.nn.pooling import QuantumPool2d
from quanvo.nn.torch_internals import hooks_of
from quanvo.nn.windows import Size, Windows
from quanvo_circuits.contract.specs import MAX_WINDOW_PIXELS

Model = TypeVar("Model", bound=nn.Module)


def replace_max_pool(
    model: Model, every: int = 100, share_weights: bool = False, unit: Literal["window", "step"] = "window"
) -> Model:
    """Replace each `MaxPool2d` in `model`, in place, by a `QuantumPool2d` with the same windows.

    Build the optimiser afterwards, so that it has the new parameters.

    | the model has | result |
    | --- | --- |
    | hooks on a layer | They move to its replacement. |
    | a subclass that only pads with −∞, as timm's `MaxPool2dSame` | It is replaced, with that padding. |
    | any other subclass with its own `forward` | It still runs, and its `max_pool2d` becomes quantum. |
    | dilation, `return_indices`, or too large a window | The layer stays, with a warning that names it. |
    | a layer with fewer than `every` windows in a sample | It warns at its first call: none is quantum. |
    | `F.max_pool2d` in `forward`; adaptive, 1-D or 3-D pooling | They are not replaced. |

    `torch.compile` leaves a subclass with its own `forward` uncompiled, and `torch.export` and `vmap` cannot
    take it.

    Args:
        model: Any module.
        every: One in this many windows or steps is quantum, as in `QuantumPool2d`.
        share_weights: Whether layers with one window shape share one `theta`, as in the HQD paper.
        unit: What `every` counts.

    Returns:
        `model` itself.

    Raises:
        ValueError: There is nothing to replace.

    Examples:
        >>> import quanvo, torch
        >>> model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.MaxPool2d(2))
        >>> quanvo.nn.replace_max_pool(model, every=10)[1].theta.shape
        torch.Size([4])
    """
    found = _max_pools(model)
    obstacles = [f"{name} {reason}" for name, layer in found.items() if (reason := _obstacle(layer))]
    found = {name: layer for name, layer in found.items() if not _obstacle(layer)}
    if not found:
        reason = "; ".join(obstacles) or (
            "it has no torch.nn.MaxPool2d below it. Where forward() calls max_pool2d as a function, or the "
            "model is the pooling layer itself, use a quanvo.nn.QuantumPool2d there"
        )
        raise ValueError(f"model: nothing to replace in {type(model).__name__}: {reason}.")
    if obstacles:
        warnings.warn(f"Some max pooling stays as it is: {'; '.join(obstacles)}.", stacklevel=2)

    like = next((weights for weights in model.parameters() if weights.is_floating_point()), torch.empty(0))
    replacements: dict[nn.Module, nn.Module] = {}
    thetas: dict[tuple[int, ...], nn.Parameter] = {}
    for layer in dict.fromkeys(found.values()):
        padding = _equivalent_padding(layer)
        pool = QuantumPool2d(
            layer.kernel_size,
            layer.stride or None,
            layer.padding if padding is None else padding,
            layer.ceil_mode,
            every,
            unit,
            device=like.device,
            dtype=like.dtype,
        ).train(layer.training)
        if share_weights:
            pool.theta = thetas.setdefault(pool.kernel_size, pool.theta)
        if padding is not None:  # the same dictionaries, so that the hooks' handles still remove them
            vars(pool).update(hooks_of(layer))
        replacements[layer] = RedirectedPool(layer, pool) if padding is None else pool
    for name, layer in found.items():
        model.set_submodule(name, replacements[layer])
    return model


class RedirectedPool(nn.Module):
    """A pooling subclass with a `forward` of its own: it still runs, and `pool` answers its `max_pool2d`."""

    def __init__(self, layer: nn.Module, pool: QuantumPool2d) -> None:
        super().__init__()
        self.layer, self.pool, self.training = layer, pool, layer.training

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return uncompiled(self._redirected)(*args, **kwargs)

    def _redirected(self, *args: Any, **kwargs: Any) -> Any:
        with _Redirect(self.pool.windows, self.pool) as redirect:
            outputs = self.layer(*args, **kwargs)
        if not redirect.calls:
            warnings.warn(
                f"{type(self.layer).__name__} did not call max_pool2d, so no window of it was quantum. "
                "If it never does, put a QuantumPool2d in its place by hand.",
                stacklevel=2,
            )
        return outputs


class _OtherWindows(ValueError):
    """A subclass's call of `max_pool2d` is not the one that its attributes declare."""


class _Redirect(TorchFunctionMode):
    def __init__(self, windows: Windows, pool: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.windows, self.pool, self.calls = windows, pool, 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") != "max_pool2d":
            return func(*args, **(kwargs or {}))
        self.calls += 1
        return self._pooled(*args, **(kwargs or {}))

    def _pooled(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        windows = Windows.of(2, kernel_size, stride or kernel_size, padding, dilation, ceil_mode)
        if windows != self.windows or input.isneginf().any():
            raise _OtherWindows(
                f"A pooling subclass pads with -inf by a rule of its own, or pools {windows} where it "
                f"declares {self.windows}. Put a QuantumPool2d in its place by hand."
            )
        return self.pool(input)


def _max_pools(model: nn.Module) -> dict[str, nn.MaxPool2d]:
    """List the layers to replace by name. One that stands in two places appears twice."""
    done = {module.layer for module in model.modules() if isinstance(module, RedirectedPool)}
    modules = model.named_modules(remove_duplicate=False)
    return {
        name: layer
        for name, layer in modules
        if name and isinstance(layer, nn.MaxPool2d) and layer not in done
    }


def _obstacle(layer: nn.MaxPool2d) -> str | None:
    windows = Windows.of(2, layer.kernel_size, dilation=layer.dilation)
    if layer.return_indices:
        return "returns indices, which a quantum window does not have"
    if windows.dilation != (1, 1):
        return "is dilated"
    if windows.taps > MAX_WINDOW_PIXELS:
        return f"has windows of {windows.taps} pixels, and the limit is {MAX_WINDOW_PIXELS}"
    return None


@torch.no_grad()
def _equivalent_padding(layer: nn.MaxPool2d) -> Size | str | None:
    """Find the padding with which plain max pooling does all that `layer` does. None if it must keep running.

    Only a subclass whose call cannot be redirected is judged by its outputs, such as timm's
    `MaxPool2dSame`, which pads with -inf.
    """
    if type(layer).forward is nn.MaxPool2d.forward:
        return layer.padding
    if layer.state_dict() or any(layer.children()):
        return None
    windows = partial(Windows.of, 2, layer.kernel_size, layer.stride or layer.kernel_size)
    declared = windows(layer.padding, ceil_mode=layer.ceil_mode)
    images = [1000 * torch.arange(6.0 * n * (n + 1)).sin().view(2, 3, n, -1) for n in (5, 32, 33, 34)] * 2

    def outputs() -> list[Tensor]:
        return [copy.copy(layer).train(at < 4).forward(x.clone()) for at, x in enumerate(images)]

    with suppress(Exception):  # it takes or returns no batch like these
        with suppress(_OtherWindows), _Redirect(declared, declared.max_pooled):
            outputs()
            return None
        for rule in declared, windows("same"):
            if all(map(torch.equal, outputs(), map(rule.max_pooled, images))):
                return rule.padding
    return None
