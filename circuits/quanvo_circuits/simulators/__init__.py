"""The simulators. They import Qiskit and numba, so each is loaded on first use."""

from typing import TYPE_CHECKING

from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices import Device
from quanvo_circuits.programs.base import ClosedForm

if TYPE_CHECKING:
    from quanvo_circuits.simulators.base import Simulator


def simulator_for(
    options: BackendOptions, device: Device | None = None, closed_form: ClosedForm | None = None
) -> "Simulator":
    """Make the simulator that the options name."""
    if options.provider == "aer":
        from quanvo_circuits.simulators.aer import Aer

        simulator: Simulator = Aer(options, device)
    else:
        from quanvo_circuits.simulators.fast.simulator import Fast

        simulator = Fast(options, device, closed_form)
    if options.shots is None:
        return simulator
    from quanvo_circuits.simulators.wide import Wide

    return Wide(options, device, narrow=simulator)
