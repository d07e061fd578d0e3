"""The noiseless built-in layers on the CPU: one kernel forward and one backward, with no patch tensor.

A layer's `tensor_form` takes over where only tensor operations will do: on other devices, under export,
tracing and torch.func, and for second derivatives. A result of None means that a shape is wrong or a
value is not finite. The layer then sends a job, whose error says which.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from quanvo.nn.compute import kernels
from quanvo.nn.compute.tensor_forms import precise
from quanvo.nn.torch_internals import in_function_transform
from quanvo.nn.windows import Windows
from quanvo_circuits.contract.specs import wires_for


class _Call(NamedTuple):
    """All that an autograd function needs beside its tensors."""

    tensor_form: Callable[..., Tensor]
    grid: kernels.Grid
    out_channels: int
    temperature: float = 1.0
    picks: Tensor | None = None

    def new_output(self, x: Tensor) -> Tensor:
        windows = self.grid.rows.windows, self.grid.columns.windows
        return x.new_empty(x.shape[0], self.out_channels, *windows[4 - x.ndim :])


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
    """Compute a Quanv layer. `draws` (groups, 2, wires, patches) of variance 1 / shots imitate sampling."""
    channels = int(x.shape[1]) // groups
    wires = wires_for(channels * windows.taps)
    shape = groups * -(-(outputs // groups) // wires), windows.taps, wires
    if not theta.shape == phi.shape == lam.shape == shape or (bias is not None and bias.shape != (outputs,)):
        return None
    grid = kernels.grid_of(windows, x.shape[2:], x.shape[0], channels, groups)
    return _apply(_Quanv, _Call(tensor_form, grid, outputs, temperature), x, theta, phi, lam, bias, draws)


def narrow(
    tensor_form: Callable[..., Tensor],
    picks: Tensor,
    summed: bool,
    x: Tensor,
    gain: Tensor,
    level: Tensor,
    theta: Tensor,
    lam: Tensor,
    draws: Tensor | None,
) -> Tensor | None:
    """Compute a narrow layer. `draws` (groups × 6 × bins, samples) of variance 1 / shots imitate sampling."""
    groups, bins, patches, values = picks.shape
    filters = theta.shape[1]
    if not (
        gain.shape == level.shape == (groups, values) and theta.shape == lam.shape == (groups, filters, 3)
    ):
        return None
    grid = kernels.Grid(
        x.shape[0], x.shape[1], kernels.Axis(windows=bins), kernels.Axis(windows=patches), groups
    )
    call = _Call(tensor_form, grid, filters if summed else theta.numel(), picks=picks)
    return _apply(_Narrow, call, x, gain, level, theta, lam, draws)


def hqd(tensor_form: Callable[..., Tensor], windows: Windows, x: Tensor, theta: Tensor) -> Tensor | None:
    """Send every window of each channel through HQD's circuit."""
    if theta.shape != (windows.taps,):
        return None
    grid = kernels.grid_of(windows, x.shape[2:], x.shape[0] * x.shape[1], 1)
    return _apply(_Hqd, _Call(tensor_form, grid, x.shape[1]), x, theta)


def _apply(function: Any, call: _Call, x: Tensor, *others: Tensor | None) -> Tensor | None:
    recorded = torch.compiler.is_exporting() or torch.jit.is_tracing()
    if recorded or in_function_transform() or not x.is_cpu or not x.numel():
        return call.tensor_form(x, *others)
    dtype = precise(x.dtype)
    try:
        y = function.apply(call, *(t if t is None or t.dtype == dtype else t.to(dtype) for t in (x, *others)))
    except kernels.NotFinite:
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
        y, grid = call.new_output(x), call.grid
        parts = x.new_empty(3, theta.shape[0] * theta.shape[2])
        # The input's gradient takes the amplitudes again, and with them the moments cost no memory.
        keeps = draws is not None or (ctx.needs_input_grad[2] and not ctx.needs_input_grad[1])
        moments = x.new_empty(grid.groups * 2 * theta.shape[2] * grid.patches if keeps else 0)
        kernels.quanv_forward(grid, [x, theta, phi, lam, bias, draws], [y, parts, moments], call.temperature)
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
        given = [x, theta, phi, lam, parts, moments, d_y]
        kernels.quanv_backward(ctx.call.grid, given, [d_x, d_theta, d_lam, d_bias], ctx.call.temperature)
        return None, _if_any(d_x), d_theta, None, d_lam, _if_any(d_bias), None


class _Narrow(torch.autograd.Function):
    """The kernels have the samples as the last axis, so tensors that lie so in memory need no copy."""

    @staticmethod
    def forward(
        ctx: Any,
        call: _Call,
        x: Tensor,
        gain: Tensor,
        level: Tensor,
        theta: Tensor,
        lam: Tensor,
        draws: Tensor | None,
    ) -> Tensor:
        grid, samples = call.grid, x.shape[0]
        bins = (grid.rows.windows,) if call.out_channels == theta.numel() else ()
        y = x.new_empty(call.out_channels, *bins, samples)
        moments = x.new_empty(grid.groups * 6 * grid.rows.windows * samples)
        kernels.narrow_forward(grid, [x.T, call.picks, gain, level, theta, lam, draws], [y, moments])
        ctx.call = call
        ctx.save_for_backward(x, gain, level, theta, lam, draws, moments)
        return y.movedim(-1, 0)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, moments = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_gradients(ctx, inputs, d_y)
        x, *weights, _ = inputs
        d_weights = [weight.new_empty(weight.shape) for weight in weights]
        d_x = x.new_zeros(x.shape[1] if ctx.needs_input_grad[1] else 0, x.shape[0])
        given = [x.T, ctx.call.picks, *weights, moments, d_y.movedim(0, -1)]
        kernels.narrow_backward(ctx.call.grid, given, [*d_weights, d_x])
        return None, _if_any(d_x.T), *d_weights, None


class _Hqd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, x: Tensor, theta: Tensor) -> Tensor:
        y = call.new_output(x)
        kernels.hqd_forward(call.grid, [x, theta], [y])
        ctx.call = call
        ctx.save_for_backward(x, theta)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, theta = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_gradients(ctx, [x, theta], d_y)
        d_x, d_theta = x.new_zeros(x.shape if ctx.needs_input_grad[1] else 0), theta.new_empty(theta.shape)
        kernels.hqd_backward(ctx.call.grid, [x, theta, d_y], [d_x, d_theta])
        return None, _if_any(d_x), d_theta


def _if_any(gradient: Tensor) -> Tensor | None:
    return gradient if gradient.numel() else None


def _differentiable_gradients(ctx: Any, inputs: list[Tensor], d_y: Tensor) -> tuple[Tensor | None, ...]:
    needed = ctx.needs_input_grad[1:]
    wanted = [tensor for tensor, need in zip(inputs, needed, strict=True) if need]
    gradients = iter(torch.autograd.grad(ctx.call.tensor_form(*inputs), wanted, d_y, create_graph=True))
    return None, *(next(gradients) if need else None for need in needed)
