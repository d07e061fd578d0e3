"""What all quantum layers share: a backend, kept outside the `state_dict`."""

from typing import TYPE_CHECKING, TypeVar

import torch
from torch import Tensor, nn

from quanvo._backend import Backend, as_backend
from quanvo_circuits.gates.readout import remaining_offset

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

Model = TypeVar("Model", bound=nn.Module)


class QuantumLayer(nn.Module):
    """The base class of all layers that run a circuit.

    Attributes:
        backend: Where the layer runs. While that is None, it runs on `fast`, exactly. See `set_backend`.
        shots: The shots that the layer was trained for, which a backend with `shots="auto"` gives it.
        training_shots: If set, training on a backend without shots adds Gaussian noise with the variance of
            that many shots: to each moment of a convolution, and to each output of other layers. A tensor
            of shape (batch,) gives each sample its own number. This is nearly as fast as the exact layer,
            but ignores correlations between outputs, so report scores only from a backend with shots.
        generator: The source of that noise and of `reset_parameters`. None is torch's global generator.

    Examples:
        >>> import quanvo, torch
        >>> layer, x = quanvo.nn.Quanv1d(1, 2, kernel_size=4), torch.randn(2, 1, 9)
        >>> layer.training_shots = 1000
        >>> torch.equal(layer(x), layer(x)), torch.equal(layer.eval()(x), layer(x))
        (False, True)
    """

    backend: Backend | None = None
    shots: int | None = None
    training_shots: float | Tensor | None = None
    generator: torch.Generator | None = None
    _path = ""

    @property
    def label(self) -> str:
        """The layer's name in messages."""
        described = f"{type(self).__name__}({self.extra_repr()})"
        return f"{described} at {self._path!r}" if self._path else described

    @property
    def patches_per_value(self) -> int:
        """How many patches each measured value is the mean of."""
        return 1

    def circuit(self) -> "QuantumCircuit":
        """Build the layer's parameterised Qiskit circuit."""
        raise NotImplementedError

    @property
    def _imitates_shots(self) -> bool:
        sampled = self.backend and self.backend.options.shots
        return self.training and self.training_shots is not None and not sampled

    def _shot_draws(self, like: Tensor, *shape: int) -> Tensor:
        """Draw normal numbers of variance 1 / training_shots, with a shape (…, samples, values)."""
        shots = torch.as_tensor(
            self.training_shots, dtype=torch.promote_types(like.dtype, torch.float32), device=like.device
        ).view(-1, 1)
        if len(shots) not in (1, shape[-2]):
            raise ValueError(f"training_shots: expected one number or {shape[-2]}, got {len(shots)}")
        draws = shots.new_empty(shape).normal_(generator=self.generator)
        return draws.mul_(shots.rsqrt().nan_to_num(posinf=0))  # 0 shots stand for no noise

    def _with_shot_noise(self, y: Tensor, deviation: Tensor) -> Tensor:
        """Add imitated noise to `y` (samples, …), whose values have this standard `deviation` in one shot."""
        draws = self._shot_draws(y, len(y), y.shape[1:].numel())
        return y + (deviation * draws.view(y.shape)).to(y.dtype)


class MomentLayer(QuantumLayer):
    """A layer whose outputs follow from its patches' moments, which do not depend on its filters."""

    def moments(self, x: Tensor) -> Tensor:
        """Measure what `filter` needs of a batch, in one job. The first axis is the batch."""
        raise NotImplementedError

    def filter(self, moments: Tensor) -> Tensor:
        """Turn `moments` into the layer's outputs, without running a circuit."""
        raise NotImplementedError

    @property
    def _offset(self) -> float:
        return remaining_offset(self.backend.options) if self.backend else 0


def set_backend(model: Model, backend: Backend | str | None) -> Model:
    """Give every quantum layer in `model` a backend. It stays out of the model's `state_dict`.

    Args:
        model: A quantum layer, or any module that holds some.
        backend: A `Backend`, its name, or None for exact `fast`.

    Returns:
        `model` itself.

    Examples:
        >>> import quanvo, torch
        >>> backend = quanvo.Backend("fast", shots=100)
        >>> layer = quanvo.set_backend(quanvo.nn.Quanv1d(1, 2, kernel_size=4), backend)
        >>> y = layer(torch.randn(1, 1, 8))  # 5 patches, with 2 circuits each
        >>> backend.usage.shots
        1000
    """
    chosen = None if backend is None else as_backend(backend)
    for path, module in model.named_modules():
        if isinstance(module, QuantumLayer):
            module.backend, module._path = chosen, path
    return model
