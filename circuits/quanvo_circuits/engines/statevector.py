"""A batched state vector for ideal gates.

CX moves no amplitude. It only changes which bits of the index stand for a qubit: the qubit's value is the
parity of the index under its `value` mask, and XOR with its `flip` mask changes that qubit alone. All the
one-qubit gates between two CX are multiplied into one unit quaternion w − i(xX + yY + zZ), per binding.
"""

from typing import NamedTuple

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.compiling import Compiled
from quanvo_circuits.engines import amplitudes
from quanvo_circuits.engines.engine import Engine, Terms, angle_terms, observable_terms, terms
from quanvo_circuits.engines.steps import Fixed, Turn, parts, steps

MAX_QUBITS = 20

_SECONDS_PER_AMPLITUDE = 2e-10
_SECONDS_PER_FACTOR = 2e-9


class Program(NamedTuple):
    passes: Array  # rows of (flip mask, value mask, amplitudes in use, first factor, end of factors)
    factors: Array  # a fixed quaternion, or a turn's axis
    turn_of_factor: Array  # −1 for a fixed one
    turns: Terms
    outputs: Terms
    qubits: int
    of_parities: bool  # whether the outputs are read from the means of Z products, not from probabilities


def state_vector(compiled: Compiled, distribution: bool) -> Engine:
    """Its outputs are the observables' means as they are read, or each outcome's probability before that."""
    qubits = compiled.circuit.num_qubits
    builder = _Builder(qubits)
    for step in steps(compiled):
        builder.add(step)  # type: ignore[arg-type]
    for qubit in range(qubits):
        builder.flush(qubit)

    if distribution:
        indices, count = np.arange(2**qubits), 2 ** len(compiled.measured)
        outcomes = np.zeros_like(indices)
        for wire, qubit in enumerate(compiled.measured):
            outcomes[np.bitwise_count(indices & builder.values[qubit]) % 2 == 1] += 1 << wire
        outputs = terms(indices, outcomes, np.ones(len(indices)))
    else:
        masks, columns, weights = observable_terms(compiled)
        places, count = np.zeros(len(masks), np.int64), len(compiled.exact_observables)
        for qubit, value in enumerate(builder.values):
            places ^= (np.array(masks, np.int64) >> qubit & 1) * value
        outputs = terms(places, columns, weights)

    program = Program(
        np.array(builder.passes, np.int64).reshape(-1, 5),
        np.array(builder.factors, np.float64).reshape(-1, 4),
        np.array(builder.turn_of_factor, np.int64),
        angle_terms(builder.turns),
        outputs,
        qubits,
        not distribution,
    )
    seconds = _SECONDS_PER_AMPLITUDE * (program.passes[:, 2].sum() + qubits * 2**qubits)
    seconds += _SECONDS_PER_FACTOR * (len(program.factors) + len(outputs.places) + 1)
    return Engine(program, amplitudes.forward, amplitudes.backward, count, float(seconds))


class _Builder:
    def __init__(self, qubits: int) -> None:
        self.flips = [1 << qubit for qubit in range(qubits)]
        self.values = self.flips.copy()
        self.passes: list[tuple[int, ...]] = []
        self.factors: list[Array] = []
        self.turn_of_factor: list[int] = []
        self.turns: list[Turn] = []
        self._waiting: list[list[Turn | Array]] = [[] for _ in range(qubits)]
        self._in_use = 1  # every amplitude past these is still 0

    def add(self, step: Turn | Fixed) -> None:
        if isinstance(step, Turn):
            self._waiting[step.qubit].append(step)
        elif len(step.qubits) == 1:
            waiting, matrix = self._waiting[step.qubits[0]], step.gate.to_matrix()
            waiting.append(
                matrix @ waiting.pop() if waiting and not isinstance(waiting[-1], Turn) else matrix
            )
        elif step.gate.name == "cx":
            control, target = step.qubits
            self.flush(control)
            self.flush(target)
            self.flips[control] ^= self.flips[target]
            self.values[target] ^= self.values[control]
        else:
            for part in parts(*step):
                self.add(part)

    def flush(self, qubit: int) -> None:
        if not self._waiting[qubit]:
            return
        first = len(self.factors)
        for factor in self._waiting[qubit]:
            if isinstance(factor, Turn):
                self.factors.append(np.eye(4)[factor.axis])
                self.turn_of_factor.append(len(self.turns))
                self.turns.append(factor)
            else:
                self.factors.append(_quaternion(factor))
                self.turn_of_factor.append(-1)
        self._waiting[qubit] = []
        self._in_use = max(self._in_use, 1 << self.flips[qubit].bit_length())
        self.passes.append((self.flips[qubit], self.values[qubit], self._in_use, first, len(self.factors)))


def _quaternion(unitary: Array) -> Array:
    top, bottom = unitary[:, 0] / np.sqrt(np.linalg.det(unitary))
    return np.array([top.real, -bottom.imag, bottom.real, -top.imag])
