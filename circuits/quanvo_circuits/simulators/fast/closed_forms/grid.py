"""Where the patches of a flat array lie. It imports no numba, so that layers can."""

from typing import NamedTuple


class Axis(NamedTuple):
    """The windows along one axis. `padding` is that before the first value."""

    size: int = 1
    windows: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0


class Grid(NamedTuple):
    """One group's patches in an array (samples, groups, channels, height, width).

    They are numbered by sample, row and column.
    """

    samples: int
    channels: int
    rows: Axis
    columns: Axis
    groups: int = 1

    @classmethod
    def of_rows(cls, patches: int, length: int) -> "Grid":
        """Describe an array (patches, length)."""
        return cls(1, 1, Axis(), Axis(patches * length, patches, length, length))

    @property
    def patches(self) -> int:
        return self.samples * self.rows.windows * self.columns.windows

    @property
    def patch_length(self) -> int:
        return self.channels * self.rows.kernel * self.columns.kernel

    def overlap_before(self, patch: int) -> int:
        """Count the patches just before this one that may share a value with it or with a later one."""
        rows, columns = (
            (axis.kernel - 1) * axis.dilation // axis.stride for axis in (self.rows, self.columns)
        )
        return min(rows * self.columns.windows + columns, patch % (self.rows.windows * self.columns.windows))
