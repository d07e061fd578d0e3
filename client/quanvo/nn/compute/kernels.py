"""The simulator's CPU kernels as functions of tensors. No other module of the client imports a simulator."""

from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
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
# Takes a grid, flat inputs, flat outputs and numbers. False means that a value is not finite.
ArrayKernel: TypeAlias = Callable[..., bool | None]


class NotFinite(Exception):
    """A kernel met a value that is not finite."""


def grid_of(windows: Windows, size: Sequence[int], samples: int, channels: int, groups: int = 1) -> Grid:
    """Lay `windows` over series or images of this `size`. `channels` are those of one group."""
    axes = [
        Axis(size[at], count, windows.kernel_size[at], windows.stride[at], windows.dilation[at], before)
        for at, (count, before, _) in enumerate(windows.fit(size))
    ]
    return Grid(samples, channels, axes[0] if len(axes) == 2 else Axis(), axes[-1], groups)


def _on_tensors(name: str, load: Callable[[], ArrayKernel]) -> Callable[..., None]:
    """Turn the kernel that `load` imports into `kernel(grid, inputs, outputs, *numbers)`.

    It fills `outputs` or raises `NotFinite`. numba is imported at the first call, to keep start-up fast.
    """
    load = cache(load)

    def run(grid: Grid, inputs: Inputs, outputs: Sequence[Tensor], numbers: Sequence[float]) -> bool | None:
        filled = [tensor.numpy().ravel() for tensor in outputs]
        given = [filled[0][:0] if tensor is None else tensor.numpy(force=True).ravel() for tensor in inputs]
        return load()(grid, *given, *filled, *numbers)

    # torch.compile records this as one node. An operator takes no named tuple, and is slow outside a graph.
    @torch.library.custom_op(f"quanvo::{name}", mutates_args=["outputs"])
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
    return _direct().direct_circuit(circuit, inputs)


@cache
def _direct() -> ModuleType:
    from quanvo_circuits.simulators.fast import direct

    return direct


def _quanv() -> ModuleType:
    from quanvo_circuits.simulators.fast.closed_forms import quanv_layer

    return quanv_layer


def _narrow() -> ModuleType:
    from quanvo_circuits.simulators.fast.closed_forms import narrow

    return narrow


def _hqd() -> ModuleType:
    from quanvo_circuits.simulators.fast.closed_forms import hqd

    return hqd


quanv_forward = _on_tensors("quanv_forward", lambda: _quanv().forward)
quanv_backward = _on_tensors("quanv_backward", lambda: _quanv().backward)
narrow_forward = _on_tensors("narrow_forward", lambda: _narrow().forward)
narrow_backward = _on_tensors("narrow_backward", lambda: _narrow().backward)
hqd_forward = _on_tensors("hqd_forward", lambda: _hqd().forward)
hqd_backward = _on_tensors("hqd_backward", lambda: _hqd().backward)
