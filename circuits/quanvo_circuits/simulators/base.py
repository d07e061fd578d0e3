"""What every simulator offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices import Device
from quanvo_circuits.devices.routing import Region
from quanvo_circuits.devices.transpiling import Compiled, compile_circuit
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.programs.base import ClosedForm


@dataclass(frozen=True, eq=False)
class Simulator(ABC):
    """Runs circuits with the shots and noise of `options`, and the gates and noise of `device`."""

    options: BackendOptions
    device: Device | None = None
    closed_form: ClosedForm | None = None  # of the circuits that it will be given

    def compiled(self, circuit: Circuit, region: Region | None = None) -> Compiled:
        return compile_circuit(circuit, self.options, self.device, region)

    @abstractmethod
    def seconds_per_binding(self, circuit: Circuit, region: Region | None = None) -> float:
        """Estimate the time on one core, alike on every machine. Refuse a circuit that does not fit."""

    @abstractmethod
    def run(self, experiment: Experiment) -> Estimate:
        """Measure the circuit's observables under each binding."""
