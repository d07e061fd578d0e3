"""The simulator's CPU kernels as functions of tensors. No other module of the client imports a simulator."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias

import torch
from torch import Tensor

from quanvo.nn import torch_internals
from quanvo.nn.windows import Windows
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.simulators.fast.closed_forms.grid import Axis, Grid
from quanvo_circuits.simulators.fast.simd import threads

if TYPE_CHECKING:
    from quanvo_circuits.simulators.fast.direct import DirectCircuit

threads.follow(torch.get_num_threads, torch_internals.OPENMP_LIBRARY)

Inputs: TypeAlias = Sequence[Tensor | None]

_simulator_module = cache(lambda name: import_module(f"quanvo_circuits.simulators.fast.{name}"))


class NotFinite(Exception):
    """A kernel met a value that is not finite."""


def grid_of(windows: Windows, size: Sequence[int], samples: int, channels: int, groups: int = 1) -> Grid:
    """Lay `windows` over series or images of this `size`. `channels` are those of one group."""
    axes = [
        Axis(size[at], count, windows.kernel_size[at], windows.stride[at], windows.dilation[at], before)
        for at, (count, before, _) in enumerate(windows.fit(size))
    ]
    return Grid(samples, channels, axes[0] if len(axes) == 2 else Axis(), axes[-1], groups)


def _on_tensors(module: str, name: str) -> Callable[..., None]:
    """Turn a closed form's kernel on flat arrays into `kernel(grid, inputs, outputs, *numbers)`.

    It fills `outputs` or raises `NotFinite`. numba is imported at the first call, to keep start-up fast.
    """
    path = f"closed_forms.{module}"

    def run(grid: Grid, inputs: Inputs, outputs: Sequence[Tensor], numbers: Sequence[float]) -> bool | None:
        filled = [tensor.numpy().ravel() for tensor in outputs]
        given = [filled[0][:0] if tensor is None else tensor.numpy(force=True).ravel() for tensor in inputs]
        return getattr(_simulator_module(path), name)(grid, *given, *filled, *numbers)

    # torch.compile records this as one node. An operator takes no named tuple, and is slow outside a graph.
    @torch.library.custom_op(f"quanvo::{module}_{name}", mutates_args=["outputs"])
    def operator(
        samples: int,
        channels: int,
        rows: list[int],
        columns: list[int],
        groups: int,
        inputs: list[Tensor | None],
        outputs: list[Tensor],
        numbers: list[float],
    ) -> None:
        run(Grid(samples, channels, Axis(*rows), Axis(*columns), groups), inputs, outputs, numbers)

    def kernel(grid: Grid, inputs: Inputs, outputs: Sequence[Tensor], *numbers: float) -> None:
        if torch.compiler.is_compiling():
            axes = list(grid.rows), list(grid.columns)
            operator(grid.samples, grid.channels, *axes, grid.groups, inputs, outputs, list(numbers))
        elif run(grid, inputs, outputs, numbers) is False:
            raise NotFinite

    return kernel


def direct_circuit(circuit: CustomSpec, inputs: int) -> "DirectCircuit | None":
    """Get a user's circuit as the state vector's kernels run it. None if a job would do better."""
    return _simulator_module("direct").direct_circuit(circuit, inputs)


quanv_forward = _on_tensors("quanv_layer", "forward")
quanv_backward = _on_tensors("quanv_layer", "backward")
narrow_forward = _on_tensors("narrow", "forward")
narrow_backward = _on_tensors("narrow", "backward")
hqd_forward = _on_tensors("hqd", "forward")
hqd_backward = _on_tensors("hqd", "backward")
