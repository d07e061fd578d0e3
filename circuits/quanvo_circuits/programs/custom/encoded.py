"""The amplitude or state encoding in front of a user's circuit."""

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.specs import wires_for
from quanvo_circuits.devices import Device
from quanvo_circuits.programs.custom.states import States
from quanvo_circuits.programs.quanv.encoding import encoding_for


class EncodedInputs:
    """Maps whole patches of this `length` to the angles of `encoding`, and pulls their gradients back."""

    def __init__(
        self,
        spec: CustomSpec,
        length: int,
        device: Device | None = None,
        region: tuple[int, ...] | None = None,
    ) -> None:
        self.is_state, self._temperature = spec.encoding == "state", spec.temperature
        self._columns = slice(None) if spec.amplitudes is None else list(spec.amplitudes)
        amplitudes = len(spec.amplitudes or range(length))
        self.encoding = encoding_for(wires_for(amplitudes), device, region)
        self.shifted_slots = range(amplitudes - 1 if self.is_state else self.encoding.slots)

    def angles(self, patches: Array, for_gradients: bool, first_patch: int = 0) -> Array:
        """Compute the angles (patches, slots). `pullback` needs those that are `for_gradients`."""
        rows = patches[:, self._columns]
        if not self.is_state:
            return self.encoding.angles(rows, self._temperature)
        if not (filled := rows.any(axis=1)).all():
            problem = f"the amplitudes of patch {first_patch + filled.argmin()} are all 0, which is no state"
            raise InvalidRequest("patches", problem, "Leave it out, or append a constant to every patch.")
        return States(self.encoding, rows, for_gradients).angles()

    def shift(self, patches: Array, angles: Array, moved: Array) -> None:
        """Rewrite, in place, the shifts in `moved` that touch a state's slots as rotations of that state."""
        if not self.is_state:
            return
        if not self.is_state:
            return
        slots = self.encoding.slots
        moves = moved[..., :slots] - angles[..., :slots]
        if (turned := moves.any(axis=(0, 2))).any():
            states = States(self.encoding, patches[:, self._columns])
            moved[:, turned, :slots] = states.shifted(moves[:, turned])

    def pullback(self, patches: Array, d_angles: Array, d_patches: Array, by_shifts: bool = False) -> None:
        """Add the share of (patches, cotangents, slots) to `d_patches` (patches, cotangents, length)."""
        rows = patches[:, self._columns]
        if self.is_state:
            states = States(self.encoding, rows, for_gradients=True)
            d_rows = states.pullback_shifts(d_angles) if by_shifts else states.pullback(d_angles)
        else:
            d_rows = self.encoding.pullback(rows, self._temperature, d_angles)
        d_patches[..., self._columns] += d_rows
