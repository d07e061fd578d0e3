"""A whole Quanv layer on flat arrays: the filters' rotations, joined to the kernels for the patches."""

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.specs import wires_for
from quanvo_circuits.programs.quanv import rotations
from quanvo_circuits.simulators.fast.closed_forms import quanv
from quanvo_circuits.simulators.fast.closed_forms.tiles import Grid


def _shaped(grid: Grid, *weights: Array) -> list[Array]:
    shape = -1, grid.rows.kernel * grid.columns.kernel, wires_for(grid.patch_length)
    return [array.reshape(shape) for array in weights]


def forward(
    grid: Grid,
    x: Array,
    theta: Array,
    phi: Array,
    lam: Array,
    bias: Array,
    draws: Array,
    y: Array,
    parts: Array,
    moments: Array,
    temperature: float,
) -> bool:
    """Fill `y`, and `parts` and `moments` for the backward pass. False if a value is not finite."""
    parts = parts.reshape(3, -1)
    parts[:] = rotations.observables(*_shaped(grid, theta, phi, lam))
    moments[: len(draws)] = draws
    return quanv.forward(grid, x, temperature, parts, bias, y, moments, len(draws) > 0)


def backward(
    grid: Grid,
    x: Array,
    theta: Array,
    phi: Array,
    lam: Array,
    parts: Array,
    moments: Array,
    d_y: Array,
    d_x: Array,
    d_theta: Array,
    d_lam: Array,
    d_bias: Array,
    temperature: float,
) -> None:
    """Add to `d_x`, and fill the gradients of the weights and the bias."""
    parts = parts.reshape(3, -1)
    d_parts = quanv.backward(grid, x, temperature, parts, d_y, moments, d_x)
    d_theta[:], d_lam[:] = rotations.pullback(*_shaped(grid, theta, phi, lam), parts, d_parts).reshape(2, -1)
    d_bias[:] = d_parts[2].reshape(grid.groups, -1)[:, : len(d_bias) // grid.groups].ravel()
