"""Any circuit as a differentiable function: one job forward, and at most one backward."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from quanvo._backend import Backend
from quanvo.nn.base import QuantumLayer
from quanvo.nn.compute.second_derivatives import Gradient
from quanvo.nn.compute.tensor_forms import precise
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.specs import Quanv1dSpec
from quanvo_circuits.programs.quanv import filters
from quanvo_circuits.request import CircuitSpec

Describe: TypeAlias = Callable[..., CircuitSpec | dict[str, Any]]

MOMENT_FILTERS = -0.5, 0.0  # the theta of a filter that reads ⟨X⟩, and of one that reads ⟨Z⟩
_DEVIATION_SHOTS = 4096
_noiseless = cache(Backend)


def run_circuit(
    layer: QuantumLayer, describe: Describe, patches: Tensor, outputs: int, /, **weights: Tensor
) -> Tensor:
    """Map (patches, patch length) to (patches, outputs), with the dtype and device of `patches`.

    `describe(**weights)` takes the weights as arrays and gives the request's circuit. A weight that needs
    a gradient bears the name that results give that gradient.
    """
    if not len(patches):
        # As in torch's own layers, an empty batch gives each weight a gradient of zero.
        zero = sum(weight.sum() for weight in weights.values()) * 0
        return (patches.sum(1, keepdim=True) + zero).to(patches.dtype).repeat(1, outputs)
    return uncompiled(_send)(layer, describe, patches, weights)


def measure_moments(layer: QuantumLayer, patches: Tensor, wires: int, temperature: float) -> Tensor:
    """Map (patches, patch length) to (patches, 2, wires), through two filters that only read ⟨X⟩ and ⟨Z⟩."""
    patches, zeros = patches.to(precise(patches.dtype)), torch.zeros(2, 1, wires)
    theta = zeros + torch.tensor(MOMENT_FILTERS)[:, None, None]
    describe: Describe = partial(dict, kind="quanv1d", out_channels=2 * wires, temperature=temperature)
    moments = run_circuit(layer, describe, patches, 2 * wires, theta=theta, phi=zeros, lam=zeros)
    return moments.unflatten(1, (2, wires))


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep `torch.compile` out of `function`."""
    # As a decorator, `disable` would import the compiler, which takes longer than the rest of torch.
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function


def _send(layer: QuantumLayer, describe: Describe, patches: Tensor, weights: dict[str, Tensor]) -> Tensor:
    try:
        backend = layer.backend.for_layer(layer.shots, layer.label) if layer.backend else _noiseless()
        return _Job.apply(backend, describe, tuple(weights), patches, *weights.values())
    except InvalidRequest as error:
        if error.field == "circuit":
            error.remedy = f"{error.remedy} The layer is {layer.label}.".lstrip()
        raise


def shot_deviation(describe: Describe, patches: Tensor, weights: Tensor) -> Tensor:
    """Estimate each output's standard deviation in a single shot, by sampling the noiseless circuit here."""
    result = Backend(shots=_DEVIATION_SHOTS, seed=0).run(describe(_as_array(weights)), _as_array(patches))
    return _like(np.asarray(result.std_errors) * _DEVIATION_SHOTS**0.5, patches)


def count_as_jobs(
    backend: Backend | None, outputs: Tensor, circuits: int, input_angles: int, weight_angles: int = 0
) -> None:
    """Add to `backend.usage` what `run_circuit` would have, now and when `outputs` get their gradient.

    The backward job runs each of the `circuits` twice for each of its angles that needs a gradient.
    """
    if backend is not None and circuits:
        uncompiled(_count)(backend, outputs, circuits, {"inputs": input_angles, "weights": weight_angles})


def _count(backend: Backend, outputs: Tensor, circuits: int, angles: dict[str, int]) -> None:
    backend.usage.add_job(circuits)
    shifted = sum(angles[target] for target in backend.options.job_gradients(("weights", "inputs")))
    if shifted and outputs.requires_grad:
        outputs.register_hook(lambda _: backend.usage.add_job(2 * shifted * circuits))


def _as_array(tensor: Tensor) -> Array:
    return tensor.to(precise(tensor.dtype)).numpy(force=True)


def _like(array: Array, tensor: Tensor) -> Tensor:
    return torch.tensor(array, dtype=tensor.dtype, device=tensor.device)


class _Job(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backend: Backend,
        describe: Describe,
        names: tuple[str, ...],
        patches: Tensor,
        *weights: Tensor,
    ) -> Tensor:
        ctx.backend, ctx.names, ctx.stream = backend, names, backend.next_stream()
        ctx.circuit = describe(**{name: _as_array(w) for name, w in zip(names, weights, strict=True)})
        ctx.save_for_backward(patches, *weights)
        result = backend.run(ctx.circuit, _as_array(patches), stream=ctx.stream)
        ctx.moments = result.moments
        return _like(np.asarray(result.expectations), patches)

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        tensors, needed = ctx.saved_tensors, ctx.needs_input_grad[3:]
        names, cotangent = ("inputs", *ctx.names), _as_array(d_outputs)
        if np.isfinite(cotangent).all():
            gradients = _gradients(ctx, _as_array(tensors[0]), cotangent, needed[0], any(needed[1:]))
        else:
            # A loss scaler overflows on purpose, and expects gradients that are not finite in return.
            gradients = {name: np.full(t.shape, np.nan) for name, t in zip(names, tensors, strict=True)}
        found = zip(names, tensors, needed, strict=True)
        results = [_like(gradients[name], t) if need else None for name, t, need in found]
        if torch.is_grad_enabled():
            results = differentiable(results, ctx.backend, ctx.circuit, d_outputs, *tensors)
        return None, None, None, *results


def differentiable(
    gradients: list[Tensor | None], backend: Backend | None, circuit: object, *causes: Tensor
) -> list[Tensor | None]:
    """Tie the gradients of the patches and weights to their `causes`: the cotangent, patches and weights."""

    def tied(gradient: Tensor, vector: str) -> Tensor:
        takes_jobs = backend and (vector == "w" or backend.options.job_gradients(("inputs",)))
        return Gradient.apply(
            gradient, partial(_run, backend if takes_jobs else None), circuit, vector, *causes
        )

    return [one if one is None else tied(one, "w" if at else "x") for at, one in enumerate(gradients)]


def _run(backend: Backend | None, circuit: CustomSpec, patches: Tensor, weights: Tensor) -> Tensor:
    return _Job.apply(backend or _noiseless(), circuit.with_weights, ("weights",), patches, weights)


def _gradients(ctx: Any, patches: Array, cotangent: Array, inputs: bool, weights: bool) -> dict[str, Array]:
    def job(backend: Backend, targets: tuple[str, ...]) -> dict[str, Array]:
        fields = {"gradients": targets, "cotangent": cotangent, "expectations": False}
        return backend.run(ctx.circuit, patches, stream=ctx.stream, **fields).gradients

    gradients: dict[str, Array] = {}
    if weights and ctx.moments is not None:
        gradients |= filters.weight_gradients(Quanv1dSpec.parse(ctx.circuit), ctx.moments, cotangent)
    wanted = ("weights",) * (weights and ctx.moments is None) + ("inputs",) * inputs
    targets = ctx.backend.options.job_gradients(wanted)
    if inputs and "inputs" not in targets:
        gradients |= job(_noiseless(), ("inputs",))
    if targets:
        gradients |= job(ctx.backend, targets)
    return gradients
