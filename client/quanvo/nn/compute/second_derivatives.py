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
from torch.autograd.functional import jvp
from torch.nn import functional

from quanvo.nn.compute.tensor_forms import precise
from quanvo_circuits.caching import cached
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.contract.expressions import Call, Expression, Variable, variables, written
from quanvo_circuits.programs.custom.decomposing import can_stay, decompose

Run: TypeAlias = Callable[[CustomSpec, Tensor, Tensor], Tensor]  # a job: circuit, patches, weights → outputs

_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": pow,
}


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
            slope = _slope(ctx.run, ctx.circuit, point, ctx.vector, direction.to(point["x"]))
            total = (d_outputs * slope).sum()
        wanted = [cause for cause, need in zip(causes, needed, strict=True) if need]
        if not total.requires_grad:
            return (None,) * 7
        found = iter(torch.autograd.grad(total, wanted, create_graph=again, allow_unused=True))
        return None, None, None, None, *(next(found) if need else None for need in needed)


def _slope(run: Run, circuit: CustomSpec, point: dict[str, Tensor], vector: str, direction: Tensor) -> Tensor:
    """Differentiate the outputs (patches, outputs) along a `direction` of one vector, in one job."""
    patches, (count, length) = point["x"], point["x"].shape

    def rate_of(function: Callable[[dict[str, Tensor]], Tensor]) -> Tensor:
        _, rate = jvp(lambda at: function(point | {vector: at}), point[vector], direction, create_graph=True)
        return rate

    state = _state(circuit, patches)
    shifted = _shifted(circuit, length, state.shape[1], vector)
    angles = len(shifted.angles)
    moves, factors = [], []  # of shapes (patches, pairs, columns of a shifted patch) and (patches, pairs)
    if angles:
        quarter_turns = torch.eye(angles).to(patches) * (math.pi / 2)
        moves.append(functional.pad(quarter_turns, (length, state.shape[1])).expand(count, -1, -1))
        factors.append(
            rate_of(lambda at: torch.stack([_value(a, at).expand(count) for a in shifted.angles], 1)) / 2
        )
    if state.shape[1] and vector == "x":
        # ‖y‖²·outputs(y) is quadratic in y, so a central difference of any size is its exact slope.
        rate = rate_of(lambda at: _state(circuit, at["x"]))
        size = rate.detach().norm(dim=1, keepdim=True)
        step = rate / (size := size.where(size > 0, 1))
        moves.append(functional.pad(step, (length + angles, 0))[:, None])
        factors.append(size * (1 + step.square().sum(1, keepdim=True)) / 2)
    if not moves:
        return patches.new_zeros(count, circuit.outputs)
    start = torch.cat([patches, patches.new_zeros(count, angles), state], 1)[:, None]
    move = torch.cat(moves, 1)
    pairs = torch.stack([start + move, start - move], 2)
    up, down = run(shifted.circuit, pairs.flatten(0, 2), point["w"]).view(*pairs.shape[:3], -1).unbind(2)
    return (torch.cat(factors, 1)[..., None] * (up - down)).sum(1)


def _state(circuit: CustomSpec, patches: Tensor) -> Tensor:
    """Compute the amplitudes that the circuit starts from. Without an encoding there are none."""
    if circuit.encoding == "angle":
        return patches[:, :0]
    rows = patches if circuit.amplitudes is None else patches[:, list(circuit.amplitudes)]
    if circuit.encoding == "amplitude":
        return ((rows / circuit.temperature).log_softmax(1) / 2).exp()
    largest = rows.detach().abs().amax(1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)
    return functional.normalize(rows / largest)


class _Shifted(NamedTuple):
    circuit: CustomSpec  # its patch goes on with a shift for each of `angles`, and then the state to encode
    angles: list[Expression]


def _build_shifted(circuit: CustomSpec, length: int, amplitudes: int, vector: str) -> _Shifted:
    """Give each angle that depends on `vector` an input of its own that shifts it."""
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
