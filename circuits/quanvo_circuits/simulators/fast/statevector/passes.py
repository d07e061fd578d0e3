"""From a block of bindings to the gate of each pass, and from the passes' slopes back to the angles."""

from typing import Any, NamedTuple

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner, kernel
from quanvo_circuits.simulators.fast.simd.functions import cos, sin
from quanvo_circuits.simulators.fast.simd.lanes import load, spread, store, total, zeros
from quanvo_circuits.simulators.fast.statevector.quaternions import (
    Four,
    inverse,
    product,
    put,
)
from quanvo_circuits.simulators.fast.terms import reduced


class Work(NamedTuple):
    """What one block of bindings is computed in."""

    angles: Array
    halves: Array  # the cosine and sine of half of each angle
    gates: Array  # each pass's quaternion where its control is 0, and where it is 1


@kernel
def new_work(schedule: Any, like: Array) -> Work:
    places, columns, weights = schedule.shared_rotations
    angles = zeros(len(schedule.rotations.places) + len(places), like)
    for term in range(len(places)):
        store(angles, places[term], reduced(schedule.shared[columns[term]] * weights[term]))
    return Work(angles, zeros(2 * len(angles), like), zeros(8 * len(schedule.passes), like))


@inner
def multiply(factors: Array, step: Any, angles: Array, halves: Array, gates: Array) -> None:
    """Multiply a pass's factors into one gate for each value of its control."""
    for factor in factors[step.first : step.end]:
        if factor.rotation >= 0:
            cosine, _, sine, _ = about_y(angles, factor.rotation)
            store(halves, 2 * factor.rotation, cosine)
            store(halves, 2 * factor.rotation + 1, sine)
    for on in range(2 if step.control else 1):
        gate = _quaternion(factors[step.first], halves, 1.0)
        for factor in factors[step.first + 1 : step.end]:
            gate = product(_quaternion(factor, halves, _mirror(factor, step, on)), gate)
        put(gates, 2 * on, 2 * on + 1, gate)


@inner
def add_slopes(factors: Array, step: Any, halves: Array, sums: Array, d_angles: Array) -> None:
    """Carry a pass's slopes back through its factors. Each rotation takes the part along its axis."""
    for on in range(2 if step.control else 1):
        x, y, z = load(sums, 3 * on), load(sums, 3 * on + 1), load(sums, 3 * on + 2)
        for index in range(step.end - 1, step.first - 1, -1):
            factor = factors[index]
            mirror = _mirror(factor, step, on)
            if factor.rotation >= 0:
                slope = x * factor.x + y * (factor.y * mirror) + z * (factor.z * mirror)
                store(d_angles, factor.rotation, load(d_angles, factor.rotation) + slope)
            if index > step.first:
                gate = _quaternion(factor, halves, mirror)
                _, x, y, z = product(inverse(gate), product((spread(sums, 0.0), x, y, z), gate))


@inner
def _mirror(factor: Any, step: Any, on: int) -> float:
    """Give −1 where CX has flipped the qubit for this factor, which mirrors its Y and Z parts."""
    return -1.0 if on and factor.value != step.value else 1.0


@inner
def _quaternion(factor: Any, halves: Array, mirror: float) -> Four:
    if factor.rotation < 0:
        cosine, sine = spread(halves, factor.w), spread(halves, 1.0)
    else:
        cosine, sine = load(halves, 2 * factor.rotation), load(halves, 2 * factor.rotation + 1)
    return cosine, sine * factor.x, sine * (factor.y * mirror), sine * (factor.z * mirror)


@inner
def about_y(angles: Array, index: int) -> Four:
    half = 0.5 * load(angles, index)
    return cos(half), spread(angles, 0.0), sin(half), spread(angles, 0.0)


@kernel
def shared_gradient(schedule: Any, d_angles: Array) -> Array:
    """Add up the gradient of the shared values over all lanes."""
    shared = schedule.shared_rotations
    d_shared = np.zeros(len(schedule.shared))
    for term in range(len(shared.places)):
        d_shared[shared.columns[term]] += shared.weights[term] * total(load(d_angles, shared.places[term]))
    return d_shared
