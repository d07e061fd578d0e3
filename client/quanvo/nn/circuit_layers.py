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
    """Runs a Qiskit circuit of your own as a layer: (…, inputs) → (…, observables).

    Only the order of your lists counts, never the parameters' names. The `state_dict` holds `weight` alone,
    so build the layer from the same circuit before you load one.

    | in the circuit | what happens |
    | --- | --- |
    | standard gates, shared parameters, expressions | They are run and differentiated. |
    | composite gates, unitaries, Cliffords, `for` loops, boxes | They are expanded by their definitions. |
    | `PauliEvolutionGate` | It is exact, or its own `synthesis`. Terms that do not commute fit 6 qubits. |
    | `initialize` or `reset` before a qubit's first gate | It prepares the state. |
    | `raw_feature_vector` at the start | It acts as `encoding="state"` on its qubits and inputs. |
    | barriers, delays, global phases, final measurements | They are ignored. |
    | a layout from `transpile` | Outputs follow it; an observable as wide as the circuit is physical. |
    | mid-circuit measurement or reset, `if`, `while`, `switch` | They are refused by name. |
    | a parameter in neither `inputs` nor `weights` | It is refused by name. |

    Args:
        circuit: A `QuantumCircuit` or OpenQASM 3 text. The layer keeps a copy.
        inputs: Parameters, or their names, in the order of the input's last axis.
        weights: Parameters, or their names, in the order of `weight`.
        observables: One for each output: a `SparsePauliOp`, `SparseObservable`, `Pauli`, label, or dict of
            labels and coefficients. Qubit 0 is the rightmost letter. The default is Z on each qubit.
        probabilities: A list of qubits. The outputs are then the chances of their outcomes in place of
            observables, as in `Statevector.probabilities`: the first qubit is the lowest bit.
        encoding: With "angle", the input only sets parameters. With "state", the circuit starts from the
            amplitudes x / ‖x‖, signs included, and a row of zeros is refused. With "amplitude", it starts
            from sqrt(softmax(x / temperature)). Amplitudes are numbered as in a `Statevector`, and zeros
            fill the rest. Any `inputs` get the same values as angles.
        temperature: Of the softmax in `encoding="amplitude"`.
        device: Where torch keeps the weights.
        dtype: Their type.

    Attributes:
        weight: Shape (weights,). It starts uniform in ±1.

    Examples:
        >>> import quanvo, torch
        >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
        >>> features, ansatz = zz_feature_map(3), real_amplitudes(3)
        >>> layer = quanvo.nn.CircuitLayer(features.compose(ansatz), features.parameters, ansatz.parameters)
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
        """Draw the weights anew, from `generator`."""
        nn.init.uniform_(self.weight, -1, 1, generator=self.generator)

    def circuit(self) -> "QuantumCircuit":
        """Copy the circuit that was given, without any amplitude encoding."""
        return self._source.copy()

    def forward(self, x: Tensor, noise_of: QuantumLayer | None = None) -> Tensor:
        """Run the circuit on each row of `x`. The `training_shots` of an outer layer `noise_of` apply."""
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
    """Slides a circuit of your own along series: (batch, channels, length) → (batch, observables, windows).

    It takes `circuit, kernel_size, stride=1, padding=0, dilation=1`, as `torch.nn.Conv1d` means them, and
    then `CircuitLayer`'s arguments as keywords. Input `channel * kernel_size + tap` is that value of the
    window, so the circuit has channels × kernel_size inputs. Padding is 0.

    Examples:
        >>> import quanvo, torch
        >>> from qiskit.circuit.library import zz_feature_map
        >>> circuit = zz_feature_map(3)
        >>> quanvo.nn.CircuitConv1d(circuit, 3, inputs=circuit.parameters)(torch.rand(2, 1, 10)).shape
        torch.Size([2, 3, 8])
    """

    _axes = 1


class CircuitConv2d(_SlidingCircuit):
    """Slides a circuit of your own over images: (batch, channels, h, w) → (batch, observables, h', w').

    The arguments are those of `CircuitConv1d`. A patch is ordered by channel, then row, then column.

    Examples:
        >>> import quanvo, torch
        >>> from qiskit.circuit.library import zz_feature_map
        >>> circuit = zz_feature_map(4)
        >>> layer = quanvo.nn.CircuitConv2d(circuit, 2, stride=2, inputs=circuit.parameters)
        >>> layer(torch.rand(2, 1, 6, 6)).shape
        torch.Size([2, 4, 3, 3])
    """

    _axes = 2
