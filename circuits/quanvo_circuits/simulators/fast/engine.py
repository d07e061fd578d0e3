"""What the engines have in common: bindings go through their kernels in blocks, one binding to a lane."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.simulators.fast.simd.threads import launch
from quanvo_circuits.simulators.fast.steps import Rotation
from quanvo_circuits.simulators.fast.terms import LANES, Terms, terms


class Engine(NamedTuple):
    """One circuit's instructions, with the kernels that run them forward and backward."""

    instructions: tuple[Any, ...]
    forward: Callable[..., None]
    backward: Callable[..., None]
    outputs: int
    work: int  # for one binding, in amplitudes updated or instructions run

    @property
    def seconds(self) -> float:
        """A rough time for one binding on one core."""
        return 1e-8 + 2e-10 * self.work

    def values(self, bindings: Array) -> Array:
        """Run the bindings, and give their outputs with shape (bindings, outputs)."""
        values = np.zeros((len(bindings), self.outputs))
        self._launch(self.forward, 1, bindings, values)
        return values

    def pullback(self, bindings: Array, d_values: Array) -> Array:
        """Pull (bindings, cotangents, outputs) back to (bindings, cotangents, slots)."""
        d_bindings = np.zeros((d_values.shape[1], *bindings.shape))
        self._launch(self.backward, 1 + 2 * len(d_bindings), bindings, d_values.swapaxes(0, 1), d_bindings)
        return d_bindings.swapaxes(0, 1)

    def _launch(self, function: Callable[..., None], passes: int, *arrays: Array) -> None:
        blocks = -(-len(arrays[0]) // LANES)
        # numba compiles anew for every layout, dtype and read-only flag.
        plain = [
            a if a.flags.carray and a.dtype == np.float64 else np.array(a, np.float64, order="C")
            for a in arrays
        ]
        launch(function, blocks, blocks * LANES * passes * self.seconds, *plain, self.instructions)


def angle_terms(rotations: Sequence[Rotation]) -> Terms:
    """Map the columns of a binding to each rotation's angle."""
    return terms(
        range(len(rotations)),
        [rotation.slot for rotation in rotations],
        [rotation.scale for rotation in rotations],
    )
