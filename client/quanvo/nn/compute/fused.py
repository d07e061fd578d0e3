"""The noiseless built-in layers on the CPU: one kernel forward and one backward, with no patch tensor.

A layer's `tensor_form` takes over where only tensor operations will do: on other devices, under export,
tracing and torch.func, and for second derivatives. A result of None means that a shape is wrong or a
value is not finite. The layer then sends a job, whose error says which.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from quanvo.nn.compute.tensor_forms import precise
from quanvo.nn.windows import Windows
from quanvo_circuits.contract.specs import wires_for
from quanvo_circuits.simulators.fast.simd import threads

threads.follow(torch.get_num_threads, torch._C.__file__)


class _NotFinite(Exception):
    pass


class _Call(NamedTuple):
    sizes: list[int]  # samples, groups and a group's channels, then each axis as the kernels describe it
    windows: list[int]
    tensor_form: Callable[..., Tensor]
    scalars: list[float]
    outputs: int = 1


def _layout(windows: Windows, x: Tensor, *leading: int) -> tuple[list[int], list[int]]:
    sizes, counts = [*leading, *((1, 1, 1, 1, 1, 0) if x.ndim == 3 else ())], []
    for axis, (count, before, _) in enumerate(windows.fit(x.shape[2:])):
        sizes += x.shape[2 + axis], count, windows.kernel_size[axis], windows.stride[axis]
        sizes += windows.dilation[axis], before
        counts.append(count)
    return sizes, counts


def quanv(
    tensor_form: Callable[..., Tensor],
    windows: Windows,
    groups: int,
    outputs: int,
    temperature: float,
    x: Tensor,
    theta: Tensor,
    phi: Tensor,
    lam: Tensor,
    bias: Tensor | None,
    draws: Tensor | None,
) -> Tensor | None:
    """`draws` (groups, 2, wires, patches) have the variance 1 / shots, and give the moments that noise."""
    channels = int(x.shape[1]) // groups
    wires = wires_for(channels * windows.taps)
    shape = groups * -(-(outputs // groups) // wires), windows.taps, wires
    if not theta.shape == phi.shape == lam.shape == shape or (bias is not None and bias.shape != (outputs,)):
        return None
    call = _Call(*_layout(windows, x, x.shape[0], groups, channels), tensor_form, [temperature], outputs)
    return _apply(_Quanv, call, x, theta, phi, lam, bias, draws)


def hqd(tensor_form: Callable[..., Tensor], windows: Windows, x: Tensor, theta: Tensor) -> Tensor | None:
    if theta.shape != (windows.taps,):
        return None
    return _apply(_Hqd, _Call(*_layout(windows, x, x.shape[0] * x.shape[1], 1, 1), tensor_form, []), x, theta)


def _apply(function: Any, call: _Call, x: Tensor, *others: Tensor | None) -> Tensor | None:
    recorded = torch.compiler.is_exporting() or torch.jit.is_tracing()
    if recorded or torch._C._are_functorch_transforms_active() or not x.is_cpu or not x.numel():
        return call.tensor_form(x, *others)
    dtype = precise(x.dtype)
    try:
        y = function.apply(call, *(t if t is None or t.dtype == dtype else t.to(dtype) for t in (x, *others)))
    except _NotFinite:
        return None
    return y if dtype == x.dtype else y.to(x.dtype)


class _Quanv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        call: _Call,
        x: Tensor,
        theta: Tensor,
        phi: Tensor,
        lam: Tensor,
        bias: Tensor | None,
        draws: Tensor | None,
    ) -> Tensor:
        y = x.new_empty(x.shape[0], call.outputs, *call.windows)
        parts = x.new_empty(3, theta.shape[0] * theta.shape[2])
        # The input's gradient takes the amplitudes again, and with them the moments cost no memory.
        keeps = draws is not None or (ctx.needs_input_grad[2] and not ctx.needs_input_grad[1])
        moments = x.new_empty(
            2 * theta.shape[2] * call.sizes[1] * (y.numel() // call.outputs) if keeps else 0
        )
        _run("quanv_forward", call, [x, theta, phi, lam, bias, draws], [y, parts, moments])
        ctx.call = call
        ctx.save_for_backward(x, theta, phi, lam, bias, draws, parts, moments)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, parts, moments = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_gradients(ctx, inputs, d_y)
        x, theta, phi, lam, bias, _ = inputs
        d_x = x.new_zeros(x.shape if ctx.needs_input_grad[1] else 0)
        d_theta, d_lam = theta.new_empty(theta.shape), lam.new_empty(lam.shape)
        d_bias = x.new_empty(0 if bias is None else bias.shape)
        _run(
            "quanv_backward",
            ctx.call,
            [x, theta, phi, lam, parts, moments, d_y],
            [d_x, d_theta, d_lam, d_bias],
        )
        return (
            None,
            d_x if d_x.numel() else None,
            d_theta,
            None,
            d_lam,
            None if bias is None else d_bias,
            None,
        )


class _Hqd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, x: Tensor, theta: Tensor) -> Tensor:
        y = x.new_empty(*x.shape[:2], *call.windows)
        _run("hqd_forward", call, [x, theta], [y])
        ctx.call = call
        ctx.save_for_backward(x, theta)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, theta = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_gradients(ctx, [x, theta], d_y)
        d_x, d_theta = x.new_zeros(x.shape if ctx.needs_input_grad[1] else 0), theta.new_empty(theta.shape)
        _run("hqd_backward", ctx.call, [x, theta, d_y], [d_x, d_theta])
        return None, d_x if d_x.numel() else None, d_theta


def _differentiable_gradients(ctx: Any, inputs: list[Tensor], d_y: Tensor) -> tuple[Tensor | None, ...]:
    needed = ctx.needs_input_grad[1:]
    wanted = [tensor for tensor, need in zip(inputs, needed, strict=True) if need]
    gradients = iter(torch.autograd.grad(ctx.call.tensor_form(*inputs), wanted, d_y, create_graph=True))
    return None, *(next(gradients) if need else None for need in needed)


def _run(name: str, call: _Call, inputs: list[Tensor | None], outputs: list[Tensor]) -> None:
    if torch.compiler.is_compiling():
        _operator(name, call.sizes, call.scalars, inputs, outputs)
    elif _run_kernel(name, call.sizes, call.scalars, inputs, outputs) is False:
        raise _NotFinite


def _run_kernel(
    name: str, sizes: list[int], scalars: list[float], inputs: list[Tensor | None], outputs: list[Tensor]
) -> bool | None:
    function, grid = _load(name)
    filled = [tensor.numpy().ravel() for tensor in outputs]
    given = [filled[0][:0] if tensor is None else tensor.numpy(force=True).ravel() for tensor in inputs]
    return function(grid(*sizes), *given, *filled, *scalars)


@cache
def _load(name: str) -> tuple[Callable[..., bool | None], Callable[..., Any]]:
    from quanvo_circuits.simulators.fast.closed_forms import hqd, quanv_layer, tiles

    kind, direction = name.split("_")
    return getattr(hqd if kind == "hqd" else quanv_layer, direction), tiles.Grid.of


@torch.library.custom_op("quanvo::kernel", mutates_args=["outputs"])
def _operator(
    name: str, sizes: list[int], scalars: list[float], inputs: list[Tensor | None], outputs: list[Tensor]
) -> None:
    """A kernel as one node of a compiled graph. Outside one, an operator's dispatch would cost too much."""
    _run_kernel(name, sizes, scalars, inputs, outputs)
