"""Quanvo's batched simulator. A circuit runs on the smaller of the state vector and the Pauli tape."""

from dataclasses import replace

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.caching import remembered
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices.transpiling import Compiled, compile_circuit
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.gates.experiment import Estimate, Experiment
from quanvo_circuits.gates.readout import end_noise
from quanvo_circuits.simulators import aer
from quanvo_circuits.simulators.fast.engine import Engine
from quanvo_circuits.simulators.fast.sampling.pooling import is_ideal_pooling, pooling_seconds, sample_pooling
from quanvo_circuits.simulators.fast.sampling.shots import sample, sampling_seconds
from quanvo_circuits.simulators.fast.statevector.engine import MAX_QUBITS, state_vector
from quanvo_circuits.simulators.fast.tape.engine import MAX_MULTIPLY_ADDS, TooLarge, pauli_tape

_CACHE_BYTES = 2**30
_PROBABILITIES_AT_ONCE = 2**21


def seconds_per_binding(circuit: Circuit, options: BackendOptions) -> float:
    if options.shots and is_ideal_pooling(circuit, options):
        return pooling_seconds(circuit.wires, options.shots)
    engine = _engine(compile_circuit(circuit, options), options.shots is not None)
    return engine.seconds + (sampling_seconds(engine.outputs, options.shots) if options.shots else 0)


def run(experiment: Experiment, options: BackendOptions) -> Estimate:
    if options.shots and not experiment.keep_samples and is_ideal_pooling(experiment.circuit, options):
        return sample_pooling(experiment, end_noise(options.noise), options.shots)
    compiled = compile_circuit(experiment.circuit, options, experiment.region)
    engine, bindings = _engine(compiled, options.shots is not None), experiment.bindings
    if options.shots is None:
        return Estimate(engine.values(bindings))
    size, parts = max(16, _PROBABILITIES_AT_ONCE // engine.outputs), []
    for start in range(0, max(len(bindings), 1), size):
        rows = bindings[start : start + size]
        part = replace(experiment, angles=rows[:, None], first_patch=experiment.first_row + start)
        parts.append(sample(part, engine.values(rows), compiled.readouts, options.shots))
    fields = [name for name, value in vars(parts[0]).items() if value is not None]
    return Estimate(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in fields})


def pullback(circuit: Circuit, options: BackendOptions, angles: Array, d_means: Array) -> Array:
    """Exact gradients (rows, cotangents, slots) from `d_means` (rows, cotangents, observables)."""
    return _engine(compile_circuit(circuit, options), False).pullback(angles, d_means)


def _engine(compiled: Compiled, distribution: bool) -> Engine:
    engine = _smallest_engine(compiled, distribution)
    if isinstance(engine, Engine):
        return engine
    qubits, choices = compiled.circuit.num_qubits, ["fewer qubits or gates"]
    if qubits <= (aer.MAX_NOISY_QUBITS if compiled.errors else aer.MAX_QUBITS):
        choices.append("the aer backend")
    if distribution:
        choices.append("shots=None, which needs only the observables' terms")
    if qubits <= MAX_QUBITS:
        choices.append("no device and noise only at the end")
    problem = f"too large for fast: {qubits} qubits and {len(compiled.circuit):,} gates need {engine}"
    raise InvalidRequest("circuit", problem, f"Use {', or '.join(choices)}.", qubits)


def _bytes_held(engine: Engine | str) -> int:
    """With an allowance for the compiled circuit, which the cache keeps alive."""
    return 2**19 + (engine.bytes if isinstance(engine, Engine) else 0)


@remembered(_CACHE_BYTES, size=_bytes_held)
def _smallest_engine(compiled: Compiled, distribution: bool) -> Engine | str:
    """Or what the tape would need, so that a refusal is remembered too."""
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
