"""The amplitudes sqrt(softmax(patch / temperature)) as a binary tree of rotation angles."""

import numpy as np

from quanvo_circuits.contract.arrays import Array


def tree_angles(leaves: Array, temperature: float, wires: int) -> list[Array]:
    """For each level, its RY angle under each value of the bits before it: shape (patches, 2**level).

    `leaves` has 2**wires columns, and −inf as padding. Working with logsumexp keeps angles and gradients
    finite on extreme patches, where `atan2` of square roots does not.
    """
    halves = np.divide(leaves.T, 2, order="C")  # their differences cannot overflow; long rows are quick
    levels = []
    with np.errstate(over="ignore", invalid="ignore"):
        logits = (halves - halves.max(axis=0)) / temperature * 2
        for _ in range(wires):
            left, right = logits[::2], logits[1::2]
            gap = np.where(right == -np.inf, -np.inf, right - left)
            levels.append((np.pi / 2 + 2 * np.arctan(np.tanh(gap / 4))).T)
            logits = np.maximum(left, right) + np.log1p(np.exp(-abs(gap)))  # NumPy's logaddexp is far slower
    return levels[::-1]


def tree_pullback(levels: list[Array], d_levels: list[Array], temperature: float) -> Array:
    """Pull each level's gradient (patches, cotangents, 2**level) back to the leaves."""
    d_logits = np.zeros_like(d_levels[0])
    for angles, d_angles in zip(levels, d_levels, strict=True):
        right_share = np.sin(angles[:, None] / 2) ** 2
        d_right = d_logits * right_share + d_angles * np.sin(angles[:, None]) / 2
        d_logits = np.stack([d_logits - d_right, d_right], axis=-1).reshape(*d_right.shape[:2], -1)
    return d_logits / temperature
