"""The noise that a calibration leaves out, at the sizes that have been reported for IBM's chips."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from quanvo_service.stand_in.chip.calibration import Calibration

EFFECTS = ("layered_error", "zz", "detuning", "idle_decay", "over_rotation", "readout_drift")


class _Sizes(NamedTuple):
    layered_error: float  # the mean excess of a two-qubit error among other gates, over the listed error
    zz_hertz: float  # the median
    detuning_hertz: tuple[float, float]


_HERON = _Sizes(0.4, 4e3, (8e3, 22e3))
_NIGHTHAWK = _Sizes(1.7, 9e3, (20e3, 50e3))
_OVER_ROTATION_RADIANS = 0.01, 0.03  # assumed by others; no measurement is published
_IDLE_T2_SHARE = 86 / 181  # T2* over the calibration's T2, which is measured with an echo
_DRIFT_WIDTH = 0.122  # of a Student's t with two degrees of freedom, so that 8% of qubits pass 1.5 times
_WORST_DRIFT = 8


@dataclass(frozen=True, eq=False)
class ExtraNoise:
    """Each effect's size on each qubit or coupler, during one job. Zeros leave the calibration true."""

    layered_error: dict[tuple[int, int], float]  # added to a gate's error, as a multiple of it
    zz: dict[tuple[int, int], float]  # in radians a second, of the phase that |11⟩ gains
    over_rotation: dict[tuple[int, int], float]  # in radians a gate
    detuning: NDArray  # in radians a second
    idle_relaxation: NDArray  # 1 / T1
    idle_dephasing: NDArray  # 1 / T2*
    readout_drift: NDArray  # added to a qubit's readout errors, as a multiple of them

    @classmethod
    def draw(
        cls,
        calibration: Calibration,
        scales: Mapping[str, float],
        of_chip: np.random.Generator,
        of_job: np.random.Generator,
    ) -> Self:
        """Draw the sizes, and multiply each effect by its scale. Only the drift comes from `of_job`."""
        sizes = _NIGHTHAWK if calibration.family == "Nighthawk" else _HERON
        qubits, couplers = len(calibration.qubits), len(calibration.couplers)

        def by_coupler(values: NDArray) -> dict[tuple[int, int], float]:
            return dict(zip(calibration.couplers, values.tolist(), strict=True))

        layered = sizes.layered_error * of_chip.uniform(0.5, 1.5, couplers)
        zz = math.tau * sizes.zz_hertz * of_chip.lognormal(0, 0.4, couplers)
        over_rotation = of_chip.uniform(*_OVER_ROTATION_RADIANS, couplers)
        detuning = math.tau * of_chip.uniform(*sizes.detuning_hertz, qubits) * of_chip.choice([-1, 1], qubits)
        t1, t2 = np.array([(qubit.t1, qubit.t2) for qubit in calibration.qubits]).T
        drift = np.minimum(_DRIFT_WIDTH * abs(of_job.standard_t(2, qubits)), math.log(_WORST_DRIFT))
        return cls(
            by_coupler(scales["layered_error"] * layered),
            by_coupler(scales["zz"] * zz),
            by_coupler(scales["over_rotation"] * over_rotation),
            scales["detuning"] * detuning,
            scales["idle_decay"] / t1,
            scales["idle_decay"] / (_IDLE_T2_SHARE * t2),
            scales["readout_drift"] * np.expm1(drift),
        )
