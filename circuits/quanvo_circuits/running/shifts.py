"""Gradients from shifted circuits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.gates.seeds import uniform_rows


@dataclass(frozen=True, eq=False)
class ParameterShift:
    """Each slot moves by ±π/2 on its own, which gives its exact derivative."""

    slots: Array

    @property
    def pairs(self) -> int:
        return len(self.slots)

    @property
    def _step(self) -> float:
        return np.pi / 2

    @cached_property
    def _directions(self) -> Array:
        """Shape (patches or 1, pairs, len(slots))."""
        return np.eye(self.pairs)[None]

    def shifted(self, angles: Array) -> Array:
        """Shift (patches, copies, slots) into (patches, copies·pairs·2, slots), each pair side by side."""
        patches, copies, slots = angles.shape
        moves = np.zeros((len(self._directions), 1, self.pairs, 2, slots))
        moves[..., self.slots] = self._directions[:, None, :, None] * [[self._step], [-self._step]]
        return (angles[:, :, None, None] + moves).reshape(patches, copies * self.pairs * 2, slots)

    def gradient(self, means: Array, d_means: Array) -> Array:
        """Pull `d_means` (patches, cotangents, copies, observables) back through the shifted `means`."""
        patches, _, copies, observables = d_means.shape
        means = means.reshape(patches, copies, self.pairs, 2, observables)
        slopes = (means[:, :, :, 0] - means[:, :, :, 1]) / (2 * np.sin(self._step))
        return np.einsum("pfdo,pcfo->pcfd", slopes, d_means)


@dataclass(frozen=True, eq=False)
class Spsa(ParameterShift):
    """All slots move at once, in random directions that differ from patch to patch."""

    directions: int
    sampled: bool
    seed: int
    first_patch: int
    patches: int

    @property
    def pairs(self) -> int:
        return self.directions if len(self.slots) else 0

    @property
    def _step(self) -> float:
        # The other slots' moves damp a derivative by up to cos(step)**len(slots). Under shots a small
        # step would drown in their noise, so a damping of up to 12% is accepted there.
        return (0.5 if self.sampled else 1e-3) / np.sqrt(len(self.slots))

    @cached_property
    def _directions(self) -> Array:
        draws = uniform_rows(self.seed, self.first_patch, self.patches, self.pairs * len(self.slots))
        return np.where(draws < 0.5, -1.0, 1.0).reshape(self.patches, self.pairs, -1)

    def gradient(self, means: Array, d_means: Array) -> Array:
        return super().gradient(means, d_means) @ self._directions[:, None] / self.pairs
