"""What all quantum layers share: a backend, kept outside the `state_dict`."""

from typing import TYPE_CHECKING, TypeVar

from torch import nn

from quanvo._backend import Backend, as_backend

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

Model = TypeVar("Model", bound=nn.Module)


class QuantumLayer(nn.Module):
    """A layer that runs a circuit on `backend`. While that is None, it runs on `fast`, exactly."""

    backend: Backend | None = None
    _path = ""

    @property
    def label(self) -> str:
        """The layer's name in messages."""
        described = f"{type(self).__name__}({self.extra_repr()})"
        return f"{described} at {self._path!r}" if self._path else described

    def circuit(self) -> "QuantumCircuit":
        """Build the layer's parameterised Qiskit circuit."""
        raise NotImplementedError


def set_backend(model: Model, backend: Backend | str | None) -> Model:
    """Give every quantum layer at or below `model` this backend (None: the default). Returns `model`."""
    chosen = None if backend is None else as_backend(backend)
    for path, module in model.named_modules():
        if isinstance(module, QuantumLayer):
            module.backend, module._path = chosen, path
    return model
