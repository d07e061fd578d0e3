"""The Pauli tape: a noisy circuit as straight-line arithmetic on the Pauli terms that matter.

A pass from the observables finds the terms that they depend on. A pass from the start then records the
arithmetic of those that can be nonzero. Every instruction is `out = α·cos·left + β·sin·right`, with the cos
and sin of its block's rotation, or 1 and 1 in a fixed block.
"""

from typing import Any, NamedTuple

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.simulators.fast.engine import Engine, angle_terms
from quanvo_circuits.simulators.fast.simd.threads import launch
from quanvo_circuits.simulators.fast.steps import Rotation
from quanvo_circuits.simulators.fast.tape import playback
from quanvo_circuits.simulators.fast.tape.playback import ONE, ZERO
from quanvo_circuits.simulators.fast.tape.transfer import Block, split, transfer_blocks
from quanvo_circuits.simulators.fast.terms import LANES, Terms, flat_terms, terms

MAX_TERMS = 2**20
MAX_MULTIPLY_ADDS = 2**25

_LEAST_FOLDED = 4096  # instructions; a shorter tape is over before folding would pay
_COST_OF_WIDE_STRINGS = 16  # past 31 qubits they are Python's integers


class TooLarge(Exception):
    """The tape would pass its limits. The text says what it would need."""


class Tape(NamedTuple):
    """The instructions that run one circuit, as the kernels read them."""

    operands: Array  # rows of registers (out, left, right)
    weights: Array  # rows of (α, β)
    runs: Array  # rows of (first instruction, end, rotation or −1)
    rotations: Terms
    outputs: Terms
    registers: int
    rotating: int  # instructions that belong to rotations


class _FoldingEngine(Engine):
    """Plays the end of its tape only once if all bindings agree there, as a layer's rows do in its weights.

    That end is a linear map, which one pass backward finds for eight outputs at a time. Values then depend on
    the rest of the batch in their last digit, so the chances from which shots are drawn are never folded.
    """

    def values(self, bindings: Array) -> Array:
        tape, blocks, passes = Tape(*self.instructions), -(-len(bindings) // LANES), -(-self.outputs // LANES)
        if blocks < 4 * passes:
            return super().values(bindings)
        varies = np.append((bindings != bindings[0]).any(axis=0)[tape.rotations.columns], False)
        cut = np.flatnonzero(varies[tape.runs[:, 2]]).max(initial=-1) + 1  # the first run that all rows share
        head = int(tape.runs[cut - 1, 1]) if cut else 0
        folded = head + tape.registers * self.outputs // 2
        if 2 * folded > len(tape.operands):
            return super().values(bindings)

        bindings, units = np.require(bindings, np.float64, ["C", "W"]), np.eye(self.outputs)
        tail = tape._replace(runs=tape.runs[cut:])
        matrix = np.hstack([playback.fold(bindings[:1], units, block, tail) for block in range(passes)])
        live, columns = np.flatnonzero(matrix.any(axis=1)), range(self.outputs)
        start = tape._replace(runs=tape.runs[:cut], outputs=terms(columns, columns, np.ones(self.outputs)))
        values = np.zeros((len(bindings), self.outputs))
        seconds = len(bindings) * self.seconds * folded / self.work
        matrix = np.ascontiguousarray(matrix[live, : self.outputs])
        launch(playback.forward_folded, blocks, seconds, bindings, values, start, live, matrix)
        return values


class _Entries(NamedTuple):
    """A block's matrix by rows, without its zeros."""

    counts: Array
    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, block: Block) -> "_Entries":
        rows, columns = np.nonzero(block.matrix)
        if block.rotation:  # cos before sin
            columns = columns[np.lexsort((rows != columns, rows))]
        counts = np.bincount(rows, minlength=len(block.matrix))
        return cls(counts, np.cumsum(counts) - counts, columns, block.matrix[rows, columns])

    def expand(self, rows: Array) -> tuple[Array, Array]:
        """For every entry of each of these rows: the row's position in `rows`, and the entry."""
        counts = self.counts[rows]
        owners = np.repeat(np.arange(len(rows)), counts)
        return owners, np.arange(len(owners)) + (self.starts[rows] + counts - np.cumsum(counts))[owners]


class _Link(NamedTuple):
    block: Block
    entries: _Entries
    rows: Array  # the matrix row of each term after the block
    sources: Array  # for each of their entries, the term before the block


def pauli_tape(compiled: Compiled, distribution: bool, limit: int) -> Engine:
    """Record the engine for a circuit with or without noise. Its outputs are those of `state_vector`.

    Raises `TooLarge` as soon as the first pass meets more than `limit` multiply-adds or `MAX_TERMS` terms.
    """
    qubits = compiled.circuit.num_qubits
    dtype = np.int64 if qubits < 32 else object
    if distribution:
        wires = len(compiled.measured)
        count = 2**wires
        if count > MAX_TERMS:
            raise TooLarge(f"2^{wires} Pauli terms for the outcomes, and the limit is {MAX_TERMS:,}")
        strings, columns, weights = np.zeros(1, dtype), np.arange(count), np.ones(count)
        for qubit in compiled.measured:
            strings = np.concatenate([strings, strings | 3 << 2 * qubit])
    else:
        count = len(compiled.exact_observables)
        masks, columns, weights = flat_terms(compiled.exact_observables)
        strings = np.array([3 * int(f"{mask:b}", 4) for mask in masks.tolist()], dtype)
    strings, positions = np.unique(strings, return_inverse=True)
    links = _reach_back(transfer_blocks(compiled, distribution), strings, limit)

    recorder = _Recorder()
    while links:
        recorder.add(links.pop())
    results = recorder.values[positions]
    operands = np.concatenate(recorder.operands)
    registers = playback.allocate(operands, results)
    runs = np.array(recorder.runs, np.int64).reshape(-1, 3)
    tape = Tape(
        operands,
        np.concatenate(recorder.weights),
        runs,
        angle_terms(recorder.rotations),
        terms(results, columns, weights * recorder.scales[positions]),
        registers,
        int((runs[:, 1] - runs[:, 0]) @ (runs[:, 2] >= 0)),
    )
    work = len(operands) + 16 * len(runs) + 4 * len(results)
    kind = Engine if distribution or len(operands) < _LEAST_FOLDED else _FoldingEngine
    return kind(tape, playback.forward, playback.backward, count, work)


def _reach_back(blocks: list[Block], strings: Array, limit: int) -> list[_Link]:
    """Find the terms that each block must compute, from the last block to the first."""
    links: list[_Link] = []
    left = limit
    for block in reversed(blocks):
        entries, (rows, rest) = _Entries.of(block), split(strings, block.qubits)
        left -= entries.counts[rows].sum() * (_COST_OF_WIDE_STRINGS if strings.dtype == object else 1)
        if left < 0 or len(strings) > MAX_TERMS:
            passed = f"{limit:,} multiply-adds" if left < 0 else f"{MAX_TERMS:,} terms"
            progress = f"{len(links):,} of {len(blocks):,} steps"
            raise TooLarge(f"{len(strings):,} Pauli terms after {progress}, and pass the limit of {passed}")
        columns = entries.columns.astype(strings.dtype)
        spread: Any = sum((columns >> 2 * place & 3) << 2 * qubit for place, qubit in enumerate(block.qubits))
        owners, entry = entries.expand(rows)
        strings, sources = np.unique(rest[owners] | spread[entry], return_inverse=True)
        links.append(_Link(block, entries, rows, sources.astype(np.int32)))
    return links


class _Recorder:
    """Each term is `scale · value`, where the values are numbered: 0, 1, then the instructions' results."""

    def __init__(self) -> None:
        self.values, self.scales = np.array([ONE]), np.ones(1)
        self.operands, self.weights = [np.empty((0, 3), np.uint32)], [np.empty((0, 2))]
        self.runs: list[tuple[int, int, int]] = []
        self.rotations: list[Rotation] = []
        self._length = 0

    def add(self, link: _Link) -> None:
        owners, entry = link.entries.expand(link.rows)
        values, scales = self.values[link.sources], self.scales[link.sources] * link.entries.values[entry]
        live = values != ZERO
        if link.block.rotation:  # a row keeps both its entries, which tells cos from sin, unless both are 0
            live = np.bincount(owners, live, len(link.rows))[owners] > 0
        owners, values, scales = owners[live], values[live], scales[live]

        # Each entry after a row's first adds its term to the sum so far, which it then stands for.
        right = np.flatnonzero(owners[1:] == owners[:-1]) + 1
        operands, weights = np.empty((len(right), 3), np.uint32), np.empty((len(right), 2))
        operands[:, 2], weights[:, 1] = values[right], scales[right]
        operands[:, 0] = values[right] = np.arange(len(right)) + self._length + ONE + 1
        scales[right] = 1.0
        operands[:, 1], weights[:, 0] = values[right - 1], scales[right - 1]

        self.values, self.scales = np.full(len(link.rows), ZERO), np.zeros(len(link.rows))
        self.values[owners], self.scales[owners] = values, scales  # a row's last entry wins
        if len(right):
            rotation = link.block.rotation
            self.runs.append(
                (self._length, self._length + len(right), len(self.rotations) if rotation else -1)
            )
            self.rotations += [rotation] if rotation else []
            self.operands.append(operands)
            self.weights.append(weights)
            self._length += len(right)
