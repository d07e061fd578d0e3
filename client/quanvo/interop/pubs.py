"""What the primitives share: finding equal circuits, and merging their rows into one job."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import PrimitiveJob, PrimitiveResult, PubResult

from quanvo._backend import Backend
from quanvo.interop.conversion import build_spec
from quanvo.interop.instructions import flatten
from quanvo.interop.qiskit_internals import started_job
from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import CustomSpec

Terms: TypeAlias = tuple[tuple[str, float], ...]


def started(
    backend: Backend, keys: Iterable[tuple["Template", Any]], answer: Callable[..., Iterable[PubResult]]
) -> PrimitiveJob:
    """Start a job that calls `answer(template, shots, positions, stream)` once for all pubs of equal key."""
    # Streams are drawn here and not in the job's thread, so that a seeded run repeats.
    groups = [(key, positions, backend.next_stream()) for key, positions in positions_by_key(keys).items()]

    def work() -> PrimitiveResult:
        results: dict[int, PubResult] = {}
        for key, positions, stream in groups:
            results.update(zip(positions, answer(*key, positions, stream), strict=True))
        return PrimitiveResult([results[position] for position in range(len(results))], {"version": 2})

    return started_job(work)


class Template:
    """A copy of a user's circuit, which they may go on to change, and the specs made from it."""

    def __init__(self, circuit: QuantumCircuit) -> None:
        self.circuit = circuit.copy()
        self.parameters = list(circuit.parameters)
        self.flat = flatten(self.circuit)
        self.measured = self.flat.measured
        self.meaning = circuit.num_qubits, circuit.cregs[:], self.parameters, self.flat
        # Qiskit compares other gates loosely: unitaries that differ by 1e-5 are equal to it.
        self.plain = all(step.is_standard_gate() or step.name in ("measure", "barrier") for step in circuit)

    def spec(
        self,
        observables: tuple[Terms, ...],
        weights: tuple[int, ...] = (),
        measure: tuple[int, ...] | None = None,
        detached: tuple[int, ...] = (),
    ) -> CustomSpec:
        """Build a spec. The parameters at the positions `weights` are weights, and the others are inputs."""
        return self._spec(observables, weights, measure, detached)

    @cached
    def _spec(
        self,
        observables: tuple[Terms, ...],
        weights: tuple[int, ...],
        measure: tuple[int, ...] | None,
        detached: tuple[int, ...],
    ) -> CustomSpec:
        inputs = [self.parameters[at] for at in np.delete(np.arange(len(self.parameters)), weights)]
        return build_spec(
            self.circuit.num_qubits,
            self.flat,
            inputs,
            [self.parameters[at] for at in weights],
            detached=[self.parameters[at] for at in detached],
            observables=list(map(dict, observables)),
            measure=measure,
        )


_MOST_RECENT_GATES = 50_000
_recent: deque[Template] = deque(maxlen=32)


def templates_for(circuits: Iterable[QuantumCircuit]) -> list[Template]:
    """Give equal circuits the same template, also from call to call, which spares converting them."""
    return once_each(_template, circuits)


def _template(circuit: QuantumCircuit) -> Template:
    recent = tuple(_recent)
    found = next((known for known in recent if known.plain and _same_instructions(known, circuit)), None)
    if found is None:
        new = Template(circuit)
        found = next((known for known in recent if known.meaning == new.meaning), new)
        if found is new:
            if sum(len(known.flat.gates) for known in recent) > _MOST_RECENT_GATES:
                _recent.clear()
            _recent.appendleft(new)
    return found


def _same_instructions(known: Template, circuit: QuantumCircuit) -> bool:
    parts = "qubits", "cregs", "global_phase", "data"
    return all(getattr(known.circuit, part) == getattr(circuit, part) for part in parts)


def once_each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Map `items`, with one call for each object. Gradients repeat a few objects thousands of times."""
    items = list(items)
    results = {key: function(item) for key, item in {id(item): item for item in items}.items()}
    return [results[id(item)] for item in items]


def positions_by_key(keys: Iterable[Hashable]) -> dict[Any, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return groups


def numbered(observables: Sequence[Terms]) -> tuple[tuple[Terms, ...], Array]:
    """Find the different observables, and each one's number among them."""
    numbers = {terms: number for number, terms in enumerate(dict.fromkeys(observables))}
    return tuple(numbers), np.array([numbers[terms] for terms in observables], dtype=np.intp)


def shared_patches(rows: Array, outputs: Array) -> tuple[Array, Array]:
    """Find the patches that answer all pairs of a row of parameters and an output, and each pair's patch.

    Different outputs of equal rows share a patch. A repeated pair does not, so its noise is independent.
    """
    if not outputs.any():
        return rows, np.arange(len(rows))
    keyed = np.column_stack([np.zeros(len(rows)), rows])  # a row may have no parameter
    as_bytes = np.ascontiguousarray(keyed).view(f"V{8 * keyed.shape[1]}").ravel()
    _, row_numbers = np.unique(as_bytes, return_inverse=True)
    pairs = row_numbers * (outputs.max() + 1) + outputs
    order = np.argsort(pairs, kind="stable")
    repeats = np.empty_like(order)
    repeats[order] = np.arange(len(order)) - np.searchsorted(pairs[order], pairs[order])
    _, first, patch_of = np.unique(row_numbers * len(rows) + repeats, return_index=True, return_inverse=True)
    return rows[first], patch_of
