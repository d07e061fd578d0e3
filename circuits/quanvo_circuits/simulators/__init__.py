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

        return Aer(options, device)
    from quanvo_circuits.simulators.fast.simulator import Fast

    return Fast(options, device, closed_form)
