"""A backend as Qiskit's Estimator."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from qiskit.primitives import BaseEstimatorV2, DataBin, PrimitiveJob, PubResult
from qiskit.primitives.containers import EstimatorPub, EstimatorPubLike, ObservablesArray

from quanvo._backend import Backend, as_backend
from quanvo.interop import pubs as merging
from quanvo.interop.observables import pauli_sum
from quanvo.interop.pubs import Template, Terms
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import MAX_SHOTS

# EstimatorQNN sends this unless told otherwise, so it says nothing of what the user wants to spend.
_QNN_DEFAULT_PRECISION = 0.015625


class _Entry(NamedTuple):
    """A pub, broadcast: a row of parameters and the position of an observable for each of its values."""

    pub: EstimatorPub
    rows: Array
    observables: list[Terms]
    chosen: Array


class Estimator(BaseEstimatorV2):
    """Qiskit's `BaseEstimatorV2` on any Quanvo backend.

    It follows Qiskit's broadcasting rules and needs no pass manager. Pubs with equal circuits and shots
    become one job, which measures all its observables at each of its rows of parameters.

    Args:
        backend: A `Backend` or its name. The default is exact `fast`.

    Examples:
        >>> import quanvo
        >>> from qiskit import QuantumCircuit
        >>> quanvo.Estimator("fast").run([(QuantumCircuit(1), ["Z", "I"])]).result()[0].data.evs
        array([1., 1.])
    """

    def __init__(self, backend: Backend | str | None = None) -> None:
        self.backend = as_backend(backend)

    def run(self, pubs: Iterable[EstimatorPubLike], *, precision: float | None = None) -> PrimitiveJob:
        """Estimate the pubs' observables, with their measured standard errors in `stds`.

        Args:
            pubs: Each a circuit, its observables and any parameter values, as in Qiskit.
            precision: A positive one is met by sampling ⌈1 / precision²⌉ shots. Without it the backend's
                `shots` apply. The 1/64 that `EstimatorQNN` sends by default counts as none.
        """
        coerced = _coerced(list(pubs), precision)
        templates = merging.templates_for(pub.circuit for pub in coerced)
        observables = merging.once_each(_listed, (pub.observables for pub in coerced))
        entries = list(map(_entry, coerced, templates, observables))
        keys = zip(templates, [self.shots_for(pub.precision) for pub in coerced], strict=True)
        return merging.started(self.backend, keys, partial(self._answer, entries))

    def shots_for(self, precision: float | None) -> int | None:
        """Give the shots that meet a `precision`, or None for exact values."""
        if not precision or precision == _QNN_DEFAULT_PRECISION:
            return self.backend.options.shots
        if not precision**2 * MAX_SHOTS >= 1:
            problem = f"{precision} takes more than the limit of {MAX_SHOTS:,} shots"
            raise InvalidRequest("precision", problem, "Leave it out; a backend without shots is exact.")
        return max(1, math.ceil(round(precision**-2, 6)))

    def _answer(
        self, entries: list[_Entry], template: Template, shots: int | None, positions: list[int], stream: int
    ) -> Iterator[PubResult]:
        own = [entries[position] for position in positions]
        values = self._estimate(template, own, shots, stream)
        parts = np.split(values, np.cumsum([entry.pub.size for entry in own])[:-1], axis=1)
        metadata = {"target_precision": shots**-0.5 if shots else 0.0, "shots": shots}
        for (pub, *_), (evs, stds) in zip(own, parts, strict=True):
            data = DataBin(evs=evs.reshape(pub.shape), stds=stds.reshape(pub.shape), shape=pub.shape)
            yield PubResult(data, metadata | {"circuit_metadata": pub.circuit.metadata})

    def _estimate(self, template: Template, entries: list[_Entry], shots: int | None, stream: int) -> Array:
        """Run one job for the expectations and their standard errors, of shape (2, values of all entries)."""
        rows = np.concatenate([entry.rows for entry in entries])
        if not len(rows):
            return np.empty((2, 0))
        observables, numbers = merging.numbered([terms for entry in entries for terms in entry.observables])
        starts = np.cumsum([0, *(len(entry.observables) for entry in entries[:-1])])
        outputs = numbers[
            np.concatenate([at + entry.chosen for at, entry in zip(starts, entries, strict=True)])
        ]
        patches, patch_of = merging.shared_patches(rows, outputs)
        options = self.backend.options.replace(shots=shots)
        result = self.backend.run(template.spec(observables), patches, stream=stream, backend=options)
        return np.array([result.expectations, result.std_errors])[:, patch_of, outputs]


def _coerced(pubs: list[EstimatorPubLike], precision: float | None) -> list[EstimatorPub]:
    """`EstimatorPub.coerce`, reading an observable that many pubs share only once."""
    plain = [at for at, pub in enumerate(pubs) if isinstance(pub, tuple | list) and len(pub) > 1]
    arrays = merging.once_each(ObservablesArray.coerce, (pubs[at][1] for at in plain))
    for at, array in zip(plain, arrays, strict=True):
        pubs[at] = (pubs[at][0], array, *pubs[at][2:])
    return [EstimatorPub.coerce(pub, precision) for pub in pubs]


def _listed(observables: ObservablesArray) -> list[Terms]:
    return [tuple(pauli_sum(item).items()) for item in observables.sparse_observables_array().flat]


def _entry(pub: EstimatorPub, template: Template, observables: list[Terms]) -> _Entry:
    values = pub.parameter_values.as_array(template.parameters)
    rows = np.broadcast_to(values, (*pub.shape, values.shape[-1])).reshape(pub.size, values.shape[-1])
    chosen = np.broadcast_to(np.arange(len(observables)).reshape(pub.observables.shape), pub.shape)
    return _Entry(pub, rows, observables, chosen.ravel())
