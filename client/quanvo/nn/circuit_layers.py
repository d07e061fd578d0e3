"""A user's own Qiskit circuit as a layer."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from quanvo.nn.base import QuantumLayer
from quanvo.nn.compute.direct import run_directly
from quanvo.nn.compute.jobs import run_circuit, shot_deviation, uncompiled
from quanvo.nn.windows import Size, Windows
from quanvo_circuits.contract.custom_spec import InputEncoding

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

    from quanvo.interop.conversion import CircuitLike, Parameters
    from quanvo.interop.observables import ObservableLike


class CircuitLayer(QuantumLayer):
    """Runs `circuit` and gives the expectations of `observables`: (…, inputs) → (…, observables).

    `circuit` is a `QuantumCircuit` or OpenQASM 3 text. `inputs` and `weights` list its parameters, or their
    names, in the order of the input's last axis and of `.weight`. The default observables are Z on each
    qubit. With a list of qubits as `probabilities`, the outputs are the chances of their outcomes instead,
    as in `Statevector.probabilities`. The circuit starts from the amplitudes x / ‖x‖ with `encoding="state"`,
    and from sqrt(softmax(x / temperature)) with `"amplitude"`. Both are numbered as in a `Statevector`.

    >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
    >>> features, ansatz = zz_feature_map(3), real_amplitudes(3)
    >>> layer = CircuitLayer(features.compose(ansatz), inputs=features.parameters, weights=ansatz.parameters)
    >>> layer(torch.rand(5, 3)).shape
    torch.Size([5, 3])
    """

    def __init__(
        self,
        circuit: "CircuitLike",
        inputs: "Parameters" = (),
        weights: "Parameters" = (),
        observables: "ObservableLike | Iterable[ObservableLike] | None" = None,
        *,
        probabilities: Iterable[int] | None = None,
        encoding: InputEncoding = "angle",
        temperature: float = 1.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        from quanvo.interop.conversion import as_circuit, custom_circuit

        super().__init__()
        self._source = as_circuit(circuit).copy()
        self._spec = custom_circuit(
            self._source,
            inputs,
            weights,
            observables,
            probabilities=probabilities,
            encoding=encoding,
            temperature=temperature,
        )
        self.in_features, self.out_features = self._spec.inputs, self._spec.outputs
        count = len(self._spec.weights)
        self.weight = nn.Parameter(torch.empty(count, device=device, dtype=dtype), requires_grad=count > 0)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, -1, 1, generator=self.generator)

    def circuit(self) -> "QuantumCircuit":
        """Copy the circuit that was given, without any amplitude encoding."""
        return self._source.copy()

    def forward(self, x: Tensor, noise_of: QuantumLayer | None = None) -> Tensor:
        """`noise_of` is an outer layer whose `training_shots` apply in place of this one's."""
        if not x.ndim or self.in_features not in (None, x.shape[-1]):
            raise ValueError(
                f"input: expected shape (…, {self.in_features or 'inputs'}), got {tuple(x.shape)}"
            )
        if not x.is_floating_point():
            raise TypeError(f"input: expected floating-point numbers, got {x.dtype}. Call .float() on it.")
        patches = x if x.ndim == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])
        y = self._outputs(patches, len(x) if x.ndim > 1 else 1, noise_of or self)
        return y if x.ndim == 2 else y.view(*x.shape[:-1], self.out_features)

    def _outputs(self, patches: Tensor, samples: int, noise_of: QuantumLayer) -> Tensor:
        y = uncompiled(run_directly)(self.backend, self._spec, patches, self.weight)
        if y is None:
            y = run_circuit(self, self._spec.with_weights, patches, self.out_features, weights=self.weight)
        if not noise_of._imitates_shots or not len(y):
            return y
        deviation = uncompiled(shot_deviation)(self._spec.with_weights, patches, self.weight)
        return noise_of._with_shot_noise(y.view(samples, -1), deviation.view(samples, -1)).view(y.shape)

    def extra_repr(self) -> str:
        sizes = f"qubits={self._spec.qubits}, weights={len(self.weight)}, out_features={self.out_features}"
        return f"{sizes}, encoding={self._spec.encoding!r}"


class _SlidingCircuit(CircuitLayer):
    _axes: ClassVar[int]

    def __init__(
        self,
        circuit: "CircuitLike",
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        **options: Any,
    ) -> None:
        super().__init__(circuit, **options)
        self.windows = Windows.of(self._axes, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride, self.padding, self.dilation, _ = self.windows
        self.in_channels, self.out_channels = None, self.out_features
        if self.in_features is not None:
            self.in_channels, rest = divmod(self.in_features, self.windows.taps)
            if rest:
                problem = f"a window has {self.windows.taps} values in each channel"
                raise ValueError(f"inputs: {problem}, so expected a multiple of that, got {self.in_features}")

    def forward(self, x: Tensor, noise_of: QuantumLayer | None = None) -> Tensor:
        samples = len(x) if x.ndim == self._axes + 2 else 1
        outputs = partial(self._outputs, samples=samples, noise_of=noise_of or self)
        return self.windows.slide(x, outputs, self.in_channels)

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation"
        return ", ".join([super().extra_repr(), *(f"{name}={getattr(self, name)!r}" for name in names)])


class CircuitConv1d(_SlidingCircuit):
    """Slides a `CircuitLayer` along series: (batch, channels, length) → (batch, observables, windows).

    A patch is channel-major, so input `channel * kernel_size + tap` is that value of the window. The
    keyword arguments are `CircuitLayer`'s.
    """

    _axes = 1


class CircuitConv2d(_SlidingCircuit):
    """Slides a `CircuitLayer` over images. A patch is ordered by channel, then row, then column."""

    _axes = 2
