"""How many circuits and shots the narrow network gets for its QPU time."""

import math
from typing import NamedTuple, Self

from quanvo_circuits.contract.errors import InvalidRequest

CASE_QPU_SECONDS = 0.5
MOST_CASE_QPU_SECONDS = 20.0
LEAST_SHOTS = 32  # with fewer, a row of parameters costs a large share of what its shots do
PROBES = 16  # for the response fit. Patches move between regions, so the errors of few probes average out
FILTERS = 2  # of the first layer. A wire has two moments, so a third filter would pass on nothing new

_CASES = 100  # that share the fixed cost of the two jobs
_REGIONS = 46  # of three qubits on Fez
_FIRST_LAYER_SHARE = {1: 0.75, 2: 0.86}
_BINS = {1: 4, 2: 3}  # along each axis of a series, and of an image
_PATCHES_PER_GROUP = {1: 1.87, 2: 2.8}  # as a multiple of the square root of all patches
_CHANNELS_PER_GROUP = 3
_PICKS_PER_FEATURE = 1.2


class NarrowSize(NamedTuple):
    """The circuits of a `NarrowFQN`.

    Each of the first layer's `groups` runs at `bins` × `patches` places along each axis, with `shots` for
    each circuit. Each of the `head_groups` runs once, with `head_shots`.
    """

    groups: int
    bins: int
    patches: int
    shots: int
    head_groups: int
    head_shots: int

    @classmethod
    def fitting(cls, channels: int, size: tuple[int, ...], case_qpu_seconds: float) -> Self:
        """Choose the largest network whose 100 cases take at most `case_qpu_seconds` each on Fez."""
        axes, seconds = len(size), _CASES * case_qpu_seconds
        bins = min(_BINS[axes], *size)
        smallest = cls(3, bins, 1, LEAST_SHOTS, 4, LEAST_SHOTS)
        least = math.ceil(smallest.qpu_seconds(axes)) / _CASES
        if not least <= case_qpu_seconds <= MOST_CASE_QPU_SECONDS:
            remedy = f"Give {least:g} to {MOST_CASE_QPU_SECONDS:g}."
            raise InvalidRequest("case_qpu_seconds", f"no network fits {case_qpu_seconds:g}", remedy)
        patch_seconds = smallest._replace(head_groups=4 + _REGIONS).qpu_seconds(axes) - smallest.qpu_seconds(
            axes
        )
        affordable = (
            smallest.patch_count(axes) + (seconds - smallest.qpu_seconds(axes)) * _REGIONS / patch_seconds
        )
        groups = max(math.sqrt(affordable) / _PATCHES_PER_GROUP[axes], channels / _CHANNELS_PER_GROUP)
        places = (_FIRST_LAYER_SHARE[axes] * affordable / groups) ** (1 / axes)
        patches = max(1, min(round(places / bins), min(size) // bins))
        # Groups come in threes, one for each kind of view. A short series has few places, so it gets more.
        groups = min(_FIRST_LAYER_SHARE[axes] * affordable / (bins * patches) ** axes, 3 * groups)
        chosen = smallest._replace(groups=3 * max(1, round(groups / 3)), patches=patches)
        while chosen.qpu_seconds(axes) > seconds:
            chosen = chosen._replace(groups=chosen.groups - 1)
        wanted = math.ceil(_PICKS_PER_FEATURE * chosen.features(axes) / 8)
        for field, most in (
            ("head_groups", wanted),
            ("head_shots", 8 * LEAST_SHOTS),
            ("shots", 8 * LEAST_SHOTS),
        ):
            larger = (chosen._replace(**{field: n}) for n in range(most, getattr(chosen, field), -1))
            chosen = next((one for one in larger if one.qpu_seconds(axes) <= seconds), chosen)
        return chosen

    def patch_count(self, axes: int) -> int:
        """Count the patches of one case, in both layers."""
        return self.groups * (self.bins * self.patches) ** axes + self.head_groups

    def features(self, axes: int) -> int:
        """Count what the first layer passes on: each output's mean in every bin, and over all bins."""
        return self.groups * FILTERS * 3 * (self.bins**axes + (self.bins > 1))

    def qpu_seconds(self, axes: int) -> float:
        """Estimate what Fez charges for 100 cases, with the probes that correct its bias."""
        from quanvo_circuits.running.pricing import HERON  # this imports Qiskit

        layers = (self.patch_count(axes) - self.head_groups, self.shots), (self.head_groups, self.head_shots)
        return sum(
            HERON.seconds(2 * (math.ceil(_CASES * patches / _REGIONS) + PROBES), shots)
            for patches, shots in layers
        )
