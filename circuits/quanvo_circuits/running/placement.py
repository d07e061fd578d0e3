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

Responses: TypeAlias = dict[Circuit, Response]


@dataclass(frozen=True, eq=False)
class Batch:
    """One experiment across the chip."""

    whole: Experiment
    table: Array  # (chip rows, regions): the binding that runs there, or `packing.IDLE` once it has no more

    @cached_property
    def counts(self) -> list[int]:
        """How many bindings each region runs. They stand first in its column."""
        return np.count_nonzero(self.table != packing.IDLE, axis=0).tolist()

    @cached_property
    def by_region(self) -> Array:
        """The bindings that the first region runs, then those of the second, and so on."""
        return self.table.T[self.table.T != packing.IDLE]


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
        if self.probed:
            angles = mitigation.probe_angles(request, self.plan.program, self.probes)
            everywhere = np.arange(self.probes * self.plan.program.copies)[:, None].repeat(regions, axis=1)
            for index, circuit in enumerate(self.probed):
                yield Batch(Experiment(circuit, angles, self.plan.seed("probes", index)), everywhere)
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
            circuit = self._as_measured(whole.circuit, 0, calibration)
            yield 0, replace(whole, circuit=circuit, region=self.regions[0])
            return
        block, offset = divmod(whole.first_patch, len(self.regions))
        first_row, waiting = block * whole.angles.shape[1], whole.bindings.take(batch.by_region, axis=0)
        for index, (region, count) in enumerate(zip(self.regions, batch.counts, strict=True)):
            if count:
                circuit = self._as_measured(whole.circuit, index, calibration)
                seed = derive_seed(whole.seed, index, offset)
                angles, waiting = waiting[:count, None], waiting[count:]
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

    def fitted(self, probes: Batch, estimates: list[Estimate], ideal: Array) -> Response:
        """Fit each region's response to a batch of probes, whose noiseless means are `ideal`."""
        ideal = ideal.reshape(self.probes, self.plan.program.copies, -1)
        return Response.fit(ideal, Estimate.joined(estimates), probes.whole.circuit, self.options.shots)

    def corrected(self, responses: Responses, batch: Batch, estimates: list[Estimate]) -> Estimate:
        """Join the estimates of a batch's shares in the order of its bindings, and undo the response."""
        circuit, variants = batch.whole.circuit, batch.whole.angles.shape[1]
        estimate, order = estimates[0], np.arange(len(batch.table))
        if len(self.regions) > 1:
            order = np.empty_like(batch.by_region)
            order[batch.by_region] = np.arange(len(order))
            estimate = Estimate.joined(estimates, order)
        estimate = estimate.doubting_agreement((circuit,), self.options.shots)
        if circuit not in responses:
            return estimate
        region = np.arange(len(self.regions)).repeat(batch.counts)[order]
        copy = np.arange(variants) * self.plan.program.copies // variants
        return responses[circuit].invert(estimate, region, np.tile(copy, len(batch.whole.angles)))

    def uncorrected(self, responses: Responses, circuit: Circuit, d_means: Array) -> tuple[Circuit, Array]:
        """Pull a gradient back through both linear corrections, to the circuit that the best region runs."""
        if circuit in responses:
            d_means = d_means / responses[circuit].slope[0]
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
