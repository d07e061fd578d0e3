"""Quanvo's batched simulator: a state vector for ideal gates."""

from functools import lru_cache

from quanvo_circuits.arrays import Array
from quanvo_circuits.circuit import Circuit
from quanvo_circuits.compiling import Compiled, compile_circuit
from quanvo_circuits.engines.engine import Engine
from quanvo_circuits.engines.sampling import sample
from quanvo_circuits.engines.statevector import MAX_QUBITS, state_vector
from quanvo_circuits.engines.tape import TooLarge, pauli_tape
from quanvo_circuits.errors import InvalidRequest
from quanvo_circuits.experiment import Estimate, Experiment
from quanvo_circuits.options import BackendOptions

MAX_MULTIPLY_ADDS = 2**25


def seconds_per_binding(circuit: Circuit, options: BackendOptions) -> float:
    return _engine(compile_circuit(circuit, options), options.shots is not None).seconds


def run(experiment: Experiment, options: BackendOptions) -> Estimate:
    compiled = compile_circuit(experiment.circuit, options, experiment.region)
    values = _engine(compiled, options.shots is not None).values(experiment.bindings)
    if options.shots is None:
        return Estimate(values)
    return sample(experiment, values, compiled.readouts, options.shots)


def pullback(circuit: Circuit, options: BackendOptions, angles: Array, d_means: Array) -> Array:
    """Exact gradients (rows, cotangents, slots) from `d_means` (rows, cotangents, observables)."""
    return _engine(compile_circuit(circuit, options), False).pullback(angles, d_means)


@lru_cache(maxsize=128)
def _engine(compiled: Compiled, distribution: bool) -> Engine:
    qubits = compiled.circuit.num_qubits
    if not compiled.errors and qubits <= MAX_QUBITS:
        return state_vector(compiled, distribution)
    try:
        return pauli_tape(compiled, distribution, MAX_MULTIPLY_ADDS)
    except TooLarge as error:
        problem = (
            f"{qubits} qubits and {len(compiled.circuit):,} gates need more than the {MAX_MULTIPLY_ADDS:,} "
            f"multiply-adds that fast allows ({error.args[0]:,} Pauli terms where it stopped)"
        )
        remedy = f"Use a smaller circuit, the aer backend, or up to {MAX_QUBITS} qubits without gate noise."
        raise InvalidRequest("circuit", problem, remedy, qubits) from None
