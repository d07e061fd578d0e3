"""A user's circuit on exact `fast` in this process: one kernel forward and one backward, and no job."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from quanvo._backend import Backend
from quanvo.nn.compute import jobs, kernels
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.gates.readout import PERFECT


def run_directly(
    backend: Backend | None, circuit: CustomSpec, patches: Tensor, weights: Tensor
) -> Tensor | None:
    """Give the outputs that a job would. None if it takes one, which also explains whatever is wrong."""
    count, length = patches.shape
    suits = (
        count
        and weights.shape == circuit.weights.shape
        and (not backend or backend.direct_readout == PERFECT)
    )
    if not suits or (direct := kernels.direct_circuit(circuit, length)) is None:
        return None
    try:
        return _Direct.apply(direct, backend, circuit, patches, weights)
    except kernels.NotFinite:
        return None


def _doubles(tensor: Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:  # NumPy has none
        tensor = tensor.float()
    return np.array(tensor.numpy(force=True), np.float64, order="C")


def _like(array: Array, tensor: Tensor) -> Tensor:
    return torch.from_numpy(array).to(tensor)


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        direct: "kernels.DirectCircuit",
        backend: Backend | None,
        circuit: CustomSpec,
        x: Tensor,
        w: Tensor,
    ) -> Tensor:
        if (found := direct.forward(_doubles(x), _doubles(w))) is None:
            raise kernels.NotFinite
        ctx.call = direct, backend, circuit, found[1:]
        ctx.save_for_backward(x, w)
        if backend:
            backend.usage.add_job(len(x) * direct.circuits)
        return _like(found[0], x)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        direct, backend, circuit, kept = ctx.call
        x, w = ctx.saved_tensors
        *_, inputs, weights = ctx.needs_input_grad
        d_x, d_w = direct.backward(*kept, _doubles(d_y), "x" * inputs + "w" * weights)
        wanted = ("weights",) * weights + ("inputs",) * inputs
        if backend and (targets := backend.options.job_gradients(wanted)):
            backend.usage.add_job(len(x) * direct.shifted_circuits[targets])
        gradients = [_like(d_x, x) if inputs else None, _like(d_w, w) if weights else None]
        if torch.is_grad_enabled():
            gradients = jobs.differentiable(gradients, backend, circuit, d_y, x, w)
        return None, None, None, *gradients
