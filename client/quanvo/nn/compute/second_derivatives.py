"""Gradients of a user's circuit that can be differentiated again, by applying the shift rule twice.

A gradient's derivative along some direction is the gradient of the outputs' slope in that direction. That
slope is a sum over shifted circuits, which run as one more differentiable job. So any order works.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from quanvo.nn.compute.tensor_forms import precise
from quanvo_circuits.caching import cached
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.contract.expressions import Call, Expression, Variable, variables, written
from quanvo_circuits.programs.custom.decomposing import can_stay, decompose

Run: TypeAlias = Callable[[CustomSpec, Tensor, Tensor], Tensor]  # a job: circuit, patches, weights → outputs

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": pow}


class Gradient(torch.autograd.Function):
    """Passes on the gradient of the patches ("x") or weights ("w"), and finds its derivatives on demand."""

    @staticmethod
    def forward(
        ctx: Any, gradient: Tensor, run: Run, circuit: object, vector: str, *causes: Tensor
    ) -> Tensor:
        ctx.run, ctx.circuit, ctx.vector = run, circuit, vector
        ctx.save_for_backward(*causes)
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, direction: Tensor) -> tuple[Tensor | None, ...]:
        if not isinstance(ctx.circuit, CustomSpec):
            raise NotImplementedError(
                "The built-in layers have second derivatives only on exact `fast`, in this process."
            )
        needed, again = ctx.needs_input_grad[4:], torch.is_grad_enabled()
        if not direction.isfinite().all():  # a loss scaler overflows on purpose
            return None, None, None, None, *(torch.full_like(cause, math.nan) for cause in ctx.saved_tensors)
        with torch.enable_grad():
            # Views give partial derivatives, although the cotangent may itself depend on the patches.
            d_outputs, patches, weights = causes = [cause.view_as(cause) for cause in ctx.saved_tensors]
            dtype = precise(patches.dtype)
            point = {"x": patches.to(dtype), "w": weights.to(patches.device, dtype)}
            total = (
                d_outputs * _slope(ctx.run, ctx.circuit, point, ctx.vector, direction.to(point["x"]))
            ).sum()
        wanted = [cause for cause, need in zip(causes, needed, strict=True) if need]
        if not total.requires_grad:
            return (None,) * 7
        found = iter(torch.autograd.grad(total, wanted, create_graph=again, allow_unused=True))
        return None, None, None, None, *(next(found) if need else None for need in needed)


def _slope(run: Run, circuit: CustomSpec, point: dict[str, Tensor], vector: str, direction: Tensor) -> Tensor:
    """Differentiate the outputs (patches, outputs) along a `direction` of one vector, in one job."""
    patches, weights = point["x"], point["w"]
    (count, length), encodes = patches.shape, circuit.encoding != "angle"
    encoded = list(circuit.amplitudes or range(length)) if encodes else []
    shifted = _shifted(circuit, length, len(encoded), vector)
    angles = len(shifted.angles)

    def along(function: Callable[[dict[str, Tensor]], Tensor]) -> tuple[Tensor, Tensor]:
        return torch.autograd.functional.jvp(
            lambda own: function(point | {vector: own}), point[vector], direction, True
        )

    def state_of(point: dict[str, Tensor]) -> Tensor:
        rows = point["x"][:, encoded]
        if circuit.encoding == "amplitude":
            return ((rows / circuit.temperature).log_softmax(1) / 2).exp()
        largest = rows.detach().abs().amax(1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)
        return functional.normalize(rows / largest)

    # Each pair of rows is a patch with one shift up and down: (patches, pairs, 2, columns).
    signs = patches.new_tensor([[1], [-1]])
    start = torch.cat(
        [patches, patches.new_zeros(count, angles), state_of(point) if encodes else patches[:, :0]], 1
    )
    moves = torch.eye(start.shape[1], dtype=start.dtype, device=start.device)[length : length + angles]
    rows, factors = [start[:, None, None] + math.pi / 2 * signs * moves[:, None]], [patches[:, :0]]
    if angles:
        _, rates = along(
            lambda at: torch.stack([_value(each, at).expand(count) for each in shifted.angles], 1)
        )
        factors.append(rates / 2)
    if encodes and vector == "x":
        # ‖y‖²·outputs(y) is quadratic in y, so a central difference of any size is its exact slope.
        _, turn = along(state_of)
        size = turn.detach().norm(dim=1, keepdim=True)
        size = size.where(size > 0, 1)
        rows.append(
            (start[:, None] + signs * functional.pad(turn / size, (length + angles, 0))[:, None])[:, None]
        )
        factors.append(size * (1 + (turn / size).square().sum(1, keepdim=True)) / 2)
    if not (pairs := torch.cat(rows, 1)).shape[1]:
        return patches.new_zeros(count, circuit.outputs)
    up, down = run(shifted.circuit, pairs.flatten(0, 2), weights).view(*pairs.shape[:3], -1).unbind(2)
    return (torch.cat(factors, 1)[..., None] * (up - down)).sum(1)


class _Shifted(NamedTuple):
    circuit: CustomSpec  # its patch goes on with a shift for each of `angles`, and then the state to encode
    angles: list[Expression]


def _build_shifted(circuit: CustomSpec, length: int, amplitudes: int, vector: str) -> _Shifted:
    """Give each basic gate's angle that depends on `vector` an input of its own that shifts it."""
    angles: list[Expression] = []

    def text(angle: Expression) -> float | str:
        if any(variable.vector == vector for variable in variables(angle)):
            angles.append(angle)
            return f"{written(angle)}+detach(x[{length + len(angles) - 1}])"
        return angle if isinstance(angle, float) else written(angle)

    steps = circuit.structure.steps  # those that can stay whole do, so that noise on them finds them
    parts = (part for step in steps for part in ([step] if can_stay(step) else decompose(step)))
    gates = [
        {"name": name, "qubits": qubits, "params": list(map(text, params))} for name, qubits, params in parts
    ]
    inputs = length + len(angles) + amplitudes
    changes: dict[str, Any] = {"gates": gates, "inputs": inputs}
    if amplitudes:
        changes |= {
            "encoding": "state",
            "temperature": 1,
            "amplitudes": [*range(inputs - amplitudes, inputs)],
        }
    return _Shifted(CustomSpec.parse(dict(circuit) | changes, within="circuit"), angles)


_shifted = cached(_build_shifted, lambda circuit, *sizes: (circuit.structure, len(circuit.weights), *sizes))


def _value(expression: Expression, point: dict[str, Tensor]) -> Tensor:
    if isinstance(expression, Variable):
        return point[expression.vector][..., expression.position]
    if not isinstance(expression, Call):
        return point["x"].new_tensor(expression)
    function = _OPERATORS.get(expression.operation) or getattr(torch, expression.operation)
    return function(*(_value(argument, point) for argument in expression.arguments))
