"""A batched state vector for ideal gates.

CX moves no amplitude. It only changes which bits of the index stand for a qubit: the qubit's value is the
parity of the index under its `value` mask, and XOR with its `flip` mask changes that qubit alone. All the
one-qubit gates between two CX are multiplied into one unit quaternion w − i(xX + yY + zZ) per binding, and
take one pass over the state. So do gates on one qubit with CX onto it between them: any gates if the control
is always the same, as in a controlled rotation, and RY gates under any controls, as in an encoding.

CZ takes no pass either. It is carried through CX gates until the next pass on one of its qubits, which
applies the sign. One that is left at the end changes no outcome.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import compress, groupby
from operator import xor
from typing import Any, NamedTuple

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.simulators.fast.engine import Engine
from quanvo_circuits.simulators.fast.statevector import amplitudes, wide
from quanvo_circuits.simulators.fast.steps import Fixed, Rotation, Step, X, Y, Z, steps
from quanvo_circuits.simulators.fast.terms import Terms, flat_terms, terms

MAX_QUBITS = 20
WIDE_QUBITS = 14  # from here on, a state for each lane no longer fits the processor's cache

_PASSES_PER_MULTIPLEXED = 6  # what one costs
_FACTOR = np.dtype(
    [("w", float), ("x", float), ("y", float), ("z", float), ("rotation", int), ("value", int)]
)


class _Pass(NamedTuple):
    flip: int
    value: int
    size: int  # every amplitude past these is still 0
    first: int  # factor
    end: int
    multiplexed: int
    sign: int  # the parity under this mask negates the qubit's 1 beforehand
    shared: int  # whether the gate is the same for all bindings
    control: int = 0  # the mask by which the `value` of some factors differs from the pass's


class Schedule(NamedTuple):
    """The passes over the state that run one circuit, as the kernels read them."""

    passes: Array  # records with the fields of `_Pass`
    factors: Array  # records: a rotation's axis, or a fixed quaternion where `rotation` is −1
    rotations: Terms
    shared_rotations: Terms  # their columns are those of `shared`
    shared: Array  # values that all bindings have in common
    outputs: Terms
    qubits: int
    of_parities: bool  # whether the outputs are read from the means of Z products, not from probabilities


def state_vector(compiled: Compiled, distribution: bool, own: Iterable[Step] | None = None) -> Engine:
    """Build the engine for a circuit with ideal gates.

    Its outputs are the observables' means as they are read, or with `distribution` the chance of each outcome
    before readout error. `own` takes the place of its steps, and there slot −1 − i stands for `shared[i]`.
    """
    qubits = compiled.circuit.num_qubits
    builder = _Builder(qubits)
    for step in steps(compiled, only_cx_cz=True) if own is None else own:
        builder.add(step)  # type: ignore[arg-type]
    passes = np.array(builder.finish(), [(field, int) for field in _Pass._fields])

    if distribution:
        indices, count = np.arange(2**qubits), 2 ** len(compiled.measured)
        outcomes = np.zeros_like(indices)
        for wire, qubit in enumerate(compiled.measured):
            outcomes[np.bitwise_count(indices & builder.values[qubit]) % 2 == 1] += 1 << wire
        outputs = terms(indices, outcomes, np.ones(len(indices)))
    else:
        masks, columns, weights = flat_terms(compiled.exact_observables)
        places, count = np.zeros_like(masks), len(compiled.exact_observables)
        for qubit, value in enumerate(builder.values):
            places ^= (masks >> qubit & 1) * value
        outputs = terms(places, columns, weights)

    factors = np.array(builder.factors, _FACTOR)
    places = np.arange(len(builder.rotations))
    slots, scales = np.reshape([(each.slot, each.scale) for each in builder.rotations], (-1, 2)).T
    shared = slots < 0
    rotations = terms(places[~shared], slots[~shared], scales[~shared])
    shared_rotations = terms(places[shared], -1 - slots[shared], scales[shared])
    schedule = Schedule(
        passes, factors, rotations, shared_rotations, np.zeros(0), outputs, qubits, not distribution
    )
    work = passes["size"] @ np.where(passes["multiplexed"], _PASSES_PER_MULTIPLEXED, 1)
    work += qubits * 2**qubits // 2 + 16 * len(factors) + 4 * len(outputs.places)
    kernels: Any = wide if qubits >= WIDE_QUBITS and not passes["multiplexed"].any() else amplitudes
    return Engine(schedule, kernels.forward, kernels.backward, count, int(work))


class _Builder:
    def __init__(self, qubits: int) -> None:
        self.flips = [1 << qubit for qubit in range(qubits)]
        self.values = self.flips.copy()
        self.factors: list[tuple[float, ...]] = []
        self.rotations: list[Rotation] = []
        self._passes: list[_Pass] = []
        self._signs = np.zeros((qubits, qubits), bool)  # the CZ gates that wait, with Z on the diagonal
        self._waiting: list[list[Rotation | Array]] = [[] for _ in range(qubits)]

    def add(self, step: Rotation | Fixed) -> None:
        if isinstance(step, Rotation):
            self._waiting[step.qubit].append(step)
        elif len(step.qubits) == 1:
            waiting, matrix = self._waiting[step.qubits[0]], step.gate.to_matrix()
            if waiting and not isinstance(waiting[-1], Rotation):
                matrix = matrix @ waiting.pop()
            if not np.allclose(matrix, matrix[0, 0] * np.eye(2), rtol=0, atol=1e-15):
                waiting.append(matrix)
        else:
            control, target = step.qubits
            self._flush(control)
            self._flush(target)
            if step.gate.name == "cz":
                self._signs[[control, target], [target, control]] ^= True
            else:
                self._add_cx(control, target)

    def _add_cx(self, control: int, target: int) -> None:
        self.flips[control] ^= self.flips[target]
        self.values[target] ^= self.values[control]
        # The target's old value is now its new one plus the control's, so the control gets its signs too.
        signs = self._signs
        if signs[target].any():
            on_control = signs[control, control] ^ signs[target, target] ^ signs[control, target]
            between = signs[control, target]
            signs[control] ^= signs[target]
            signs[control, [control, target]] = on_control, between
            signs[:, control] = signs[control]

    def finish(self) -> list[_Pass]:
        for qubit in range(len(self.flips)):
            self._flush(qubit)
        passes: list[_Pass] = []
        for flip, group in groupby(self._passes, key=lambda step: step.multiplexed and step.flip):
            run = list(group)
            if flip and len(run) > _PASSES_PER_MULTIPLEXED:
                passes.append(run[0]._replace(end=run[-1].end))
                continue
            for step in run:
                if passes and (joined := _joined(passes[-1], step)):
                    passes[-1] = joined
                else:
                    passes.append(step._replace(multiplexed=False))
        return passes

    def _flush(self, qubit: int) -> None:
        waiting, flip, value = self._waiting[qubit], self.flips[qubit], self.values[qubit]
        if not waiting:
            return
        first = len(self.factors)
        for factor in waiting:
            if isinstance(factor, Rotation):
                self.factors.append(
                    (0, *(factor.axis == axis for axis in (X, Y, Z)), len(self.rotations), value)
                )
                self.rotations.append(factor)
            else:
                top, bottom = factor[:, 0] / np.sqrt(np.linalg.det(factor))
                self.factors.append((top.real, -bottom.imag, bottom.real, -top.imag, -1, value))
        size = max(self._passes[-1].size if self._passes else 1, 1 << flip.bit_length())
        sign = reduce(xor, compress(self.values, self._signs[qubit]), 0)
        self._signs[qubit] = self._signs[:, qubit] = False
        about_y = not sign and all(isinstance(factor, Rotation) and factor.axis == Y for factor in waiting)
        shared = all(factor.slot < 0 for factor in waiting if isinstance(factor, Rotation))
        self._passes.append(_Pass(flip, value, size, first, len(self.factors), about_y, sign, shared))
        waiting.clear()


def _joined(first: _Pass, second: _Pass) -> _Pass | None:
    """Join two passes over the same pairs of amplitudes, if at most one control tells them apart."""
    control = first.value ^ second.value
    if first.flip != second.flip or first.multiplexed or second.sign or len({0, first.control, control}) > 2:
        return None
    return first._replace(
        end=second.end, control=first.control or control, shared=first.shared and second.shared
    )
