"""The variances of what IBM's Estimator returns. Its own `stds` can be far too small."""

from typing import Any

import numpy as np

from quanvo_circuits.contract.arrays import Array

NOISE_FACTORS = np.array([1.0, 3.0, 5.0])  # of zero-noise extrapolation
_TWIRL_SHOTS = 64  # the fewest that IBM gives a twirl


def variances_of(data: Any, shots: int) -> Array:
    """Compute the variance of each of a pub's `evs`, for observables whose largest coefficient is 1."""
    if "evs_noise_factors" not in data:
        return _measured(getattr(data, "ensemble_standard_error", data.stds), data.stds, shots)
    # IBM scales an extrapolation's error by the misfit of three points to a curve with two parameters, which
    # is often nearly 0. So the errors of those points are carried through the same fit here.
    pooled = data.ensemble_stds_noise_factors
    between_twirls = data.stds_noise_factors if shots > _TWIRL_SHOTS else pooled  # of one, IBM's is a shot's
    points = _measured(pooled, between_twirls, max(shots, _TWIRL_SHOTS))
    with np.errstate(all="ignore"):
        at_zero, at_one = np.moveaxis(data.evs_extrapolated[..., 0, :2], -1, 0)  # of the exponential
        decay = np.where(np.isclose(at_zero, data.evs, atol=0), at_one / at_zero, 1)  # else it chose a line
        weights = decay[..., None] ** (2 * NOISE_FACTORS) / points
        none, first, second = (weights @ NOISE_FACTORS**power for power in range(3))
        variances = second / (none * second - first**2)
    # A fit that fails tells no more than the observable's range does.
    return np.where((variances > 0) & (variances < 1), variances, 1)


def _measured(pooled: Array, between_twirls: Array, shots: int) -> Array:
    """The spread between twirls includes shot noise, but with few twirls it is often less by chance."""
    return np.fmax(np.fmax(pooled, between_twirls), min(3 / shots, shots**-0.5)) ** 2
