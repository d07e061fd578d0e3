"""Quanvolution over series and images."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from quanvo.nn.base import MomentLayer
from quanvo.nn.compute import fused, tensor_forms
from quanvo.nn.compute.jobs import Describe, count_as_jobs, measure_moments, run_circuit
from quanvo.nn.windows import Size, WindowArgument, Windows, whole_number
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.specs import MAX_ENCODED_WIRES, wires_for
from quanvo_circuits.gates.readout import PERFECT, Readout

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def _as_read(y: Tensor, bias: Tensor | None, readout: Readout) -> Tensor:
    """Apply noise at the end to the circuit's part of `y`, and leave the bias alone."""
    restored = 0 if bias is None else (1 - readout.scale) * bias.view(-1, *(1,) * (y.ndim - 2))
    return (readout.scale * y + (readout.offset + restored)).to(y.dtype)


class _Quanv(MomentLayer):
    kernel_size, stride, padding, dilation = (WindowArgument() for _ in range(4))
    phi: Tensor
    bias: Tensor | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        windows: Windows,
        groups: int,
        bias: bool,
        padding_mode: str,
        temperature: float,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.in_channels = whole_number("in_channels", in_channels)
        self.out_channels = whole_number("out_channels", out_channels)
        self.groups = whole_number("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups: {groups} does not divide {in_channels} and {out_channels} channels")
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode: expected one of {_PADDING_MODES}, got {padding_mode!r}")
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature: expected a positive number, got {temperature!r}")
        self.windows, self.padding_mode, self.temperature = windows, padding_mode, float(temperature)
        self.patch_length = self.in_channels // self.groups * windows.taps
        self.wires = wires_for(self.patch_length)
        if self.wires > MAX_ENCODED_WIRES:
            problem = f"a patch of {self.patch_length} values takes more than {MAX_ENCODED_WIRES} qubits"
            raise InvalidRequest("kernel_size", problem, "Use fewer channels or a shorter kernel.")

        shape = self.groups * math.ceil(out_channels // groups / self.wires), windows.taps, self.wires
        empty = partial(torch.empty, device=device, dtype=dtype)
        self.theta, self.lam = nn.Parameter(empty(shape)), nn.Parameter(empty(shape))
        self.register_buffer("phi", empty(shape))
        self.register_parameter("bias", nn.Parameter(empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = math.sqrt(3 / (self.windows.taps * self.wires))
        uniform = partial(nn.init.uniform_, generator=self.generator)
        uniform(self.theta, -bound, bound)
        uniform(self.lam, -bound, bound)
        uniform(self.phi)
        if self.bias is not None:
            uniform(self.bias, -(self.patch_length**-0.5), self.patch_length**-0.5)

    def circuit(self) -> "QuantumCircuit":
        """Build the Qiskit circuit of the encoding and one filter."""
        from quanvo_circuits.drawing import quanv1d_circuit

        return quanv1d_circuit(self.wires, self.windows.taps)

    def forward(self, x: Tensor) -> Tensor:
        batch, windows = self._padded(x)
        tensors = self.theta, self.phi, self.lam, self.bias, self._draws(windows, batch)
        outputs = self._fused(windows, batch, tensors)
        if outputs is None:
            outputs = self._by_patch(windows, True, batch, *tensors)
        return outputs if batch.ndim == x.ndim else outputs[0]

    def moments(self, x: Tensor) -> Tensor:
        """Measure every patch's ⟨X⟩ and ⟨Z⟩, with shape (batch, groups, 2, wires, *windows)."""
        batch, windows = self._padded(x)
        moments = windows.slide(batch, lambda patches: self._measured_moments(patches).flatten(1))
        return moments.unflatten(1, (self.groups, 2, self.wires)).to(x.dtype)

    def filter(self, moments: Tensor) -> Tensor:
        """Turn `moments` into the layer's outputs, without running a circuit."""
        by_patch = moments.movedim((1, 2, 3), (-3, -2, -1))
        weights = self.theta, self.phi, self.lam
        y = tensor_forms.filter_outputs(by_patch.flatten(0, -4), *weights, self.out_channels) + self._offset
        return (y if self.bias is None else y + self.bias).unflatten(0, by_patch.shape[:-3]).movedim(-1, 1)

    def _padded(self, x: Tensor) -> tuple[Tensor, Windows]:
        """Give `x` as a batch, and windows that only have zeros left to pad it with."""
        batch, windows = self.windows.batched(x, self.in_channels), self.windows
        if self.padding_mode == "zeros":
            return batch, windows
        return windows.padded(batch, self.padding_mode), windows._replace(padding=(0,) * len(windows.stride))

    def _draws(self, windows: Windows, x: Tensor) -> Tensor | None:
        """Draw the imitated shot noise of the moments, with shape (groups, 2, wires, patches)."""
        if not self._imitates_shots:
            return None
        places = math.prod(count for count, _, _ in windows.fit(x.shape[2:]))
        return self._shot_draws(x, self.groups, 2, self.wires, len(x), places).flatten(3)

    def _fused(self, windows: Windows, x: Tensor, tensors: tuple[Any, ...]) -> Tensor | None:
        """The outputs straight from a kernel. None if it takes a job."""
        readout = PERFECT if self.backend is None else self.backend.direct_readout
        *_, bias, draws = tensors
        if readout is None or (readout != PERFECT and draws is not None):
            return None
        tensor_form, groups = partial(self._by_patch, windows, False), self.groups
        y = fused.quanv(tensor_form, windows, groups, self.out_channels, self.temperature, x, *tensors)
        if y is None:
            return None
        circuits = 2 * groups * y.numel() // self.out_channels  # all-X and all-Z, for each patch
        count_as_jobs(self.backend, y, circuits, (2**self.wires - 1) * x.requires_grad)
        return y if readout == PERFECT else _as_read(y, bias, readout)

    def _by_patch(
        self,
        windows: Windows,
        as_job: bool,
        x: Tensor,
        theta: Tensor,
        phi: Tensor,
        lam: Tensor,
        bias: Tensor | None,
        draws: Tensor | None,
    ) -> Tensor:
        def filtered(moments: Tensor) -> Tensor:
            return tensor_forms.filter_outputs(moments, theta, phi, lam, self.out_channels)

        def outputs_of(patches: Tensor) -> Tensor:
            patches = patches.unflatten(1, (self.groups, -1))
            if not as_job:
                values = filtered(tensor_forms.moments(patches, self.wires, self.temperature))
            elif self.groups > 1 and self.backend and self.backend.options.plan == "shared":
                values = filtered(self._measured_moments(patches)) + self._offset
            else:
                each = zip(patches.unbind(1), *(w.chunk(self.groups) for w in (theta, phi, lam)), strict=True)
                values = torch.cat([self._job(self.out_channels // self.groups, *one) for one in each], 1)
            if draws is not None:
                moments = tensor_forms.moments(patches.detach(), self.wires, self.temperature)
                values = values + filtered((1 - moments**2).clamp(min=0).sqrt() * draws.movedim(3, 0))
            return (values if bias is None else values + bias).to(x.dtype)

        return windows.slide(x, outputs_of)

    def _job(self, outputs: int, patches: Tensor, theta: Tensor, phi: Tensor, lam: Tensor) -> Tensor:
        describe: Describe = partial(dict, kind="quanv1d", out_channels=outputs, temperature=self.temperature)
        return run_circuit(self, describe, patches, outputs, theta=theta, phi=phi, lam=lam)

    def _measured_moments(self, patches: Tensor) -> Tensor:
        """Measure all groups in one job, as (patches, groups, 2, wires)."""
        moments = measure_moments(self, patches.reshape(-1, self.patch_length), self.wires, self.temperature)
        return moments.view(len(patches), self.groups, 2, self.wires) - self._offset

    def extra_repr(self) -> str:
        ones, zeros = (1,) * len(self.stride), (0,) * len(self.stride)
        usual = {"padding": zeros, "dilation": ones, "groups": 1, "padding_mode": "zeros", "temperature": 1}
        names = ["kernel_size", "stride", *(name for name in usual if getattr(self, name) != usual[name])]
        shown = [f"{name}={getattr(self, name)!r}" for name in names] + ["bias=False"] * (self.bias is None)
        return ", ".join([str(self.in_channels), str(self.out_channels), *shown])


class Quanv1d(_Quanv):
    """Convolves series with quantum filters: (batch, in_channels, length) → (batch, out_channels, windows).

    With k = `kernel_size`, the layer is defined by these steps:

    1. A patch holds the k taps of every input channel, at index `channel * k + tap`, padding included.
    2. It is encoded on n = max(1, ⌈log₂(in_channels·k)⌉) wires, 16 at most, as the amplitudes
       sqrt(softmax(patch / temperature)) and then zeros. Wire 0 is an index's most significant bit. Adding
       a constant to a patch changes nothing.
    3. Each of ⌈out_channels / n⌉ filters applies k layers of U(π·theta, phi, lam) to every wire. The layer
       with the highest index acts first.
    4. Output channel `filter * n + wire` is that wire's ⟨Z⟩ plus a bias. Extra wires are dropped.

    Args:
        in_channels: The channels of the input.
        out_channels: The channels of the output.
        kernel_size: The taps of a window.
        stride: The steps from one window to the next.
        padding: The steps added at both ends, "valid" for none, or "same" for ⌈length / stride⌉ windows.
        dilation: The steps from one tap to the next.
        bias: Whether to add a learned number to each output channel.
        temperature: Of the softmax. A lower one makes the encoding more sensitive.
        groups: Splits the channels as in `torch.nn.Conv1d`. Each group has its own patches and filters. All
            share one job, except under `plan="literal"`.
        padding_mode: As in `torch.nn.Conv1d`.
        device: Where torch keeps the parameters.
        dtype: Their type.

    Attributes:
        theta: Shape (filters, k, n). It starts uniform in ±sqrt(3 / (k·n)).
        lam: The same shape and start as `theta`.
        phi: A buffer of that shape, uniform in [0, 1). It is saved, and never trained.
        bias: Shape (out_channels,). It starts as in `Conv1d`.

    Examples:
        >>> import quanvo, torch
        >>> quanvo.nn.Quanv1d(3, 8, kernel_size=5)(torch.randn(2, 3, 20)).shape
        torch.Size([2, 8, 16])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        bias: bool = True,
        temperature: float = 1.0,
        *,
        groups: int = 1,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        windows = Windows.of(1, kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, windows, groups, bias, padding_mode, temperature, device, dtype
        )


class Quanv2d(_Quanv):
    """Convolves images with `Quanv1d`'s circuit: (batch, in_channels, h, w) → (batch, out_channels, h', w').

    The arguments are those of `torch.nn.Conv2d`, and `Quanv1d`'s `temperature`. The k taps of a window are
    its height × width pixels, row by row, and a filter has one layer for each.

    Examples:
        >>> import quanvo, torch
        >>> quanvo.nn.Quanv2d(3, 8, kernel_size=3, padding="same")(torch.randn(2, 3, 6, 6)).shape
        torch.Size([2, 8, 6, 6])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        temperature: float = 1.0,
    ) -> None:
        windows = Windows.of(2, kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, windows, groups, bias, padding_mode, temperature, device, dtype
        )
