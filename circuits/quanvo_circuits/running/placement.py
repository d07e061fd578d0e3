"""Stands between a plan and a backend: spreads experiments over regions, and corrects what comes back."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices import Device, device_for
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import end_noise, model_readouts
from quanvo_circuits.gates.seeds import derive_seed
from quanvo_circuits.programs.base import ClosedForm
from quanvo_circuits.request import Request
from quanvo_circuits.running import mitigation, packing
from quanvo_circuits.running.mitigation import Response
from quanvo_circuits.running.plan import Plan
from quanvo_circuits.simulators import simulator_for

if TYPE_CHECKING:
    from quanvo_circuits.devices.routing import Region

Responses: TypeAlias = dict[Circuit, dict[int, Response]]  # by region


@dataclass(frozen=True, eq=False)
class Batch:
    """One experiment across the chip."""

    whole: Experiment
    table: Array  # (chip rows, regions): the binding that runs there, or `packing.IDLE` once it has no more

    def rows(self, region: int) -> Array:
        """List the bindings that one region runs, in order."""
        column = self.table[:, region]
        return column[column != packing.IDLE]


class Placement:
    """Spreads a plan's experiments over a device's regions, adds probes, and corrects the estimates.

    Each of `batches()` goes to a backend as its `shares`. `device` is a live calibration, if there is one.
    Without a device there is one region, and without mitigation too, the plan's experiments pass unchanged.
    """

    def __init__(self, request: Request, device: Device | None = None) -> None:
        self.options = options = request.backend
        self.device = device_for(options, device)
        self.plan = Plan(request, self.device)
        self.regions: tuple[Region | None, ...] = (None,)
        self.probes = mitigation.probe_count(options)
        if self.device:  # these import Qiskit
            from quanvo_circuits.devices.regions import regions_for
            from quanvo_circuits.running.signal import check_signal

            circuit = self.plan.program.footprint
            check_signal(self.device, circuit, request.circuit.kind, options)
            self.regions = regions_for(self.device, circuit, options)
        if options.mitigation != "none" or options.resilience_level is not None:
            self._check_correction()

    def _check_correction(self) -> None:
        options = self.options
        if self.plan.request.samples:
            remedy = "Remove mitigation and resilience_level, or ask for expectations only."
            raise InvalidRequest("samples", "single shots cannot be corrected", remedy)
        inverted = end_noise(noise for noise in options.noise if noise not in options.unmitigated_noise)
        circuit = self.plan.program.footprint
        modelled = model_readouts(options.noise, circuit.qubits_of(range(circuit.wires)))
        if min(abs(inverted.then(own).scale) for own in modelled) < mitigation.MIN_SLOPE:
            problem = "this noise leaves no signal to restore"
            raise InvalidRequest("backend.mitigation", problem, "Lower p, or remove it.", options.mitigation)
        for circuit in self.probed:  # refused now, and not after a QPU has been paid
            simulator_for(self.ideal).seconds_per_binding(circuit)

    @property
    def closed_form(self) -> ClosedForm | None:
        """The program's closed form, unless noisy gates or corrected observables make it wrong here."""
        options = self.options
        corrected = options.mitigation == "readout" and options.unmitigated_noise != options.noise
        return self.plan.program.closed_form if options.has_ideal_gates and not corrected else None

    @cached_property
    def ideal(self) -> BackendOptions:
        """The options of the simulator that gives the probes' noiseless means."""
        return BackendOptions(name="aer" if self.options.provider == "aer" else "fast")

    @cached_property
    def probed(self) -> list[Circuit]:
        """The circuits whose response is fitted. Their probes are the first batches."""
        return list(dict.fromkeys(circuit for circuit, _ in self.plan.workload())) if self.probes else []

    def workload(self, patches: int | None = None) -> list[tuple[Circuit, int]]:
        """List each batch's circuit and chip rows, for this request or for `patches` like its own.

        Every part of a split job repeats the same probes, so only the first counts them. A QPU runs one part.
        """
        request, regions = self.plan.request, len(self.regions)
        probed = self.probed if request.first_patch == 0 or self.options.on_qpu else []
        return [(circuit, self.probes * self.plan.program.copies) for circuit in probed] + [
            (circuit, packing.chip_rows(patches or len(request.patches), variants, regions))
            for circuit, variants in self.plan.workload()
        ]

    def batches(self) -> Iterator[Batch]:
        """Lay out the probes, then the plan's experiments, across the chip."""
        request, regions = self.plan.request, len(self.regions)
        patches = len(request.patches)
        for index, circuit in enumerate(self.probed):
            angles = mitigation.probe_angles(request, self.plan.program, self.probes)
            seed = self.plan.seed("probes", index)
            probes = Experiment(circuit, angles, seed)
            yield Batch(probes, np.arange(len(probes.bindings))[:, None].repeat(regions, axis=1))
        seed = derive_seed(self.options.seed, request.stream, "regions")
        assigned = packing.assign_regions(seed, request.first_patch, patches, regions)
        for experiment in self.plan.experiments():
            yield Batch(experiment, packing.schedule(assigned, patches, experiment.angles.shape[1]))

    def shares(self, batch: Batch, calibration: Device | None = None) -> Iterator[tuple[int, Experiment]]:
        """Cut a batch into an experiment for each region that has work, with the region's index.

        Readout error is undone by `calibration`, if the batch ran under another than it was placed by.
        """
        whole = batch.whole
        if len(self.regions) == 1:
            yield (
                0,
                replace(
                    whole, circuit=self._as_measured(whole.circuit, 0, calibration), region=self.regions[0]
                ),
            )
            return
        block, offset = divmod(whole.first_patch, len(self.regions))
        for index, region in enumerate(self.regions):
            if len(rows := batch.rows(index)):
                circuit = self._as_measured(whole.circuit, index, calibration)
                seed = derive_seed(whole.seed, index, offset)
                first_row = block * whole.angles.shape[1]
                angles = whole.bindings[rows, None]
                yield index, Experiment(circuit, angles, seed, first_row, region, whole.keep_samples)

    def _as_measured(self, circuit: Circuit, index: int, calibration: Device | None = None) -> Circuit:
        if self.options.mitigation != "readout":
            return circuit
        added = end_noise(noise for noise in self.options.noise if noise.channel == "readout")
        readouts = model_readouts(self.options.noise, circuit.qubits_of(range(circuit.wires)))
        if self.device and (region := self.regions[index]):
            from quanvo_circuits.devices.routing import route

            routed = route(self.device, circuit, region)
            latest = (
                (calibration or self.device).qubits[routed.physical[qubit]] for qubit in routed.measured
            )
            # A qubit that has since been reported as broken has no figures to correct by.
            readouts = tuple(
                qubit.readout if qubit.works else planned
                for qubit, planned in zip(latest, routed.readouts, strict=True)
            )
        readouts = tuple(map(added.then, readouts))
        if self.options.twirling:  # it flips half of the measurements, which evens out their errors
            readouts = tuple(readout._replace(offset=0.0) for readout in readouts)
        return mitigation.without_readout_error(circuit, readouts)

    def fitted(self, probes: Batch, estimates: dict[int, Estimate], ideal: Array) -> dict[int, Response]:
        """Fit each region's response to a batch of probes, whose noiseless means are `ideal`."""
        ideal = ideal.reshape(self.probes, self.plan.program.copies, -1)
        return {
            index: Response.fit(ideal, estimate, probes.whole.circuit, self.options.shots)
            for index, estimate in estimates.items()
        }

    def corrected(self, responses: Responses, batch: Batch, estimates: dict[int, Estimate]) -> Estimate:
        """Undo each region's response, and join the regions' estimates in the order of the bindings."""
        copies, variants = self.plan.program.copies, batch.whole.angles.shape[1]
        for index, response in responses.get(batch.whole.circuit, {}).items():
            if index in estimates:
                copy = batch.rows(index) % variants * copies // variants
                estimates[index] = response.invert(estimates[index], copy)
        if len(self.regions) == 1:
            return estimates[0]
        return Estimate.joined(estimates.values(), np.concatenate([*map(batch.rows, estimates)]).argsort())

    def uncorrected(self, responses: Responses, circuit: Circuit, d_means: Array) -> tuple[Circuit, Array]:
        """Pull a gradient back through both linear corrections, to the circuit that the best region runs."""
        if circuit in responses:
            d_means = d_means / responses[circuit][0].slope
        return self._as_measured(circuit, 0), d_means

    def provenance(self) -> dict[str, object] | None:
        """Say on which device, calibration and qubits the request runs."""
        if self.device is None:
            return None
        return {
            "device": self.device.name,
            "calibrated_at": self.device.calibrated_at,
            "regions": [list(region) for region in self.regions if region],
            "versions": dict(_versions()),
        }


@cache
def _versions() -> dict[str, str]:
    versions = {}
    for name in ("quanvo", "qiskit", "qiskit-aer", "qiskit-ibm-runtime"):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
