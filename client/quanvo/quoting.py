"""What a model's work would cost, found by doing it on a backend that only counts."""

import copy
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from torch import Tensor, nn

from quanvo._backend import Backend, as_backend
from quanvo._notebook import html_table
from quanvo.nn import QuantumLayer, set_backend
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.quotes import IDEAL_GRADIENTS, Cost, Instance, Quote
from quanvo_circuits.contract.result import Outcome, Result
from quanvo_circuits.gates.outcomes import to_samples
from quanvo_circuits.request import Request

_HEADINGS = "circuits", "shots", "IBM jobs", "QPU seconds", "dollars"


@dataclass(frozen=True, repr=False)
class RunQuote:
    """What some work would cost, in total and for each layer. Printing it shows a table.

    Each cost has `usage.circuits`, `usage.shots`, `usage.qpu_seconds`, `provider_jobs` and `dollars`.

    Attributes:
        total: The cost of all the work.
        layers: The cost of each quantum layer.
        cheaper: The total after each of some changes that would lower it.
        device: The device whose calibration was used.
        budget_left: The QPU seconds that the service's API key has left.
    """

    total: Cost
    layers: dict[str, Cost]
    cheaper: dict[str, Cost]  # the total after each of these changes
    device: str | None
    budget_left: float | None
    unpaid: Cost  # the total, less the jobs whose results a resumed run already has at the service
    instance: Instance | None = None  # of the IBM account
    dry_run: bool = False  # whether IBM itself gave the seconds
    run_seconds: float = 0  # what the backend's run has already spent or reserved
    run_reserved_seconds: float = 0  # of those, for jobs that have not ended
    run_lost_seconds: float = 0  # of those, on jobs that gave no result

    def _lines(self) -> Iterator[tuple[str, ...]]:
        changed = ((f"  with {change}", cost) for change, cost in self.cheaper.items())
        for name, cost in (*self.layers.items(), ("Total", self.total), *changed):
            counts = (f"{count:,}" for count in (cost.usage.circuits, cost.usage.shots, cost.provider_jobs))
            yield name, *counts, f"{cost.usage.qpu_seconds:,.1f}", f"{cost.dollars:,.2f}"

    def __repr__(self) -> str:
        usage = self.total.usage
        return (
            f"RunQuote(circuits={usage.circuits}, shots={usage.shots}, qpu_seconds={usage.qpu_seconds:.1f})"
        )

    def _repr_html_(self) -> str:
        return html_table(("", *_HEADINGS), *self._lines())

    def __str__(self) -> str:
        return text_table(("", *_HEADINGS), *self._lines())


def text_table(headings: Sequence[str], *rows: Iterable[str]) -> str:
    """Write a table of plain text, with names in its first column and figures in the others."""
    table = Table(
        headings[0], *(Column(name, justify="right") for name in headings[1:]), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=1000, color_system=None, force_jupyter=False)
    with console.capture() as printed:
        console.print(table)
    return printed.get().rstrip("\n")


def quote(
    model: nn.Module,
    batch: Tensor,
    backend: Backend | str,
    *,
    training: bool = False,
    repeats: int = 1,
    dry_run: bool = False,
) -> RunQuote:
    """Count the cost of `repeats` forward passes of `model` on `batch`, or of as many `training` steps.

    Only the batch's shape matters. Nothing runs, and the model is left as it is. With `dry_run`, IBM checks
    and prices each kind of job for free, if the account's plan offers that.
    """
    if repeats < 1:
        raise InvalidRequest("repeats", f"expected 1 or more, got {repeats}", "Give the number of passes.")
    return quote_work(one_pass(model, [batch], training), backend, repeats, dry_run=dry_run)


def one_pass(model: nn.Module, inputs: Sequence[Tensor], training: bool) -> Callable[[Backend], None]:
    """Make the work of one forward pass, or of one training step, on a copy of the model."""

    def work(counter: Backend) -> None:
        twin = set_backend(copy.deepcopy(model), counter).train(training)
        with torch.set_grad_enabled(training):
            outputs = twin(*(tensor.detach() for tensor in inputs))
            if outputs.requires_grad:
                outputs.sum().backward()

    return work


def quote_work(
    work: Callable[[Backend], object], backend: Backend | str, repeats: int = 1, *, dry_run: bool = False
) -> RunQuote:
    """Count the circuits, shots and QPU seconds of any code's jobs, without running them.

    Args:
        work: A function that sends its jobs to the backend that it is given, which answers with zeros.
        backend: The backend to price them for. A device that Qiskit knows needs no service and no account.
        repeats: How often the work would be done.
        dry_run: Have IBM check and price each kind of job for free, if the account's plan offers that.

    Examples:
        >>> import quanvo, torch
        >>> def work(backend):
        ...     quanvo.set_backend(quanvo.nn.QuantumPool2d(2), backend)(torch.zeros(1, 1, 4, 4))
        >>> quanvo.quote_work(work, quanvo.Backend("aer", shots=100)).total.usage.shots
        400
    """
    backend = as_backend(backend)
    return _counted(work, _Tally(backend, dry_run), backend).summary(repeats)


def transpiled_quotes(work: Callable[[Backend], object], backend: Backend) -> list[tuple[str, Quote]]:
    """Quote each kind of job that `work` sends with its transpiled circuits, and name its layer."""
    return _counted(work, _Tally(backend, dry_run=False, transpiled=True), backend).by_layer()


def _counted(work: Callable[[Backend], object], tally: "_Tally", backend: Backend) -> "_Tally":
    with nn.modules.module.register_module_forward_pre_hook(tally.enter), torch.random.fork_rng(devices=[]):
        work(backend.diverted(tally))
    return tally


class _Kind(NamedTuple):
    """What decides a job's cost."""

    layer: str
    backward: bool
    work: Hashable


class _Tally:
    """A transport that quotes each kind of job once, and counts them."""

    def __init__(self, backend: Backend, dry_run: bool, transpiled: bool = False) -> None:
        self.price, self._dry_run, self._transpiled = backend.price, dry_run, transpiled
        self._has_auto_shots = backend.options.shots == "auto"
        self._paid: Counter[_Kind] = Counter()
        self._counts: Counter[_Kind] = Counter()
        self._quotes: dict[_Kind, Quote] = {}
        self._names: dict[nn.Module, str] = {}
        self._layer_of_stream: dict[int, str] = {}
        self._layer = "circuit"

    def enter(self, module: nn.Module, _: Any) -> None:
        """Note which layer runs now. The outermost module comes first, and names those within it."""
        if module not in self._names:
            self._names |= {inner: name or type(inner).__name__ for name, inner in module.named_modules()}
        if isinstance(module, QuantumLayer):
            self._layer = self._names[module]

    def run(self, request: Request) -> Outcome:
        layer = self._layer_of_stream.setdefault(request.stream, self._layer)
        circuit = request.circuit
        gates = (
            (circuit.structure, circuit.encoding, circuit.amplitudes)
            if circuit.kind == "custom"
            else circuit.outputs
        )
        shapes = request.patches.shape, *circuit.weight_shapes.items()
        work = gates, shapes, request.gradients, request.samples, request.backend
        kind = _Kind(layer, not request.expectations, work)
        if kind not in self._quotes:
            if self._transpiled:  # a circuit that would drown is worth seeing too
                options = request.backend.replace(allow_low_fidelity=request.backend.device is not None)
                request = request.replace(backend=options, transpiled=True)
            self._quotes[kind] = self.price(request, self._dry_run)
        self._counts[kind] += 1
        self._paid[kind] += request.step in self._quotes[kind].run_paid_steps
        return Outcome(result=_zeros(request), usage=self._quotes[kind].usage)

    def by_layer(self) -> list[tuple[str, Quote]]:
        return [(kind.layer, quote) for kind, quote in self._quotes.items()]

    def summary(self, repeats: int) -> RunQuote:
        quotes, layers = self._quotes, list(dict.fromkeys(kind.layer for kind in self._quotes))

        def added(costs: dict[_Kind, Cost] | dict[_Kind, Quote]) -> Cost:
            return sum((cost * (self._counts[kind] * repeats) for kind, cost in costs.items()), Cost())

        def after(change: str) -> dict[_Kind, Cost]:
            return {kind: quote.cheaper.get(change, quote) for kind, quote in quotes.items()}

        def training_from(first: str) -> dict[_Kind, Cost]:
            """Earlier layers send no backward job, and this one needs no input gradient."""
            later = layers[layers.index(first) + 1 :]
            kept = {k: quote for k, quote in quotes.items() if not k.backward or k.layer in later}
            return kept | {k: cost for k, cost in after(IDEAL_GRADIENTS).items() if k.layer == first}

        total = added(quotes)
        choices = {change: added(after(change)) for quote in quotes.values() for change in quote.cheaper}
        choices |= {f"last_layers={n}": added(training_from(layers[-n])) for n in (2, 1) if n < len(layers)}
        if self._has_auto_shots:  # each layer would suggest another number, below what a row is worth
            choices = {change: cost for change, cost in choices.items() if not change.startswith("shots=")}
        latest = next(reversed(quotes.values()), Quote())
        return RunQuote(
            total,
            {layer: added({k: quote for k, quote in quotes.items() if k.layer == layer}) for layer in layers},
            {change: cost for change, cost in choices.items() if cost.usage.shots < total.usage.shots},
            latest.device,
            latest.budget_left,
            sum(
                (q * (self._counts[kind] * repeats - self._paid[kind]) for kind, q in quotes.items()), Cost()
            ),
            latest.instance,
            latest.dry_run,
            latest.run_seconds,
            latest.run_reserved_seconds,
            latest.run_lost_seconds,
        )


def _zeros(request: Request) -> Result:
    circuit, patches = request.circuit, len(request.patches)
    zeros = partial(np.zeros, dtype=request.patches.dtype)
    shapes = {"inputs": request.patches.shape, **circuit.weight_shapes}
    samples = None
    if request.samples and circuit.kind == "custom":
        bit = np.zeros((patches, request.backend.shots or 0), np.uint8)
        samples = to_samples([bit] * len(circuit.structure.measure))
    has_moments = circuit.kind == "quanv1d" and request.backend.plan == "shared"
    return Result(
        expectations=zeros((patches, circuit.outputs)),
        std_errors=zeros((patches, circuit.outputs)),
        samples=samples,
        moments=zeros((patches, 2, circuit.wires)) if has_moments else None,
        gradients={name: zeros(shape) for name, shape in shapes.items()} if request.gradients else {},
    )
