"""The amplitudes sqrt(softmax(patch / temperature)) as a binary tree of rotation angles."""

import numpy as np

from quanvo_circuits.arrays import Array


def tree_angles(patches: Array, temperature: float, wires: int) -> list[Array]:
    """For each wire, its RY angle under each value of the wires before it: shape (patches, 2**wire).

    Working with logsumexp keeps angles and gradients finite on extreme patches, where `atan2` of
    square roots does not.
    """
    halves = patches.astype(np.float64) / 2  # their differences cannot overflow
    with np.errstate(over="ignore"):
        logits = np.maximum((halves - halves.max(axis=1, keepdims=True)) / temperature * 2, -1e300)
    levels = []
    for wire in reversed(range(wires)):
        pairs = logits.shape[1] // 2
        left, right = logits[:, : 2 * pairs : 2], logits[:, 1::2]
        angles = np.zeros((len(patches), 2**wire))  # 0 where the right half is all padding
        angles[:, :pairs] = np.pi / 2 + 2 * np.arctan(np.tanh((right - left) / 4))
        levels.append(angles)
        logits = np.concatenate([np.logaddexp(left, right), logits[:, 2 * pairs :]], axis=1)
    return levels[::-1]


def tree_pullback(levels: list[Array], d_levels: list[Array], temperature: float, length: int) -> Array:
    """Pull each level's gradient (patches, cotangents, 2**wire) back to (patches, cotangents, length)."""
    d_logits = np.zeros_like(d_levels[0])
    for angles, d_angles in zip(levels, d_levels, strict=True):
        right_share = np.sin(angles[:, None] / 2) ** 2
        d_right = d_logits * right_share + d_angles * np.sin(angles[:, None]) / 2
        d_logits = np.stack([d_logits - d_right, d_right], axis=-1).reshape(*d_right.shape[:2], -1)
    return d_logits[..., :length] / temperature
