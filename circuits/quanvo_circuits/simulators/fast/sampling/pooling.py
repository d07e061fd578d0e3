"""Shots of HQD's circuit for any bindings, such as shifted ones, without its 2**pixels outcomes.

Before the CX chain the wires are independent, so only each one's ⟨Z⟩ matters. The closed form then samples
the window whose pixels give those values when θ attenuates nothing.
"""

from functools import lru_cache
from typing import cast

import numpy as np

from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.specs import HqdSpec
from quanvo_circuits.devices.transpiling import compile_circuit
from quanvo_circuits.gates.circuit import Circuit, z_on_each
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import Readout
from quanvo_circuits.programs.base import ClosedForm
from quanvo_circuits.programs.hqd import Hqd, pooling_circuit
from quanvo_circuits.simulators.fast.engine import Engine
from quanvo_circuits.simulators.fast.sampling.shots import sampling_seconds
from quanvo_circuits.simulators.fast.tape.engine import MAX_MULTIPLY_ADDS, pauli_tape


def is_ideal_pooling(circuit: Circuit, options: BackendOptions) -> bool:
    return (
        options.has_ideal_gates
        and circuit.slots == 2 * circuit.wires
        and circuit == pooling_circuit(circuit.wires)
    )


def pooling_seconds(pixels: int, shots: int) -> float:
    return 1e-9 * pixels * (pixels + 20) + sampling_seconds(2 * pixels, shots)


def sample_pooling(experiment: Experiment, readout: Readout, shots: int) -> Estimate:
    rotations, closed_form = _parts(experiment.circuit.wires)
    pixels = np.arccos(rotations.values(experiment.bindings).clip(-1, 1))
    return closed_form.estimate(pixels, readout, shots, experiment.seed, experiment.first_row)


@lru_cache(maxsize=64)
def _parts(pixels: int) -> tuple[Engine, ClosedForm]:
    whole = pooling_circuit(pixels)
    gates = tuple(gate for gate in whole.gates if len(gate.wires) == 1)
    rotations = compile_circuit(
        Circuit(pixels, whole.slots, gates, z_on_each(range(pixels))), BackendOptions()
    )
    centred = Hqd(HqdSpec(theta=np.arange(pixels) % 2 * -np.pi / 2))
    return pauli_tape(rotations, False, 16 * MAX_MULTIPLY_ADDS), cast(ClosedForm, centred.closed_form)
