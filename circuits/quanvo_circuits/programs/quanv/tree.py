"""The amplitudes sqrt(softmax(patch / temperature)) as a binary tree of rotation angles."""

import numpy as np

from quanvo_circuits.contract.arrays import Array


def tree_angles(leaves: Array, temperature: float, wires: int) -> list[Array]:
    """For each level, its RY angle under each value of the bits before it: shape (patches, 2**level).

    `leaves` has 2**wires columns, and −inf as padding. Working with logsumexp keeps angles and gradients
    finite on extreme patches, where `atan2` of square roots does not.
    """
    halves = leaves / 2  # their differences cannot overflow
    levels = []
    with np.errstate(over="ignore", invalid="ignore"):
        logits = (halves - halves.max(axis=1, keepdims=True)) / temperature * 2
        for _ in range(wires):
            left, right = logits[:, ::2], logits[:, 1::2]
            angles = np.pi / 2 + 2 * np.arctan(np.tanh((right - left) / 4))
            levels.append(np.where(right == -np.inf, 0, angles))
            logits = np.logaddexp(left, right)
    return levels[::-1]


def tree_pullback(levels: list[Array], d_levels: list[Array], temperature: float) -> Array:
    """Pull each level's gradient (patches, cotangents, 2**level) back to the leaves."""
    d_logits = np.zeros_like(d_levels[0])
    for angles, d_angles in zip(levels, d_levels, strict=True):
        right_share = np.sin(angles[:, None] / 2) ** 2
        d_right = d_logits * right_share + d_angles * np.sin(angles[:, None]) / 2
        d_logits = np.stack([d_logits - d_right, d_right], axis=-1).reshape(*d_right.shape[:2], -1)
    return d_logits / temperature
