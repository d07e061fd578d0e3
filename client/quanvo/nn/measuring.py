"""Measure once, train many times: a network whose quantum layers replay their measurements."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from quanvo._backend import Backend
from quanvo.nn.base import MomentLayer, QuantumLayer
from quanvo_circuits.contract.errors import InvalidRequest

_NORMS = nn.BatchNorm1d, nn.BatchNorm2d
_ENCODING_WEIGHTS = {"gain", "level"}
_OR_STEPS = "Or train it step by step (device_training='steps')."


class MeasuredNetwork:
    """Trains a network on a device, layer by layer, with one job for each quantum layer.

    A patch's moments do not depend on the filter. So once `measure` has run a layer on the cases, calling
    this object gives the network's outputs from those moments, and autograd gives the angles the gradients
    that parameter shift would have measured. Nothing but `measure` sends a job: the layers that are not
    measured yet are simulated. A layer without moments, such as `QuantumPool2d`, replays its outputs.

    Each call adds fresh noise of the size of the shot noise, so that training cannot learn its one draw.

    Args:
        network: Any module that calls each of its quantum layers once. A layer may get several rows
            for each case, such as its patches, if those of a case stand together.
        *inputs: Its arguments for all the cases to measure, which lie along the first axis.
        trained: Whether its BatchNorm has statistics to keep. `measure` then moves them by what the device
            changes. Otherwise they follow the batches, as in ordinary training.

    Examples:
        >>> import quanvo, torch
        >>> x, y = torch.randn(16, 1, 30), torch.randint(2, (16,))
        >>> backend = quanvo.Backend(shots="auto")
        >>> measured = quanvo.nn.MeasuredNetwork(quanvo.models.NarrowFQN(1, 2, 30, 0.1), x, trained=False)
        >>> for _ in measured.layers:
        ...     measured.measure(backend)
        ...     optimizer = torch.optim.Adam(measured.parameters(), 0.01)
        ...     for rows in torch.randperm(16).split(8):
        ...         optimizer.zero_grad()
        ...         torch.nn.functional.cross_entropy(measured(rows), y[rows]).backward()
        ...         optimizer.step()
        >>> backend.usage.jobs
        2
    """

    def __init__(self, network: nn.Module, *inputs: Tensor, trained: bool = True) -> None:
        self.network, self.inputs, self.trained = network, inputs, trained
        self.layers: list[QuantumLayer] = []
        self.measurements: list[Tensor] = []
        self._backends: list[Backend] = []  # of each measurement, with its number of shots
        self._followers: dict[QuantumLayer, list[nn.Module]] = {}  # the modules up to the next quantum layer
        self._simulated: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # each norm's mean and variance
        self._trace()

    def __len__(self) -> int:
        return len(self.inputs[0])

    def __call__(self, rows: Tensor) -> Tensor:
        """Compute the network's outputs for these of the cases."""
        with self._replaying(rows, noisy=True):
            for norm in () if self.trained else self._latest_norms():
                norm.train()
            return self.network(*(tensor[rows] for tensor in self.inputs))

    def parameters(self) -> list[nn.Parameter]:
        """List what can learn from the latest measurement: its filters, and all up to the next layer."""
        layer = self.layers[len(self.measurements) - 1]
        own = layer.named_parameters() if isinstance(layer, MomentLayer) else ()
        following = (weight for module in self._followers[layer] for weight in module.parameters(False))
        filters = [weight for name, weight in own if name not in _ENCODING_WEIGHTS]
        return [weight for weight in dict.fromkeys([*filters, *following]) if weight.requires_grad]

    @torch.no_grad()
    def measure(self, backend: Backend, jobs: int = 1) -> None:
        """Run the next layer on all the cases, in this many `jobs`, and refit the norms that follow it."""
        if len(self.measurements) == len(self.layers):
            raise InvalidRequest("network", f"all its {len(self.layers)} quantum layers are measured already")
        layer, parts = self.layers[len(self.measurements)], []
        own_forward = layer.forward

        def measuring(x: Tensor) -> Tensor:
            parts.append(layer.moments(x) if isinstance(layer, MomentLayer) else own_forward(x))
            return _outputs(layer, parts[-1].clone())  # the next module may work in place

        for rows in torch.arange(len(self)).tensor_split(jobs):
            with self._replaying(rows, noisy=False), _in_place_of_forward(layer, measuring):
                layer.backend = backend
                self.network(*(tensor[rows] for tensor in self.inputs))
        self.add(torch.cat(parts), backend)

    @torch.no_grad()
    def add(self, measurement: Tensor, backend: Backend) -> None:
        """Take one of the `measurements` that `backend` gave earlier, and do not measure the next layer."""
        layer = self.layers[len(self.measurements)]
        self._backends.append(backend.for_layer(layer.shots, layer.label))
        self.measurements.append(measurement)
        self._run(torch.arange(len(self)), dict.fromkeys(self._latest_norms(), self._refit), noisy=False)

    def _latest_norms(self) -> list[nn.Module]:
        followers = self._followers[self.layers[len(self.measurements) - 1]] if self.measurements else []
        return [module for module in followers if isinstance(module, _NORMS) and module.track_running_stats]

    def _refit(self, norm: nn.Module, x: Tensor) -> None:
        """Give a norm the statistics of measured values.

        Those of a trained norm come from more cases than were measured, so only the difference between the
        simulated and the measured values of the same cases is carried over.
        """
        assert isinstance(norm, _NORMS) and norm.running_mean is not None and norm.running_var is not None
        variance, mean = _statistics(x)
        if self.trained:
            old_variance, old_mean = self._simulated[norm]
            ratio = (variance + norm.eps) / (old_variance + norm.eps)
            mean, variance = mean + (norm.running_mean - old_mean) * ratio.sqrt(), norm.running_var * ratio
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    @torch.no_grad()
    def _trace(self) -> None:
        """Find the order of the modules, and what each norm gets in a simulation."""

        row_counts = set[int]()

        def note(module: nn.Module, x: Tensor) -> None:
            if isinstance(module, QuantumLayer):
                if module in self._followers:
                    raise InvalidRequest(
                        "network", f"it calls {module.label} twice", f"Call it once. {_OR_STEPS}"
                    )
                self.layers.append(module)
                row_counts.add(len(x))
                self._followers[module] = []
            elif self.layers:
                self._followers[self.layers[-1]].append(module)
            if isinstance(module, _NORMS):
                self._simulated[module] = _statistics(x)

        self._run(torch.arange(len(self)), dict.fromkeys(_outermost(self.network), note), noisy=True)
        if row_counts - {len(self)}:
            self._check_order_of_rows()

    def _check_order_of_rows(self) -> None:
        """Refuse a layer whose rows do not go case by case, since a replay would give a case another's."""
        inputs: dict[nn.Module, Tensor] = {}

        def layer_inputs(rows: Tensor) -> list[Tensor]:
            self._run(
                rows, dict.fromkeys(self.layers, lambda layer, x: inputs.update({layer: x.clone()})), False
            )
            return [inputs[layer] for layer in self.layers]

        pair = torch.tensor([0, len(self) - 1])
        for layer, x, swapped in zip(
            self.layers, layer_inputs(pair), layer_inputs(pair.flip(0)), strict=True
        ):
            if len(x) % 2 or (x.roll(len(x) // 2, 0) - swapped).abs().max() > 0.01 * x.abs().max():
                problem = f"the first axis of the input of {layer.label} does not go case by case"
                raise InvalidRequest("network", problem, f"Put the cases first. {_OR_STEPS}")

    def _run(self, rows: Tensor, hooks: dict[nn.Module, Callable[..., None]], noisy: bool) -> None:
        """Run the network on these cases, and show each module's input to its hook."""
        with self._replaying(rows, noisy), contextlib.ExitStack() as stack:
            for module, hook in hooks.items():
                stack.enter_context(
                    module.register_forward_pre_hook(partial(_with_input, hook), with_kwargs=True)
                )
            self.network(*(tensor[rows] for tensor in self.inputs))

    @contextlib.contextmanager
    def _replaying(self, rows: Tensor, noisy: bool) -> Iterator[None]:
        """Put the network in evaluation mode, with its measured layers replayed and the others simulated."""
        with contextlib.ExitStack() as stack:
            for module in self.network.modules():
                stack.callback(setattr, module, "training", module.training)
                module.training = noisy and isinstance(module, QuantumLayer)  # which imitates shots
                if isinstance(module, QuantumLayer):
                    stack.callback(setattr, module, "backend", module.backend)
                    module.backend = None
            for layer, whole, backend in zip(self.layers, self.measurements, self._backends, strict=False):
                layer.backend = backend  # it gets no job, but a filter adds the offset of its noise
                values = whole.unflatten(0, (len(self), -1))[rows].flatten(0, 1)
                if noisy and (shots := backend.options.shots):
                    deviation = ((1 - values**2).clamp(min=0) / (shots * layer.patches_per_value)).sqrt()
                    values = values + deviation * torch.empty_like(values).normal_(generator=layer.generator)
                stack.enter_context(_in_place_of_forward(layer, partial(_outputs, layer, values)))
            yield


def _outputs(layer: QuantumLayer, measurement: Tensor, *_: Tensor) -> Tensor:
    return layer.filter(measurement) if isinstance(layer, MomentLayer) else measurement


def _statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """Compute each channel's variance and mean."""
    variance, mean = torch.var_mean(x, [0, *range(2, x.ndim)])
    return variance, mean


def _with_input(hook: Callable[..., None], module: nn.Module, *arguments: Any) -> None:
    positional, named = arguments
    hook(module, next(iter([*positional, *named.values()]), None))


def _outermost(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the quantum layers, and the other modules that hold no module."""
    children = [] if isinstance(module, QuantumLayer) else list(module.children())
    if not children:
        yield module
    for child in children:
        yield from _outermost(child)


@contextlib.contextmanager
def _in_place_of_forward(layer: QuantumLayer, function: Callable[..., Tensor]) -> Iterator[None]:
    vars(layer)["forward"] = function
    try:
        yield
    finally:
        del vars(layer)["forward"]
