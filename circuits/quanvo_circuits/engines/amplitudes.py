"""The state vector's kernels. Amplitude i has its real part at 2i and its imaginary part at 2i + 1."""

from typing import Any, TypeAlias

from numba.extending import intrinsic

from quanvo_circuits.arrays import Array
from quanvo_circuits.engines.engine import read_angles, read_rows, write_rows
from quanvo_circuits.engines.jit import kernel
from quanvo_circuits.engines.lanes import Lanes, half_angle, load, spread, store, zeros

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]  # a quaternion, or a pair of amplitudes


@kernel
def forward(start: int, stop: int, bindings: Array, values: Array, program: Any) -> None:
    size = 1 << program.qubits
    state, weights = zeros(2 * size), zeros(size)
    angles, halves = zeros(len(program.turns.places)), zeros(2 * len(program.turns.places))
    for block in range(start, stop):
        read_angles(bindings, block, program.turns, angles)
        _prepare(program, angles, halves, state)
        for index in range(size):
            real, imaginary = load(state, 2 * index), load(state, 2 * index + 1)
            store(weights, index, real * real + imaginary * imaginary)
        if program.of_parities:
            _walsh(weights, size)
        write_rows(values, block, program.outputs, weights)


@kernel
def backward(
    start: int, stop: int, bindings: Array, d_values: Array, d_bindings: Array, program: Any
) -> None:
    """The adjoint method: the state and its cotangent go back through the gates together."""
    size = 1 << program.qubits
    state, adjoint, weights = zeros(2 * size), zeros(2 * size), zeros(size)
    final = zeros(2 * size) if len(d_values) > 1 else state
    angles, halves = zeros(len(program.turns.places)), zeros(2 * len(program.turns.places))
    d_angles = zeros(len(angles))
    for block in range(start, stop):
        read_angles(bindings, block, program.turns, angles)
        _prepare(program, angles, halves, final)
        for cotangent in range(len(d_values)):
            for index in range(size):
                store(weights, index, 0.0)
            read_rows(d_values[cotangent], block, program.outputs, weights)
            if program.of_parities:
                _walsh(weights, size)
            for part in range(2 * size):
                store(state, part, load(final, part))
                store(adjoint, part, load(final, part) * load(weights, part >> 1))
            for step in range(len(program.passes) - 1, -1, -1):
                _undo(program, step, halves, state, adjoint, d_angles)
            write_rows(d_bindings[cotangent], block, program.turns, d_angles)


@kernel
def _prepare(program: Any, angles: Array, halves: Array, state: Array) -> None:
    for turn in range(len(angles)):
        cosine, sine = half_angle(load(angles, turn))
        store(halves, 2 * turn, cosine)
        store(halves, 2 * turn + 1, sine)
    for part in range(len(state)):
        store(state, part, 0.0 if part else 1.0)
    for step in range(len(program.passes)):
        flip, value, size, first, end = _pass(program, step)
        gate = _gate(program, first, end, halves)
        for pair in range(size >> 1):
            zero = _zero_of(pair, flip, value)
            _put(state, zero, flip, _applied(gate, _get(state, zero, flip)))


@kernel
def _undo(program: Any, step: int, halves: Array, state: Array, adjoint: Array, d_angles: Array) -> None:
    flip, value, size, first, end = _pass(program, step)
    inverse = _inverse(_gate(program, first, end, halves))
    # Im⟨adjoint|σ|state⟩ is the derivative of a turn about σ that comes after the whole gate.
    x = y = z = spread(0.0)
    for pair in range(size >> 1):
        zero = _zero_of(pair, flip, value)
        a, b, c, d = ket = _get(state, zero, flip)
        e, f, g, h = bra = _get(adjoint, zero, flip)
        x += e * d - f * c + g * b - h * a
        y += g * a + h * b - e * c - f * d
        z += e * b - f * a - g * d + h * c
        _put(state, zero, flip, _applied(inverse, ket))
        _put(adjoint, zero, flip, _applied(inverse, bra))
    for index in range(end - 1, first - 1, -1):
        axis, turn = program.factors[index], program.turn_of_factor[index]
        if turn >= 0:
            store(d_angles, turn, x * axis[1] + y * axis[2] + z * axis[3])
        factor = _factor(program, index, halves)
        _, x, y, z = _product(_inverse(factor), _product((spread(0.0), x, y, z), factor))


@kernel
def _walsh(values: Array, size: int) -> None:
    bit = 1
    while bit < size:
        for pair in range(size >> 1):
            low = pair + (pair & -bit)
            left, right = load(values, low), load(values, low + bit)
            store(values, low, left + right)
            store(values, low + bit, left - right)
        bit <<= 1


@intrinsic
def _count_bits(_: Any, number: Any) -> Any:
    return number(number), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def _zero_of(pair: int, flip: int, value: int) -> int:
    """The index in a pair at which the qubit is 0."""
    index = pair + (pair & -(flip & -flip))
    return index ^ flip & -(_count_bits(index & value) & 1)


@kernel
def _pass(program: Any, step: int) -> tuple[int, int, int, int, int]:
    row = program.passes[step]
    return row[0], row[1], row[2], row[3], row[4]


@kernel
def _get(state: Array, zero: int, flip: int) -> Four:
    one = zero ^ flip
    return load(state, 2 * zero), load(state, 2 * zero + 1), load(state, 2 * one), load(state, 2 * one + 1)


@kernel
def _put(state: Array, zero: int, flip: int, pair: Four) -> None:
    store(state, 2 * zero, pair[0])
    store(state, 2 * zero + 1, pair[1])
    store(state, 2 * (zero ^ flip), pair[2])
    store(state, 2 * (zero ^ flip) + 1, pair[3])


@kernel
def _applied(gate: Four, pair: Four) -> Four:
    (w, x, y, z), (a, b, c, d) = gate, pair
    return (
        w * a + z * b - y * c + x * d,
        w * b - z * a - y * d - x * c,
        y * a + x * b + w * c - z * d,
        y * b - x * a + w * d + z * c,
    )


@kernel
def _gate(program: Any, first: int, end: int, halves: Array) -> Four:
    gate = _factor(program, first, halves)
    for index in range(first + 1, end):
        gate = _product(_factor(program, index, halves), gate)
    return gate


@kernel
def _factor(program: Any, index: int, halves: Array) -> Four:
    fixed, turn = program.factors[index], program.turn_of_factor[index]
    if turn < 0:
        cosine, sine = spread(fixed[0]), spread(1.0)
    else:
        cosine, sine = load(halves, 2 * turn), load(halves, 2 * turn + 1)
    return cosine, sine * fixed[1], sine * fixed[2], sine * fixed[3]


@kernel
def _product(later: Four, earlier: Four) -> Four:
    (w, x, y, z), (a, b, c, d) = later, earlier
    return (
        w * a - x * b - y * c - z * d,
        w * b + x * a + y * d - z * c,
        w * c - x * d + y * a + z * b,
        w * d + x * c - y * b + z * a,
    )


@kernel
def _inverse(gate: Four) -> Four:
    return gate[0], gate[1] * -1.0, gate[2] * -1.0, gate[3] * -1.0
