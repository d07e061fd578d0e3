"""The built-in circuits as networks of qiskit-machine-learning."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit_machine_learning.neural_networks import NeuralNetwork

from quanvo._backend import Backend, as_backend
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.specs import HqdSpec, Quanv1dSpec, wires_for
from quanvo_circuits.gates.seeds import uniform_rows


class _CircuitNetwork(NeuralNetwork):
    """The flat weights are the spec's trainable arrays, one after another."""

    def __init__(
        self, spec: Quanv1dSpec | HqdSpec, inputs: int, backend: Backend | str | None, input_gradients: bool
    ) -> None:
        self._spec, self.backend = spec, as_backend(backend)
        self._sizes = [math.prod(shape) for shape in spec.weight_shapes.values()]
        super().__init__(inputs, sum(self._sizes), False, spec.outputs, input_gradients)

    def _circuit(self, weights: Array | None) -> dict[str, Any]:
        if weights is None:
            raise InvalidRequest(
                "weights", f"expected {self.num_weights} values, got none", "Pass `weights`."
            )
        parts = zip(
            self._spec.weight_shapes.items(), np.split(weights, np.cumsum(self._sizes)[:-1]), strict=True
        )
        return dict(self._spec) | {name: part.reshape(shape) for (name, shape), part in parts}

    def _forward(self, input_data: Any, weights: Array | None) -> Array | None:
        return self.backend.run(self._circuit(weights), input_data).expectations

    def _backward(self, input_data: Any, weights: Array | None) -> tuple[Array | None, Array]:
        targets = ("weights", "inputs") if self.input_gradients else ("weights",)
        found = self.backend.run(self._circuit(weights), input_data, gradients=targets, expectations=False)
        flat = [
            found.gradients[name].reshape(len(input_data), self._spec.outputs, -1)
            for name in self._spec.weight_shapes
        ]
        return found.gradients.get("inputs"), np.concatenate(flat, axis=-1)


class Quanv1dQNN(_CircuitNetwork):
    """`quanvo.nn.Quanv1d`'s filters as a `NeuralNetwork` of qiskit-machine-learning, without a bias.

    It maps patches (batch, in_channels × kernel_size), channel by channel, to (batch, out_channels). The
    weights are `theta` and then `lam`, each of shape (filters, kernel_size, wires) and flattened.

    Args:
        in_channels: The channels of a patch.
        out_channels: The outputs.
        kernel_size: The taps of each channel.
        temperature: Of the encoding's softmax.
        phi: The fixed angles, with `theta`'s shape. The default is the same on every construction, so saved
            weights keep their meaning.
        backend: A `Backend` or its name. The default is exact `fast`.
        input_gradients: Whether `backward` also gives the inputs' gradients.

    Examples:
        >>> import numpy as np, quanvo
        >>> network = quanvo.Quanv1dQNN(in_channels=2, out_channels=3, kernel_size=2)
        >>> network.forward(np.ones((5, 4)), np.zeros(network.num_weights)).shape
        (5, 3)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        temperature: float = 1.0,
        *,
        phi: ArrayLike | None = None,
        backend: Backend | str | None = None,
        input_gradients: bool = False,
    ) -> None:
        wires = wires_for(in_channels * kernel_size)
        shape = math.ceil(out_channels / wires), kernel_size, wires
        spec = {
            "theta": np.zeros(shape),
            "lam": np.zeros(shape),
            "phi": uniform_rows(0, 0, 1, math.prod(shape)).reshape(shape) if phi is None else phi,
            "out_channels": out_channels,
            "temperature": temperature,
        }
        super().__init__(Quanv1dSpec.parse(spec), in_channels * kernel_size, backend, input_gradients)


class HqdQNN(_CircuitNetwork):
    """`quanvo.nn.QuantumPool2d`'s circuit as a `NeuralNetwork` of qiskit-machine-learning.

    It maps windows (batch, pixels), row by row, to (batch, 1). The weights are `theta`, of shape (pixels,).

    Args:
        pixels: The pixels of a window.
        backend: A `Backend` or its name. The default is exact `fast`.
        input_gradients: Whether `backward` also gives the inputs' gradients.

    Examples:
        >>> import numpy as np, quanvo
        >>> quanvo.HqdQNN(pixels=4).forward(np.ones((5, 4)), np.zeros(4)).shape
        (5, 1)
    """

    def __init__(
        self, pixels: int, *, backend: Backend | str | None = None, input_gradients: bool = False
    ) -> None:
        super().__init__(HqdSpec.parse({"theta": np.zeros(pixels)}), pixels, backend, input_gradients)
