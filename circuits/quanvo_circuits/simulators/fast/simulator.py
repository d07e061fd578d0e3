"""Quanvo's batched simulator. A circuit runs on the smaller of the state vector and the Pauli tape."""

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.specs import HqdSpec
from quanvo_circuits.devices.routing import Region
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import end_noise
from quanvo_circuits.simulators import aer
from quanvo_circuits.simulators.base import Simulator
from quanvo_circuits.simulators.fast.closed_forms import solvers
from quanvo_circuits.simulators.fast.engine import Engine
from quanvo_circuits.simulators.fast.sampling.shots import sample, sampling_seconds
from quanvo_circuits.simulators.fast.statevector.engine import MAX_QUBITS, state_vector
from quanvo_circuits.simulators.fast.tape.engine import MAX_MULTIPLY_ADDS, TooLarge, pauli_tape

_PROBABILITIES_AT_ONCE = 2**21


class Fast(Simulator):
    """Simulates many bindings at once, and differentiates exactly."""

    def seconds_per_binding(self, circuit: Circuit, region: Region | None = None) -> float:
        shots = self.options.shots
        if shots and isinstance(self.closed_form, HqdSpec):
            return solvers.pooling_seconds(circuit.wires, shots)
        engine = engine_for(self.compiled(circuit, region), shots is not None)
        return engine.seconds + (sampling_seconds(engine.outputs, shots) if shots else 0)

    def run(self, experiment: Experiment) -> Estimate:
        shots = self.options.shots
        if shots and isinstance(self.closed_form, HqdSpec):
            return solvers.sample_pooling(experiment, end_noise(self.options.noise), shots)
        compiled = self.compiled(experiment.circuit, experiment.region)
        engine, bindings = engine_for(compiled, shots is not None), experiment.bindings
        if shots is None and (distribution := experiment.circuit.distribution):
            return Estimate(distribution.after(compiled.readouts).mapped(engine.values(bindings)))
        if shots is None:
            return Estimate(engine.values(bindings))
        if len(bindings) > (size := max(16, _PROBABILITIES_AT_ONCE // engine.outputs)):
            return Estimate.joined([self.run(part) for part in experiment.parts(size)])
        return sample(experiment, engine.values(bindings), compiled.marginal.readouts, shots)

    def pullback(
        self, circuit: Circuit, angles: Array, d_means: Array, region: Region | None = None
    ) -> Array:
        """Pull `d_means` (rows, cotangents, outputs) back exactly to (rows, cotangents, slots)."""
        compiled = self.compiled(circuit, region)
        if circuit.distribution:
            d_means = circuit.distribution.after(compiled.readouts).pullback(d_means)
        return engine_for(compiled, False).pullback(angles, d_means)


def engine_for(compiled: Compiled, sampled: bool) -> Engine:
    """Choose the engine that does less work, or refuse a circuit that fits neither."""
    engine = _smallest_engine(compiled.marginal, sampled or compiled.source.distribution is not None)
    if isinstance(engine, Engine):
        return engine
    qubits, choices = compiled.circuit.num_qubits, ["fewer qubits or gates"]
    if qubits <= (aer.MAX_NOISY_QUBITS if compiled.errors else aer.MAX_QUBITS):
        choices.append("the aer backend")
    if sampled and not compiled.source.distribution:
        choices.append("shots=None, which needs only the observables' terms")
    if qubits <= MAX_QUBITS:
        choices.append("no device and noise only at the end")
    problem = f"too large for fast: {qubits} qubits and {len(compiled.circuit):,} gates need {engine}"
    raise InvalidRequest("circuit", problem, f"Use {', or '.join(choices)}.", qubits)


@cached
def _smallest_engine(compiled: Compiled, distribution: bool) -> Engine | str:
    """Build the engine that does less work. If neither fits, say why: that answer is worth caching too."""
    fallback, limit = None, MAX_MULTIPLY_ADDS
    if not compiled.errors and compiled.circuit.num_qubits <= MAX_QUBITS:
        fallback = state_vector(compiled, distribution)
        # Recording costs as much as hundreds of bindings, so it is tried only for a clear gain.
        limit = min(limit, fallback.work // 8)
        if distribution or limit < 64 * len(compiled.circuit):
            return fallback
    try:
        return pauli_tape(compiled, distribution, limit)
    except TooLarge as error:
        return fallback or str(error)
