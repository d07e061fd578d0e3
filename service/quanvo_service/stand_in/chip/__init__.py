"""A simulated chip that is worse than its calibration.

It shares no code with Quanvo's simulators, so agreement between the two means something. A circuit goes
through `schedule` (when each gate runs), `compiling` (the gates and all noise as a list of steps) and
`kernel` (those steps for every row, and the shots).
"""

from quanvo_service.stand_in.chip.chip import Chip, ChipDuringJob, NoiseScale
from quanvo_service.stand_in.chip.noise import EFFECTS

__all__ = ["EFFECTS", "Chip", "ChipDuringJob", "NoiseScale"]
