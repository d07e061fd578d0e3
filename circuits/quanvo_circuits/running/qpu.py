"""A request as chip-wide circuits for IBM's primitives, and their data as its outcome."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from qiskit.circuit import ClassicalRegister, Parameter, ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import QuanvoError
from quanvo_circuits.contract.quotes import MAX_EXECUTIONS, JobSize
from quanvo_circuits.contract.result import Outcome
from quanvo_circuits.devices import Device
from quanvo_circuits.devices.routing import Region, route
from quanvo_circuits.gates.circuit import Circuit, Observable
from quanvo_circuits.gates.experiment import Estimate, estimate_from_samples
from quanvo_circuits.gates.outcomes import from_bits
from quanvo_circuits.request import Request
from quanvo_circuits.running.estimator_errors import variances_of
from quanvo_circuits.running.execution import finish
from quanvo_circuits.running.placement import Batch, Placement
from quanvo_circuits.running.pricing import Tariff

Slice: TypeAlias = tuple[int, int, int]  # a pub's index, and a range of its rows


@dataclass(frozen=True, eq=False)
class _ChipCircuit:
    gates: QuantumCircuit
    measuring: QuantumCircuit  # wire w of region r is bit r·wires + w of the register "meas"
    measured: list[list[int]]  # the physical qubit of each region's wires
    columns: Array  # region·slots + slot, for each parameter


@cached
def _chip_circuit(device: Device, circuit: Circuit, regions: tuple[Region, ...]) -> _ChipCircuit:
    angle = ParameterVector("angle", len(regions) * circuit.slots)
    gates, measured = QuantumCircuit(device.num_qubits, name="quanvo"), []
    for index, region in enumerate(regions):
        routed = route(device, circuit, region)
        own = [angle[index * circuit.slots + parameter.index] for parameter in routed.circuit.parameters]
        gates.compose(routed.circuit.assign_parameters(own), routed.physical, inplace=True)
        measured.append([routed.physical[qubit] for qubit in routed.measured])
    columns = np.array([parameter.index for parameter in gates.parameters], dtype=np.intp)
    if not gates.parameters:  # IBM's client would run it once for all rows; this gate changes no outcome
        gates.rz(Parameter("row"), measured[0][0])
    measuring = gates.copy()
    measuring.add_register(ClassicalRegister(len(regions) * circuit.wires, "meas"))
    measuring.measure([qubit for qubits in measured for qubit in qubits], measuring.clbits)
    return _ChipCircuit(gates, measuring, measured, columns)


class _Piece(NamedTuple):
    """What one of IBM's jobs returned for a pub."""

    data: Any
    start: int  # the first of the pub's rows that it holds
    calibration: Device


class Pub:
    """One ISA circuit over the whole chip, with a row of angles for each time that it runs."""

    def __init__(self, batch: Batch, tariff: Tariff) -> None:
        self.batch, self._tariff = batch, tariff
        self.rows = len(batch.table)

    @property
    def _chip(self) -> _ChipCircuit:
        return _chip_circuit(self._tariff.device, self.batch.whole.circuit, self._tariff.regions)

    def _values(self, start: int, stop: int | None) -> Array:
        # An idle region repeats the last binding, so its neighbours meet the same crosstalk in every row.
        angles = self.batch.whole.bindings[self.batch.table[start:stop]]
        if not len(self._chip.columns):
            return np.zeros((len(angles), 1))
        return angles.reshape(len(angles), -1)[:, self._chip.columns]

    def for_sampler(self, start: int = 0, stop: int | None = None) -> tuple[QuantumCircuit, Array]:
        return self._chip.measuring, self._values(start, stop)

    def for_estimator(
        self, start: int = 0, stop: int | None = None
    ) -> tuple[QuantumCircuit, list[SparsePauliOp], Array]:
        """Build the Estimator's pub for some rows. Its values have shape (rows, regions·observables)."""
        chip, observables = self._chip, self.batch.whole.circuit.observables
        operators = [
            _operator(terms, qubits, chip.gates.num_qubits)
            for qubits in chip.measured
            for terms in observables
        ]
        return chip.gates, operators, self._values(start, stop)[:, None]


def _size(observable: Observable) -> float:
    return max(abs(coefficient) for _, coefficient in observable)


def _operator(observable: Observable, qubits: list[int], width: int) -> SparsePauliOp:
    """Build an observable divided by its `_size`: Qiskit drops small terms and refuses a zero operator."""
    size = _size(observable)
    terms = [
        (
            "Z" * mask.bit_count(),
            [q for wire, q in enumerate(qubits) if mask >> wire & 1],
            c / size if size else 1,
        )
        for mask, c in observable
    ]
    return SparsePauliOp.from_sparse_list(terms, width)


class QpuPlan:
    """A request's pubs and jobs for IBM. The same seeded request and device give the same in any process."""

    def __init__(self, request: Request, device: Device) -> None:
        self._placement = Placement(request, device)
        self._tariff = Tariff(self._placement)
        self.pubs = [Pub(batch, self._tariff) for batch in self._placement.batches()]
        self.provenance = self._placement.provenance()

    def jobs(self, max_executions: int = MAX_EXECUTIONS) -> list[list[Slice]]:
        """Put all rows, in order, into as few jobs as the limit allows."""
        size, done = self._tariff.rows_per_job(max_executions), 0
        jobs: list[list[Slice]] = []
        for index, pub in enumerate(self.pubs):
            start = 0
            while start < pub.rows:
                if done % size == 0:
                    jobs.append([])
                rows = min(pub.rows - start, size - done % size)
                jobs[-1].append((index, start, start + rows))
                start, done = start + rows, done + rows
        return jobs

    def size(self, job: Iterable[Slice]) -> JobSize:
        """Return the size of one of `jobs()`, which decides its bill."""
        workload = [(self.pubs[index].batch.whole.circuit, stop - start) for index, start, stop in job]
        return self._tariff.cost(workload, 2**62).size

    def outcome(
        self, data: Sequence[Any], max_executions: int = MAX_EXECUTIONS, calibrations: Sequence[Device] = ()
    ) -> Outcome:
        """Build the outcome from the `PubResult.data` of each slice of `jobs(max_executions)`, in order.

        `calibrations` are those under which the jobs ran, if readout mitigation is to use them.
        """
        jobs = self.jobs(max_executions)
        ran_under = calibrations or [self._tariff.device] * len(jobs)
        slices = [(*piece, device) for job, device in zip(jobs, ran_under, strict=True) for piece in job]
        if [stop - start for _, start, stop, _ in slices] != [piece.shape[0] for piece in data]:
            raise QuanvoError("the provider's results do not have the shapes of the circuits that were sent")
        pieces: list[list[_Piece]] = [[] for _ in self.pubs]
        for (index, start, _, calibration), own in zip(slices, data, strict=True):
            pieces[index].append(_Piece(own, start, calibration))
        read = self._from_bits if self._placement.options.resilience_level is None else self._from_values
        measured = ((pub.batch, read(pub.batch, own)) for pub, own in zip(self.pubs, pieces, strict=True))
        result = finish(self._placement, measured)
        if calibrations:
            dates = {"readout_calibrated_at": [device.calibrated_at for device in calibrations]}
            result = result.replace(provenance=(result.provenance or {}) | dates)
        return Outcome(
            result=result, usage=self._tariff.cost(self._placement.workload(), max_executions).usage
        )

    def _from_bits(self, batch: Batch, pieces: list[_Piece]) -> list[Estimate]:
        wires, estimates = batch.whole.circuit.wires, defaultdict(list)
        for data, start, calibration in pieces:
            # (bytes, rows, shots), with the least significant byte first
            packed = np.ascontiguousarray(np.moveaxis(data.meas.array, -1, 0)[::-1])
            for index, share in self._placement.shares(batch, calibration):
                if (rows := len(share.bindings) - start) > 0:
                    places = range(index * wires, (index + 1) * wires)
                    outcomes = from_bits([packed[place // 8, :rows] >> place % 8 & 1 for place in places])
                    estimate = estimate_from_samples(share, outcomes)
                    if share.keep_samples:  # twirling rounds the shots up
                        estimate = replace(estimate, samples=outcomes[:, : self._placement.options.shots])
                    estimates[index].append(estimate)
        return [Estimate.joined(estimates[index]) for index in sorted(estimates)]

    def _from_values(self, batch: Batch, pieces: list[_Piece]) -> list[Estimate]:
        data = [piece.data for piece in pieces]
        sizes = np.array([_size(terms) for terms in batch.whole.circuit.observables])
        shots = self._placement.options.shots or 1
        means, variances = (
            np.concatenate(arrays).reshape(*batch.table.shape, -1)
            for arrays in ([piece.evs for piece in data], [variances_of(piece, shots) for piece in data])
        )
        means, variances = means * sizes, variances * sizes**2
        working = ((index, count) for index, count in enumerate(batch.counts) if count)
        return [Estimate(means[:count, index], variances[:count, index]) for index, count in working]
