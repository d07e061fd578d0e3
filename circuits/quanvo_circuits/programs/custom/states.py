"""The state x / ‖x‖, signs included, on the gates of the amplitude encoding.

Where two neighbouring amplitudes vanish, an angle of the tree has no effect, and the chain rule through it
would lose their gradient or divide shot noise by zero. So a shift rotates the state itself: slot j stands for
a rotation toward the j-th of the directions that are orthogonal to the state. An output is a sinusoid of that
rotation's angle, like of a gate's, so the shift rule and SPSA apply as they are.
"""

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.programs.quanv.encoding import Encoding

# An exact gradient does pass through the tree, so each pair of amplitudes keeps a least norm. This one
# balances the error that it adds against rounding. Values need only one that is not zero.
_LEAST_NORM_FOR_GRADIENTS = 1e-8
_LEAST_NORM = 1e-100


class States:
    """The unit vectors of rows (patches, length), none of which is all zeros."""

    def __init__(self, encoding: Encoding, rows: Array, for_gradients: bool = False) -> None:
        self._encoding = encoding
        self._least_norm = _LEAST_NORM_FOR_GRADIENTS if for_gradients else _LEAST_NORM
        largest = abs(rows).max(axis=1, keepdims=True).astype(np.float64)  # squares could overflow
        scaled = rows / largest
        norms = np.linalg.norm(scaled, axis=1, keepdims=True)
        self._states, self._inverse_norms = scaled / norms, (1 / largest / norms)[:, None]

    def angles(self) -> Array:
        """Compute the gates' angles, with shape (patches, slots)."""
        return self._encoding.gate_angles(self._tree(self._states)[0])

    def shifted(self, moves: Array) -> Array:
        """Compute the gates' angles for the states rotated by `moves`. Both are (patches, shifts, slots)."""
        directions = self._along_directions(moves)
        sizes = np.linalg.norm(directions, axis=-1, keepdims=True)
        states = np.cos(sizes / 2) * self._states[:, None] + np.sinc(sizes / (2 * np.pi)) / 2 * directions
        levels, _ = self._tree(states.reshape(-1, states.shape[-1]))
        return self._encoding.gate_angles(levels).reshape(moves.shape)

    def pullback_shifts(self, slopes: Array) -> Array:
        """Pull the slopes (patches, cotangents, slots) of `shifted` back to (patches, cotangents, length)."""
        return 2 * self._along_directions(slopes) * self._inverse_norms

    def pullback(self, d_angles: Array) -> Array:
        """Pull the gates' gradient (patches, cotangents, slots) back to (patches, cotangents, length)."""
        d_nodes = np.zeros((*d_angles.shape[:2], 1))  # the root's norm changes no angle
        levels = zip(*self._tree(self._states), self._encoding.to_levels(d_angles), strict=True)
        for angles, norms, d_level in levels:
            cos, sin = np.cos(angles[:, None] / 2), np.sin(angles[:, None] / 2)
            across = 2 * d_level / norms[:, None]
            children = d_nodes * cos - across * sin, d_nodes * sin + across * cos
            d_nodes = np.stack(children, axis=-1).reshape(*d_angles.shape[:2], -1)
        return d_nodes[..., self._encoding.leaves[: self._states.shape[1]]] * self._inverse_norms

    def _tree(self, states: Array) -> tuple[list[Array], list[Array]]:
        """Find each level's angles and norms, from the root down. Only the last level sees signs."""
        nodes = np.zeros((len(states), 2**self._encoding.wires))
        nodes[:, self._encoding.leaves[: states.shape[1]]] = states + 0.0  # −0 would turn an empty pair
        angles, norms = [], []
        while nodes.shape[1] > 1:
            left, right = nodes[:, ::2], nodes[:, 1::2]
            angles.append(2 * np.arctan2(right, left))
            norms.append(nodes := np.maximum(np.sqrt(left**2 + right**2), self._least_norm))
        return angles[::-1], norms[::-1]

    def _along_directions(self, parts: Array) -> Array:
        """Add up the orthogonal directions, weighted by the first length − 1 of (patches, …, slots).

        They are the columns after the first of the reflection that takes the first basis state to ±state.
        """
        normal = self._states.copy()
        normal[:, 0] += np.copysign(1, normal[:, 0])
        vectors = np.insert(parts[..., : normal.shape[1] - 1], 0, 0, axis=-1)
        return vectors - vectors @ normal[..., None] * (normal / abs(normal[:, :1]))[:, None]
