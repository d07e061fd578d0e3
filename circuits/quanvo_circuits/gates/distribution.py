"""The chances of some wires' outcomes, as the outputs of a circuit."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.gates.readout import PERFECT, Readout


class Distribution(NamedTuple):
    """Output i is the chance that `wires[j]` reads as bit j of i, for every j.

    The chances then pass through `maps`, one for each bit. A map may apply a readout error or undo one.
    """

    wires: tuple[int, ...]
    maps: tuple[Readout, ...]

    def after(self, readouts: Sequence[Readout]) -> Self:
        """Put a map in front of each bit's own. `readouts` has one for every wire of the circuit."""
        pairs = zip(self.wires, self.maps, strict=True)
        return self._replace(maps=tuple(readouts[wire].then(own) for wire, own in pairs))

    def mapped(self, chances: Array) -> Array:
        """Apply the maps to (…, outcomes), one bit at a time."""
        return _by_bit(self._matrices(), chances)

    def pullback(self, d_outputs: Array) -> Array:
        """Pull the gradient of `mapped` back to that of its argument."""
        return _by_bit({bit: matrix.T for bit, matrix in self._matrices().items()}, d_outputs)

    def counts(self, samples: Array) -> Array:
        """Count the outcomes in samples (bindings, shots) of all the circuit's wires."""
        size = 2 ** len(self.wires)
        places = size * np.arange(len(samples))[:, None]
        for bit, wire in enumerate(self.wires):
            places = places + ((samples >> wire & 1) << bit).astype(np.intp)
        return np.bincount(places.ravel(), minlength=len(samples) * size).reshape(-1, size)

    def estimate(self, counts: Array, shots: int) -> tuple[Array, Array]:
        """Find the outputs and their variances from counts (bindings, outcomes)."""
        frequencies = counts / shots
        means = self.mapped(frequencies)
        squares = _by_bit({bit: matrix**2 for bit, matrix in self._matrices().items()}, frequencies)
        return means, np.maximum(squares - means**2, 0) / max(shots - 1, 1)

    def _matrices(self) -> dict[int, Array]:
        """Write each map that changes anything as a matrix from the true bit to the bit that is read."""
        return {
            bit: (1 + np.outer([1, -1], [offset + scale, offset - scale])) / 2
            for bit, (scale, offset) in enumerate(self.maps)
            if (scale, offset) != PERFECT
        }


def _by_bit(matrices: dict[int, Array], values: Array) -> Array:
    for bit, ((a, b), (c, d)) in matrices.items():
        zero, one = values.reshape(-1, 2, 2**bit).swapaxes(0, 1)
        values = np.stack([a * zero + b * one, c * zero + d * one], axis=1).reshape(values.shape)
    return values
