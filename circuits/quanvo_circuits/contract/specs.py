"""The two built-in circuits, as a request describes them."""

import math
import sys
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from quanvo_circuits.contract.arrays import Array, Shape
from quanvo_circuits.contract.errors import InvalidRequest, NotFinite
from quanvo_circuits.contract.values import Value

MAX_ENCODED_WIRES = 16
MAX_WINDOW_PIXELS = 1024
_MAX_THETA = sys.float_info.max / math.pi

FilterWeights = Annotated[Array, Shape("filters", "kernel_size", "wires")]


def wires_for(patch_length: int) -> int:
    """Count the wires whose amplitudes hold a patch."""
    return max(1, (patch_length - 1).bit_length())


class Quanv1dSpec(Value):
    """Amplitude encoding, then per filter `kernel_size` layers of U(π·theta, phi, lam) on every wire."""

    kind: Literal["quanv1d"] = "quanv1d"
    theta: FilterWeights
    phi: FilterWeights
    lam: FilterWeights
    out_channels: int = Field(ge=1)
    temperature: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        shape = self.theta.shape
        if not self.theta.size:
            problem = f"expected at least one filter, layer and wire, got shape {shape}"
            raise InvalidRequest(
                "theta", problem, "Give weights of shape (filters, kernel_size, wires).", shape
            )
        for name, weights in (("phi", self.phi), ("lam", self.lam)):
            if weights.shape != shape:
                problem = f"expected theta's shape {shape}, got shape {weights.shape}"
                raise InvalidRequest(name, problem, "Give all three the same shape.", weights.shape)
        if (largest := float(abs(self.theta).max())) > _MAX_THETA:
            raise NotFinite(
                "theta", f"π × {largest:.3g} is not a finite angle", "Use smaller weights.", largest
            )
        if self.wires > MAX_ENCODED_WIRES:
            problem = f"{self.wires} qubits are more than the {MAX_ENCODED_WIRES} that a patch may take"
            raise InvalidRequest("theta", problem, "Use fewer channels or a shorter kernel.", shape)
        filters = -(-self.out_channels // self.wires)
        if shape[0] != filters:
            problem = f"{self.out_channels} output channels on {self.wires} wires take {filters} filters"
            raise InvalidRequest(
                "theta",
                f"{problem}, got shape {shape}",
                f"Give weights of shape {(filters, *shape[1:])}.",
                shape,
            )
        return self

    @property
    def wires(self) -> int:
        return self.theta.shape[2]

    @property
    def outputs(self) -> int:
        return self.out_channels

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"theta": self.theta.shape, "lam": self.lam.shape}

    def check_patch_length(self, length: int) -> None:
        if length < 1 or wires_for(length) != self.wires:
            shortest = 1 if self.wires == 1 else 2 ** (self.wires - 1) + 1
            problem = f"weights for {self.wires} wires take patches of {shortest} to {2**self.wires} values"
            remedy = f"Such patches need weights for {wires_for(length)} wires."
            raise InvalidRequest("patches", f"{problem}, got {length}", remedy, length)


class HqdSpec(Value):
    """One pixel a wire, RY(theta) on each, a chain of CX, and the mean ⟨Z⟩ as the output."""

    kind: Literal["hqd"] = "hqd"
    theta: Annotated[Array, Shape("pixels")]

    @model_validator(mode="after")
    def _window_fits(self) -> Self:
        if not 1 <= self.wires <= MAX_WINDOW_PIXELS:
            problem = f"expected 1 to {MAX_WINDOW_PIXELS} angles, one for each qubit, got {self.wires}"
            raise InvalidRequest(
                "theta", problem, f"Use a window of 1 to {MAX_WINDOW_PIXELS} pixels.", self.wires
            )
        return self

    @property
    def wires(self) -> int:
        return len(self.theta)

    @property
    def outputs(self) -> int:
        return 1

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"theta": self.theta.shape}

    def check_patch_length(self, length: int) -> None:
        if length != self.wires:
            problem = f"expected windows of {self.wires} pixels, one for each theta, got {length}"
            raise InvalidRequest("patches", problem, f"Give each patch {self.wires} values.", length)
