"""One-qubit gates as unit quaternions w − i(xX + yY + zZ), acting on pairs of amplitudes."""

from typing import TypeAlias

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner
from quanvo_circuits.simulators.fast.simd.lanes import Lanes, load, store

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]  # a quaternion, or a pair of complex amplitudes


@inner
def get(values: Array, first: int, second: int) -> Four:
    """Load the two complex numbers at these indices. A quaternion takes two that are neighbours."""
    return (
        load(values, 2 * first),
        load(values, 2 * first + 1),
        load(values, 2 * second),
        load(values, 2 * second + 1),
    )


@inner
def put(values: Array, first: int, second: int, four: Four) -> None:
    store(values, 2 * first, four[0])
    store(values, 2 * first + 1, four[1])
    store(values, 2 * second, four[2])
    store(values, 2 * second + 1, four[3])


@inner
def applied(gate: Four, pair: Four) -> Four:
    (w, x, y, z), (a, b, c, d) = gate, pair
    return (
        w * a + z * b - y * c + x * d,
        w * b - z * a - y * d - x * c,
        y * a + x * b + w * c - z * d,
        y * b - x * a + w * d + z * c,
    )


@inner
def slopes(ket: Four, bra: Four) -> tuple[Lanes, Lanes, Lanes]:
    """Find Im⟨bra|σ|ket⟩ for X, Y and Z: the derivatives of rotations about them, were they to come next."""
    (a, b, c, d), (e, f, g, h) = ket, bra
    return e * d - f * c + g * b - h * a, g * a + h * b - e * c - f * d, e * b - f * a - g * d + h * c


@inner
def product(later: Four, earlier: Four) -> Four:
    (w, x, y, z), (a, b, c, d) = later, earlier
    return (
        w * a - x * b - y * c - z * d,
        w * b + x * a + y * d - z * c,
        w * c - x * d + y * a + z * b,
        w * d + x * c - y * b + z * a,
    )


@inner
def inverse(gate: Four) -> Four:
    return gate[0], gate[1] * -1.0, gate[2] * -1.0, gate[3] * -1.0
