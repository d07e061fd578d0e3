"""Hybrid quantum downsampling (HQD)."""

import math
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn
from torch.utils.module_tracker import ModuleTracker

from quanvo.nn.base import QuantumLayer
from quanvo.nn.circuit_layers import CircuitLayer
from quanvo.nn.compute import fused, tensor_forms
from quanvo.nn.compute.jobs import Describe, count_as_jobs, run_circuit, uncompiled
from quanvo.nn.torch_internals import outside_function_transforms
from quanvo.nn.windows import Size, WindowArgument, Windows, whole_number
from quanvo_circuits.contract.specs import MAX_WINDOW_PIXELS
from quanvo_circuits.gates.readout import PERFECT

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_describe: Describe = partial(dict, kind="hqd")
_CALLS_BEFORE_A_BACKWARD_PASS = 4096


def _by_window(windows: Windows, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    pixels = windows.view(x)
    return function(pixels.reshape(-1, windows.taps)).reshape(pixels.shape[:4])


def _tensor_form(windows: Windows, x: Tensor, theta: Tensor) -> Tensor:
    return _by_window(windows, partial(tensor_forms.hqd, theta=theta), x)


class QuantumPool2d(QuantumLayer):
    """Pools images as `torch.nn.MaxPool2d` does, but sends some windows through a circuit, one pixel a wire.

    It maps (batch, channels, h, w) to (batch, channels, h', w'). The circuit is Quanvo's reading of the HQD
    paper, whose figures are missing:

    1. Pixel j of the window, row by row, goes on wire j: as RX(x) on even wires, and as H and then RZ(x) on
       odd ones. Padding is 0.
    2. Every wire gets RY(theta[j]).
    3. A chain of CX(j, j + 1) follows.
    4. The output is the mean ⟨Z⟩ of all wires.

    Without noise that is the mean of the running products of c[j]·cos(x[j]), where c is cos θ on even wires
    and −sin θ on odd ones. So the layer ignores a pixel's sign, and θ only attenuates.

    Args:
        kernel_size: The window: any rectangle of up to 1,024 pixels that the backend can hold.
        stride: The pixels from one window to the next; by default `kernel_size`.
        padding: The pixels added at each edge, or "valid" or "same".
        ceil_mode: As in `torch.nn.MaxPool2d`.
        every: One in this many windows or steps is quantum. All other windows are max-pooled.
        unit: With "window", windows `every`, 2·`every`, … of each sample are quantum, counted from 1 over
            channel, row and column. With "step", calls `every`, 2·`every`, … of training are wholly quantum,
            and evaluation is quantum only if `every` is 1. Under activation checkpointing, "step" needs
            `preserve_rng_state` left on.
        circuit: A layer such as `CircuitLayer` that takes the place of this circuit and of `theta`. It maps
            (windows, pixels) to (windows, outputs), and its outputs are averaged.
        device: Where torch keeps the parameters.
        dtype: Their type.

    Attributes:
        theta: Shape (pixels,). It starts 0.05 to 0.2 above 0 on even wires and above −π/2 on odd ones. Far
            from there the products vanish, and exactly there the gradient does, so spare it weight decay.
        training_calls: The buffer that counts calls for `unit="step"`, unless `every` is 1.

    Examples:
        >>> import quanvo, torch
        >>> quanvo.nn.QuantumPool2d(2, every=4)(torch.randn(2, 3, 8, 8)).shape
        torch.Size([2, 3, 4, 4])
    """

    kernel_size, stride, padding, ceil_mode = (WindowArgument() for _ in range(4))
    training_calls: Tensor

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size | str = 0,
        ceil_mode: bool = False,
        every: int = 1,
        unit: Literal["window", "step"] = "window",
        *,
        circuit: QuantumLayer | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        stride = kernel_size if stride is None else stride
        self.windows = Windows.of(2, kernel_size, stride, padding, ceil_mode=ceil_mode)
        self.every, self.unit, pixels = whole_number("every", every), unit, self.windows.taps
        if unit not in ("window", "step"):
            raise ValueError(f"unit: expected 'window' or 'step', got {unit!r}")
        if pixels > MAX_WINDOW_PIXELS:
            raise ValueError(f"kernel_size: expected at most {MAX_WINDOW_PIXELS} pixels, got {pixels}")
        if not isinstance(self.padding, str) and any(
            2 * width > size for width, size in zip(self.padding, self.kernel_size, strict=True)
        ):
            raise ValueError(f"padding: expected at most half of kernel_size {kernel_size}, got {padding}")
        if not isinstance(circuit, nn.Module | None):
            raise TypeError(f"circuit: expected a quanvo.nn.CircuitLayer, got {type(circuit).__name__}")

        self.window_circuit = circuit
        if circuit is None:
            self.theta = nn.Parameter(torch.empty(pixels, device=device, dtype=dtype))
        if unit == "step":
            self.register_buffer("training_calls", torch.tensor(0, device=device))
            self._recent_calls: deque[tuple[int, int]] = deque(maxlen=_CALLS_BEFORE_A_BACKWARD_PASS)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the weights anew, from `generator`."""
        if self.window_circuit is None:
            # Each wire's factor is largest at 0 or −π/2, where its gradient vanishes, so start beside that.
            self.theta.uniform_(0.05, 0.2, generator=self.generator)
            self.theta[1::2] -= math.pi / 2
        if self.unit == "step":
            self.training_calls.zero_()

    def circuit(self) -> "QuantumCircuit":
        from quanvo_circuits.drawing import hqd_circuit

        return (
            hqd_circuit(self.windows.taps) if self.window_circuit is None else self.window_circuit.circuit()
        )

    def forward(self, x: Tensor) -> Tensor:
        batch = self.windows.batched(x)
        if self.unit == "step":
            outputs = self._step(batch)
        else:
            outputs = self._quantum(self.windows, batch) if self.every == 1 else self._some_quantum(batch)
        return outputs if x.ndim == 4 else outputs[0]

    def _step(self, x: Tensor) -> Tensor:
        if self.every == 1 or (self.training and uncompiled(self._call_number)() % self.every == 0):
            return self._quantum(self.windows, x)
        if self.training and torch.distributed.is_available() and torch.distributed.is_initialized():
            # DistributedDataParallel waits for a gradient of every parameter.
            return self.windows.max_pooled(x) + 0 * sum(weights.sum() for weights in self.parameters())
        return self.windows.max_pooled(x)

    def _call_number(self) -> int:
        """Count this training call, or find the number of the one that activation checkpointing repeats.

        Checkpointing restores the random state first, so a draw tells which call it is.
        """
        with outside_function_transforms():  # vmap refuses random draws
            draw = int(torch.randint(2**62, (), device="cpu"))
        if not ModuleTracker().is_bw:  # not in a backward pass
            self.training_calls += 1
            self._recent_calls.append((draw, int(self.training_calls)))
        for earlier, number in reversed(self._recent_calls):
            if earlier == draw:
                return number
        raise RuntimeError(f"{self.label} can be checkpointed only with preserve_rng_state=True, the default")

    def _some_quantum(self, x: Tensor) -> Tensor:
        pooled = self.windows.max_pooled(x)
        count = math.prod(pooled.shape[1:])
        if count < self.every:
            problem = f"every={self.every} leaves {self.label} no quantum window: a sample has {count}"
            warnings.warn(f"{problem}. Use every <= {count}.", stacklevel=2)
            return pooled
        chosen = torch.arange(self.every - 1, count, self.every, device=x.device)
        # The windows of a channel whose pixels are numbered from 1 say where to read, and where padding is.
        # Indexing the windows of `x` itself would give every window a gradient.
        area, taps = math.prod(x.shape[2:]), self.windows.taps
        numbers = torch.arange(1, area + 1, device=x.device).view(1, 1, *x.shape[2:])
        numbers = self.windows.view(numbers).reshape(-1, taps)
        channel, numbers = chosen[:, None] // len(numbers), numbers[chosen % len(numbers)]
        places = (channel * area + numbers - 1).clamp(min=0).flatten()
        pixels = x.flatten(1).index_select(1, places).where(numbers.flatten() > 0, 0)
        values = self._quantum(Windows.of(2, (1, taps), (1, taps)), pixels[:, None, None])
        return pooled.flatten(1).index_copy(1, chosen, values.flatten(1)).view(pooled.shape)

    def _quantum(self, windows: Windows, x: Tensor) -> Tensor:
        """Send each of these windows of `x` through the circuit."""
        circuit = self.window_circuit
        if isinstance(circuit, CircuitLayer):  # the batch keeps its axis, since samples may differ in shots
            owner = self if self.training_shots is not None else circuit
            return circuit(windows.view(x).flatten(-2), noise_of=owner).mean(-1)
        if circuit is not None:
            return _by_window(windows, lambda pixels: circuit(pixels).mean(1), x)
        y = self._hqd(windows, x)
        if not self._imitates_shots:
            return y
        deviation = partial(tensor_forms.hqd_deviation, theta=self.theta.detach())
        return self._with_shot_noise(y, _by_window(windows, deviation, x.detach()))

    def _hqd(self, windows: Windows, x: Tensor) -> Tensor:
        theta, backend = self.theta, self.backend
        readout = PERFECT if backend is None else backend.direct_readout
        y = None if readout is None else fused.hqd(partial(_tensor_form, windows), windows, x, theta)
        if readout is not None and y is not None:
            count_as_jobs(
                backend, y, y.numel(), len(theta) * x.requires_grad, len(theta) * theta.requires_grad
            )
            return y if readout == PERFECT else readout.scale * y + readout.offset
        return _by_window(windows, lambda pixels: run_circuit(self, _describe, pixels, 1, theta=theta), x)

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "ceil_mode", "every", "unit"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
