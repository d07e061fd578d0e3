"""Shots of circuits that are too wide for a simulator's own methods."""

from dataclasses import dataclass

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.noise import model_among
from quanvo_circuits.devices.routing import Region
from quanvo_circuits.gates.circuit import Circuit, z_on_each
from quanvo_circuits.gates.experiment import Estimate, Experiment, estimate_from_samples
from quanvo_circuits.gates.outcomes import from_bits, to_bits
from quanvo_circuits.gates.seeds import derive_seed
from quanvo_circuits.simulators.base import Simulator
from quanvo_circuits.simulators.mps import chain_of

MAX_SECONDS = 100  # for one binding, by the estimate
MAX_BITS = 2**27  # in the shots of one binding
_NARROW = 12  # up to this many wires, Aer's density matrix holds any circuit
_BITS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False, kw_only=True)
class Wide(Simulator):
    """Draws shots with `narrow` if the wires that gates touch fit it, or else from a matrix product state."""

    narrow: Simulator

    def seconds_per_binding(self, circuit: Circuit, region: Region | None = None) -> float:
        if self._is_narrow(circuit, region):
            return self.narrow.seconds_per_binding(circuit, region)
        shots, (active, _) = self.options.shots or 0, self._split(circuit)
        if shots * circuit.wires > MAX_BITS:
            problem = f"{shots:,} shots of {circuit.wires} qubits pass the limit of {MAX_BITS:,} bits"
            raise InvalidRequest(
                "backend.shots", problem, f"Use at most {MAX_BITS // circuit.wires:,}.", shots
            )
        reading = self._reading_seconds(circuit)
        if self._is_narrow(active, region):
            return reading + self.narrow.seconds_per_binding(active, region)
        if (seconds := chain_of(self.compiled(active, region)).seconds(shots)) > MAX_SECONDS:
            problem = (
                f"{shots:,} shots of these {active.wires} qubits would take about {seconds:,.0f} s a circuit"
            )
            remedy = "Use fewer shots or layers, no noise on gates, or shots=None on fast."
            raise InvalidRequest(
                "circuit", f"{problem}, and the limit is {MAX_SECONDS}", remedy, active.wires
            )
        return reading + seconds

    def run(self, experiment: Experiment) -> Estimate:
        if self._is_narrow(experiment.circuit, experiment.region):
            return self.narrow.run(experiment)
        size = max(1, _BITS_AT_ONCE // ((self.options.shots or 1) * experiment.circuit.wires))
        parts = experiment.parts(size)
        return Estimate.joined([estimate_from_samples(part, from_bits(self._bits(part))) for part in parts])

    def _reading_seconds(self, circuit: Circuit) -> float:
        return 1e-7 * (self.options.shots or 0) * (circuit.wires + sum(map(len, circuit.observables)))

    def _is_narrow(self, circuit: Circuit, region: Region | None) -> bool:
        """Say whether `narrow` holds the circuit, and leaving out its idle wires would gain nothing."""
        if circuit.wires <= _NARROW:
            return True
        try:
            seconds = self.narrow.seconds_per_binding(circuit, region)
        except InvalidRequest:
            return False
        has_idle_wires = self._split(circuit)[0].wires < circuit.wires
        return not has_idle_wires or seconds < 2 * self._reading_seconds(circuit)

    def _split(self, circuit: Circuit) -> tuple[Circuit, list[int]]:
        """Give the circuit to simulate, and its wires. The others stay in |0⟩ until they are read."""
        model = model_among(self.options.noise)
        if self.device or (model and "measure" in model.named_gates):
            return circuit, list(range(circuit.wires))
        return _without_idle_wires(circuit)

    def _bits(self, experiment: Experiment) -> Array:
        """Draw (wires, bindings, shots). A row's bits depend only on the seed and its number."""
        circuit, region, shots = experiment.circuit, experiment.region, self.options.shots or 0
        active, wires = self._split(circuit)
        bits = np.zeros((circuit.wires, len(experiment.bindings), shots), np.uint8)
        flips = np.array([readout.flips for readout in self.compiled(circuit, region).readouts])
        if narrow := self._is_narrow(active, region):
            own = Experiment(
                active, experiment.angles, experiment.seed, experiment.first_patch, keep_samples=True
            )
            bits[wires] = to_bits(np.asarray(self.narrow.run(own).samples), active.wires)
            flips[wires] = 0  # their readout error is in the samples
        for row, binding in enumerate(experiment.bindings):
            # Aer seeds a noisy run's shots with consecutive numbers, so rows need unrelated seeds.
            seed = derive_seed(experiment.seed, "wide", experiment.first_row + row)
            if not narrow:
                bits[wires, row] = chain_of(self.compiled(active, region)).sample(binding, shots, seed).T
            random = np.random.default_rng(seed)
            for wire in np.flatnonzero(flips.any(axis=1)):
                bits[wire, row] ^= random.random(shots) < flips[wire, bits[wire, row]]
        return bits


@cached
def _without_idle_wires(circuit: Circuit) -> tuple[Circuit, list[int]]:
    wires = sorted({wire for gate in circuit.gates for wire in gate.wires} or {0})
    place = {wire: index for index, wire in enumerate(wires)}
    gates = tuple(gate._replace(wires=tuple(place[wire] for wire in gate.wires)) for gate in circuit.gates)
    qubits = circuit.qubits_of(wires)
    return Circuit(len(wires), circuit.slots, gates, z_on_each([0]), qubits=qubits), wires
