"""The simulators. Each is a module with the functions of `Simulator`, imported on first use."""

from importlib import import_module
from typing import Protocol, cast

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment


class Simulator(Protocol):
    def seconds_per_binding(self, circuit: Circuit, options: BackendOptions) -> float:
        """A rough time on one core, the same on every machine. Refuses a circuit that does not fit."""

    def run(self, experiment: Experiment, options: BackendOptions) -> Estimate: ...


def simulator_for(options: BackendOptions) -> Simulator:
    if options.provider == "ibm":
        remedy = "Give the backend the url of a Quanvo service."
        raise InvalidRequest(
            "backend.name", "a QPU is reached only through the service", remedy, options.name
        )
    module = "fast.simulator" if options.provider == "fast" else "aer"
    return cast(Simulator, import_module(f"{__name__}.{module}"))
