"""Sliding windows over series and images."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

Size: TypeAlias = int | Sequence[int]

_AXES = {1: "channels, length", 2: "channels, height, width"}


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name}: expected a whole number of at least {least}, got {value!r}")
    return int(value)


def _per_axis(name: str, value: Size, axes: int, least: int = 1) -> tuple[int, ...]:
    values = tuple(value) if isinstance(value, Sequence) else (value,)
    if len(values) not in (1, axes):
        raise ValueError(f"{name}: expected one number for each of {axes} axes, got {value!r}")
    return tuple(whole_number(name, item, least) for item in values) * (axes // len(values))


class Windows(NamedTuple):
    """Where a kernel stands on the last one or two axes of a tensor, by torch's rules."""

    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...] | str
    dilation: tuple[int, ...]
    ceil_mode: bool = False

    @classmethod
    def of(
        cls,
        axes: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
    ) -> "Windows":
        """Check a layer's arguments. `padding="same"` gives ceil(size / stride) windows."""
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f"padding: expected a number, 'same' or 'valid', got {padding!r}")
        return cls(
            _per_axis("kernel_size", kernel_size, axes),
            _per_axis("stride", stride, axes),
            "same"
            if padding == "same"
            else _per_axis("padding", 0 if isinstance(padding, str) else padding, axes, least=0),
            _per_axis("dilation", dilation, axes),
            bool(ceil_mode),
        )

    @property
    def taps(self) -> int:
        return math.prod(self.kernel_size)

    def batched(self, x: Tensor, channels: int | None = None) -> Tensor:
        """Check `x`, and give it a batch axis if it has none."""
        axes = len(self.kernel_size)
        if x.ndim - axes not in (1, 2) or channels not in (None, x.shape[-axes - 1]):
            expected = f"(batch, {_AXES[axes]}) or ({_AXES[axes]})"
            expected += "" if channels is None else f" with {channels} channels"
            raise ValueError(f"input: expected shape {expected}, got shape {tuple(x.shape)}")
        if not x.is_floating_point():
            raise TypeError(f"input: expected floating-point numbers, got {x.dtype}. Call .float() on it.")
        return x if x.ndim == axes + 2 else x[None]

    def fit(self, size: Sequence[int]) -> list[tuple[int, int, int]]:
        """For each axis: the count of windows, and the padding that they need before and after."""
        fitted = []
        for axis, length in enumerate(size):
            stride, span = self.stride[axis], self._span(axis)
            if isinstance(self.padding, str):
                count = -(-length // stride)
                total = max((count - 1) * stride + span - length, 0)
                before, after = total // 2, total - total // 2
            else:
                before = after = self.padding[axis]
                count = (length + 2 * before - span + (stride - 1 if self.ceil_mode else 0)) // stride + 1
                if self.ceil_mode:
                    count -= 1 if (count - 1) * stride >= length + before else 0
                    after = max(after, (count - 1) * stride + span - length - before)
            if count < 1 or length < 1:
                problem = f"size {tuple(size)} with padding {self.padding} is smaller than the kernel"
                raise ValueError(f"input: {problem}, which spans {span}")
            fitted.append((count, before, after))
        return fitted

    def _span(self, axis: int) -> int:
        return self.dilation[axis] * (self.kernel_size[axis] - 1) + 1

    def padded(self, x: Tensor, mode: str = "constant", value: float | None = None) -> Tensor:
        widths = [width for _, *both in reversed(self.fit(x.shape[2:])) for width in both]
        return functional.pad(x, widths, mode, value) if any(widths) else x

    def max_pooled(self, x: Tensor) -> Tensor:
        """Take the largest value of each window of a batch of images."""
        if isinstance(self.padding, str):
            return functional.max_pool2d(self.padded(x, value=-math.inf), self.kernel_size, self.stride)
        return functional.max_pool2d(x, self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode)

    def view(self, x: Tensor) -> Tensor:
        """(batch, channels, *size) as (batch, channels, *windows, *kernel_size), padded with zeros."""
        x = self.padded(x)
        for axis, stride in enumerate(self.stride):
            x = x.unfold(2 + axis, self._span(axis), stride)
        return x[(slice(None),) * (2 + len(self.stride)) + tuple(slice(0, None, d) for d in self.dilation)]

    def slide(self, x: Tensor, function: Callable[[Tensor], Tensor], channels: int | None = None) -> Tensor:
        """Convolve `x`, batched or not, with a map of (patches, channels × taps) to (patches, outputs)."""
        axes = len(self.kernel_size)
        patches = self.view(self.batched(x, channels)).movedim(1, 1 + axes).flatten(1 + axes)
        outputs = function(patches.flatten(0, axes)).unflatten(0, patches.shape[:-1])
        outputs = outputs.movedim(-1, 1).clone(memory_format=torch.contiguous_format)
        return outputs if x.ndim == axes + 2 else outputs[0]


class WindowArgument:
    """A layer's attribute that stands for the field of its `windows`. As in torch, it can be set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        return self if layer is None else getattr(layer.windows, self._name)

    def __set__(self, layer: Any, value: Any) -> None:
        layer.windows = Windows.of(len(layer.windows.stride), **layer.windows._asdict() | {self._name: value})
