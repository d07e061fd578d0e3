"""Turns a scheduled circuit and all of its noise into the kernel's steps.

Each connected part of the circuit is one density matrix, and all parts advance together in time. A gate
acts at its midpoint. Whatever only rotates a qubit about Z is added up, and applied just before the next gate
that would notice.

ZZ is exact within a part. Between parts it is a mean field: each qubit rotates in proportion to the chance,
in this row and at this moment, that its neighbour is in |1⟩. So parts shift each other but never entangle.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, product

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Parameter, ParameterExpression

from quanvo_service.stand_in.chip import channels
from quanvo_service.stand_in.chip.calibration import Calibration
from quanvo_service.stand_in.chip.kernel import ADD, MATRIX, ROTATE_Z, STEP, Compiled
from quanvo_service.stand_in.chip.noise import ExtraNoise
from quanvo_service.stand_in.chip.schedule import TICK, Event, connected_parts

_DIAGONAL = {"cz", "id"}


@dataclass
class _Qubit:
    first: int  # its part's first cell
    size: int  # and number of cells
    stride: int  # between the cells of its own I, X, Y and Z
    phase_cell: int  # holds the share of its pending rotation that differs from row to row
    phase: float = 0.0  # the share that does not
    phase_varies: bool = False
    rotated_at: int | None = None  # the time up to which its detuning is counted; None before its first gate
    idle_since: int | None = None


class Compiler:
    """Compiles one circuit. The kernel needs the values of its parameters, and then of `curved_angles`."""

    def __init__(
        self,
        events: list[Event],
        parameters: Sequence[Parameter],
        calibration: Calibration,
        noise: ExtraNoise,
    ) -> None:
        self._events, self._calibration, self._noise = events, calibration, noise
        self._gate = cache(self._noisy_gate)
        self._steps: list[tuple[float, ...]] = []
        self._matrices: list[NDArray] = []
        # Angles that are not linear in the parameters get cells of their own, after the parameters'.
        angles = (event.angle for event in events if isinstance(event.angle, ParameterExpression))
        self.curved_angles = list(dict.fromkeys(angle for angle in angles if not _is_linear(angle)))
        self._cell_of = {value: cell for cell, value in enumerate([*parameters, *self.curved_angles])}

        self._parts, self._qubits, self._cells = connected_parts(events), {}, len(self._cell_of)
        for part in self._parts:
            size = 4 ** len(part)
            for place, qubit in enumerate(part):
                self._qubits[qubit] = _Qubit(self._cells, size, 4**place, self._cells + size + place)
            self._cells += size + len(part)
        self._coupled_at: dict[tuple[int, int], int] = {}  # the time up to which a coupler's ZZ is counted
        self._couplers = defaultdict(list)
        for coupler, rate in noise.zz.items():
            if rate and all(qubit in self._qubits for qubit in coupler):  # an unused qubit stays in |0⟩
                for qubit in coupler:
                    self._couplers[qubit].append(coupler)

    def compile(self) -> Compiled:
        side_by_side = _overlapping([event for event in self._events if len(event.qubits) == 2])
        measured: dict[int, Event] = {}
        for event in self._events:
            if event.name == "rz":
                self._add_angle(self._qubits[event.qubits[0]], event.angle)
            elif event.name == "measure":
                measured[event.qubits[0]] = event
            else:
                self._run_gate(event, event in side_by_side)
        for qubit, event in measured.items():
            self._apply(self._readout(qubit) @ self._idling(qubit, event), (qubit,))

        matrices = np.zeros((len(self._matrices), 16, 16), np.float32)
        for padded, matrix in zip(matrices, self._matrices, strict=True):
            padded[: len(matrix), : len(matrix)] = matrix
        read = [own for part in self._parts if (own := [qubit for qubit in part if qubit in measured])]
        return Compiled(
            max(1, self._cells),
            self._z_cells(self._parts),
            np.array(self._steps, STEP),
            matrices,
            np.array([len(qubits) for qubits in read], np.int64),
            self._z_cells(read),
            np.array([measured[qubit].clbit for qubits in read for qubit in qubits], np.int64),
        )

    def _z_cells(self, groups: list[list[int]]) -> NDArray:
        """For each group of qubits in one part, the cells of its strings of I and Z, counting in binary."""
        cells = [
            self._qubits[group[0]].first + sum(offsets)
            for group in groups
            for offsets in product(*((0, 3 * self._qubits[qubit].stride) for qubit in group))
        ]
        return np.array(cells, np.int64)

    def _add_angle(self, qubit: _Qubit, angle: float | ParameterExpression) -> None:
        if not isinstance(angle, ParameterExpression):
            qubit.phase += angle
        elif angle in self._cell_of:
            self._add_cell(qubit, self._cell_of[angle], 1)
        else:
            qubit.phase += float(angle.bind_all(dict.fromkeys(angle.parameters, 0.0)))
            for parameter in angle.parameters:
                self._add_cell(qubit, self._cell_of[parameter], float(angle.gradient(parameter)))

    def _add_cell(self, qubit: _Qubit, cell: int, factor: float) -> None:
        self._steps.append((ADD, cell, qubit.phase_cell, 0, 0, 0, factor))
        qubit.phase_varies = True

    def _run_gate(self, event: Event, side_by_side: bool) -> None:
        before = [self._idling(qubit, event) for qubit in event.qubits]
        if event.name not in _DIAGONAL:
            now = (event.start + event.end) // 2
            for qubit in event.qubits:
                for coupler in self._couplers[qubit]:
                    self._couple(coupler, now)
            for qubit in event.qubits:
                self._rotate_z(qubit, now)
        waited = before[0] if len(before) == 1 else np.kron(before[1], before[0])
        self._apply(self._gate(event.name, event.qubits, side_by_side) @ waited, event.qubits)

    def _noisy_gate(self, name: str, qubits: tuple[int, ...], side_by_side: bool) -> NDArray:
        coupler = min(qubits), max(qubits)
        excess = self._noise.layered_error[coupler] if side_by_side else 0
        over_rotation = self._noise.over_rotation.get(coupler, 0)
        return channels.noisy_gate(self._calibration, name, qubits, excess, over_rotation)

    def _idling(self, number: int, until: Event) -> NDArray:
        """A qubit's decay since its last gate."""
        qubit, noise = self._qubits[number], self._noise
        seconds = 0 if qubit.idle_since is None else (until.start - qubit.idle_since) * TICK
        qubit.idle_since = until.end
        return channels.relaxation(
            seconds * noise.idle_relaxation[number], seconds * noise.idle_dephasing[number]
        )

    def _couple(self, coupler: tuple[int, int], now: int) -> None:
        """Apply the phase that ZZ has given to |11⟩ since either qubit's last gate."""
        angle = self._noise.zz[coupler] * (now - self._coupled_at.get(coupler, now)) * TICK
        self._coupled_at[coupler] = now
        if not angle:
            return
        one, other = (self._qubits[qubit] for qubit in coupler)
        one.phase += angle / 2
        other.phase += angle / 2
        if one.first == other.first:
            self._apply(channels.zz_rotation(-angle / 2), coupler)
        else:
            self._add_cell(one, other.first + 3 * other.stride, -angle / 2)
            self._add_cell(other, one.first + 3 * one.stride, -angle / 2)

    def _rotate_z(self, number: int, now: int) -> None:
        """Apply all that has rotated a qubit about Z since this was last done."""
        qubit = self._qubits[number]
        if qubit.rotated_at is not None:
            qubit.phase += self._noise.detuning[number] * (now - qubit.rotated_at) * TICK
        if qubit.phase or qubit.phase_varies:
            self._steps.append(
                (ROTATE_Z, qubit.phase_cell, qubit.first, qubit.size, qubit.stride, 0, qubit.phase)
            )
        qubit.phase, qubit.phase_varies, qubit.rotated_at = 0.0, False, now

    def _readout(self, number: int) -> NDArray:
        qubit, factor = self._calibration.qubits[number], 1 + self._noise.readout_drift[number]
        # Drift can make a reading worthless, but cannot turn it around.
        flips = (min(factor * flip, max(flip, 0.5)) for flip in (qubit.zero_to_one, qubit.one_to_zero))
        return channels.readout(*flips)

    def _apply(self, matrix: NDArray, numbers: tuple[int, ...]) -> None:
        qubit = self._qubits[numbers[0]]
        second_stride = self._qubits[numbers[1]].stride if len(numbers) == 2 else 0
        self._steps.append(
            (MATRIX, len(self._matrices), qubit.first, qubit.size, qubit.stride, second_stride, 0)
        )
        self._matrices.append(matrix)


def _is_linear(angle: ParameterExpression) -> bool:
    slopes = (angle.gradient(parameter) for parameter in angle.parameters)
    return not any(isinstance(slope, ParameterExpression) and slope.parameters for slope in slopes)


def _overlapping(events: list[Event]) -> set[Event]:
    """The events that run while another of them does."""
    events = sorted(events, key=lambda event: event.start)
    busy_until = list(accumulate((event.end for event in events), max))
    return {
        event
        for index, event in enumerate(events)
        if (index and event.start < busy_until[index - 1])
        or (index + 1 < len(events) and events[index + 1].start < event.end)
    }
