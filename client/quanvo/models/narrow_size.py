"""How many circuits and shots the narrow network gets for its QPU time."""

import math
from typing import NamedTuple, Self

from quanvo_circuits.contract.errors import InvalidRequest

CASE_QPU_SECONDS = 0.5
MOST_CASE_QPU_SECONDS = 20.0
LEAST_SHOTS = 32  # with fewer, a row of parameters costs a large share of what its shots do
FILTERS = 2  # of the first layer. A wire has two moments, so a third filter would pass on nothing new

_CASES = 100  # that share the fixed cost of the two jobs
_REGIONS = 46  # of three qubits on Fez
_MOST_SHOTS = 256
_CHANNELS_PER_GROUP = 3
_PICKS_PER_FEATURE = 1.2


class _Proportions(NamedTuple):
    bins: int  # along each axis
    first_layer_share: float  # of the QPU time
    patches_per_group: float  # as a multiple of the square root of all patches


_PROPORTIONS = {1: _Proportions(4, 0.75, 1.87), 2: _Proportions(3, 0.86, 2.8)}  # of series, and of images


def probes_for(shots: int = LEAST_SHOTS) -> int:
    """Count the probes of the response fit. Patches move between regions, so a few are enough."""
    return min(16, max(4, 16 * _MOST_SHOTS // shots))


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
    def smallest(cls, size: tuple[int, ...], shots: int | None = None) -> Self:
        """Give the smallest network for a series' length, or an image's height and width, in `size`."""
        bins, shots = min(_PROPORTIONS[len(size)].bins, *size), shots or LEAST_SHOTS
        return cls(groups=3, bins=bins, patches=1, shots=shots, head_groups=4, head_shots=shots)

    @classmethod
    def fitting(
        cls, channels: int, size: tuple[int, ...], case_qpu_seconds: float, shots: int | None = None
    ) -> Self:
        """Choose the largest network whose 100 cases take at most `case_qpu_seconds` each on Fez.

        `size` is a series' length or an image's height and width. `shots` fixes those of both layers.
        """
        axes, seconds, chosen = len(size), _CASES * case_qpu_seconds, cls.smallest(size, shots)
        if not (least := chosen.case_qpu_seconds(axes)) <= case_qpu_seconds <= MOST_CASE_QPU_SECONDS:
            remedy = f"Give {least:g} to {MOST_CASE_QPU_SECONDS:g}."
            raise InvalidRequest("case_qpu_seconds", f"no network fits {case_qpu_seconds:g}", remedy)

        base, proportions = chosen.qpu_seconds(axes), _PROPORTIONS[axes]
        more_patches = chosen._replace(head_groups=chosen.head_groups + _REGIONS).qpu_seconds(axes)
        affordable = chosen.patch_count(axes) + _REGIONS * (seconds - base) / (more_patches - base)
        in_first = proportions.first_layer_share * affordable
        groups = max(math.sqrt(affordable) / proportions.patches_per_group, channels / _CHANNELS_PER_GROUP)
        patches = round((in_first / groups) ** (1 / axes) / chosen.bins)
        patches = max(1, min(patches, min(size) // chosen.bins))
        # Groups come in threes, one for each kind of view. A short series has few places, so it gets more.
        groups = min(in_first / (chosen.bins * patches) ** axes, 3 * groups)
        chosen = chosen._replace(groups=3 * max(1, round(groups / 3)), patches=patches)
        while chosen.qpu_seconds(axes) > seconds:
            chosen = chosen._replace(groups=chosen.groups - 1)

        # What is left goes to a head that picks every feature, and then to more shots.
        wanted = {"head_groups": math.ceil(_PICKS_PER_FEATURE * chosen.features(axes) / 8)}
        wanted |= {} if shots else {"head_shots": _MOST_SHOTS, "shots": _MOST_SHOTS}
        for field, most in wanted.items():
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
            HERON.seconds(2 * (math.ceil(_CASES * patches / _REGIONS) + probes_for(shots)), shots)
            for patches, shots in layers
        )

    def case_qpu_seconds(self, axes: int) -> float:
        """Give one case's share of `qpu_seconds`, rounded up to a hundredth."""
        return math.ceil(self.qpu_seconds(axes)) / _CASES
