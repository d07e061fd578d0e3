"""Noise that acts just before measurement.

Only the diagonal of the state matters there, so each such channel is a classical error on each bit.
"""

from collections.abc import Iterable
from typing import NamedTuple

from quanvo_circuits.contract.noise import AnyNoise, Noise, model_among
from quanvo_circuits.contract.options import BackendOptions


class Readout(NamedTuple):
    """The map ⟨Z⟩ → scale·⟨Z⟩ + offset on one wire."""

    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def from_flips(cls, zero_to_one: float, one_to_zero: float) -> "Readout":
        return cls(1 - zero_to_one - one_to_zero, one_to_zero - zero_to_one)

    @property
    def flips(self) -> tuple[float, float]:
        """The chances that a 0 reads as 1, and that a 1 reads as 0."""
        return max(0.0, (1 - self.scale - self.offset) / 2), max(0.0, (1 - self.scale + self.offset) / 2)

    def then(self, later: "Readout") -> "Readout":
        return Readout(later.scale * self.scale, later.scale * self.offset + later.offset)


PERFECT = Readout()


def end_noise(noise: Iterable[AnyNoise]) -> Readout:
    """Combine the channels at the end into one map: in the order given, and readout error last."""
    readout = PERFECT
    for item in sorted(noise, key=lambda item: item.channel == "readout"):
        if isinstance(item, Noise) and item.at == "end":
            p = item.chance
            flips = {
                "depolarizing": (p / 2, p / 2),
                "amplitude_damping": (0.0, p),
                "thermal_relaxation": (0.0, p),
                "phase_flip": (0.0, 0.0),
                "bit_flip": (p, p),
                "readout": (p, p),
            }
            readout = readout.then(Readout.from_flips(*flips[item.channel]))
    return readout


def model_readouts(noise: Iterable[AnyNoise], qubits: Iterable[int]) -> tuple[Readout, ...]:
    """Look up each qubit's readout error in the noise model, if there is one among the noise."""
    model = model_among(noise)
    errors = (model.readout(qubit) if model else None for qubit in qubits)
    return tuple(Readout.from_flips(e.zero_to_one, e.one_to_zero) if e else PERFECT for e in errors)


def remaining_offset(options: BackendOptions) -> float:
    """Find the offset that noise at the end leaves in each ⟨Z⟩ after mitigation.

    The noise is defined on the literal circuit, so a filter's output holds this offset once. Whoever builds
    outputs from measured moments takes it out of them first, and adds it after the filter.
    """
    return end_noise(options.unmitigated_noise).offset
