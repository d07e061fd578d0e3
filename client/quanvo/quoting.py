"""What a model's work would cost, found by doing it on a backend that only counts."""

import copy
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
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
from quanvo_circuits.request import Request

_HEADINGS = "circuits", "shots", "IBM jobs", "QPU seconds", "dollars"


@dataclass(frozen=True, repr=False)
class RunQuote:
    """What a model's work would cost, in total and for each layer. `str()` gives it as a table."""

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
        table = Table("", *(Column(name, justify="right") for name in _HEADINGS), box=None, pad_edge=False)
        for line in self._lines():
            table.add_row(*map(Text, line))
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
        raise InvalidRequest("repeats", f"expected 1 or more, got {repeats}")

    def one_pass(counter: Backend) -> None:
        twin = set_backend(copy.deepcopy(model), counter).train(training)
        with torch.set_grad_enabled(training):
            outputs = twin(batch.detach())
            if outputs.requires_grad:
                outputs.sum().backward()

    return quote_work(one_pass, backend, repeats, dry_run=dry_run)


def quote_work(
    work: Callable[[Backend], object], backend: Backend | str, repeats: int = 1, *, dry_run: bool = False
) -> RunQuote:
    """Count the cost on `backend` of the jobs that `work` sends to its argument, which answers with zeros."""
    backend = as_backend(backend)
    tally = _Tally(backend, dry_run)
    with nn.modules.module.register_module_forward_pre_hook(tally.enter), torch.random.fork_rng(devices=[]):
        work(backend.diverted(tally))
    return tally.summary(repeats)


class _Kind(NamedTuple):
    """What decides a job's cost."""

    layer: str
    backward: bool
    work: Hashable


class _Tally:
    """A transport that quotes each kind of job once, and counts them."""

    def __init__(self, backend: Backend, dry_run: bool) -> None:
        self.price, self._dry_run = backend.price, dry_run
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
            self._quotes[kind] = self.price(request, self._dry_run)
        self._counts[kind] += 1
        self._paid[kind] += request.step in self._quotes[kind].run_paid_steps
        return Outcome(result=_zeros(request), usage=self._quotes[kind].usage)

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
    has_moments = circuit.kind == "quanv1d" and request.backend.plan == "shared"
    return Result(
        expectations=zeros((patches, circuit.outputs)),
        std_errors=zeros((patches, circuit.outputs)),
        samples=np.zeros((patches, request.backend.shots or 0), np.int64) if request.samples else None,
        moments=zeros((patches, 2, circuit.wires)) if has_moments else None,
        gradients={name: zeros(shape) for name, shape in shapes.items()} if request.gradients else {},
    )
