"""MindQuantum and TensorCircuit-NG for `benchmarks.circuit_layer`, in an environment of their own.

Run as a script with a peer's name. The first line on standard input gives the circuit, and is answered with
the gradients. Each later line gives a number of steps, and is answered with their CPU seconds.
"""

import json
import sys
import time

import numpy as np


def mindquantum_step(qubits, gates, x, weights):
    """The adjoint method in float64, for the sum of the outputs. Separate ones would each cost as much."""
    from mindquantum.core import CNOT, RX, RY, RZ, Circuit, Hamiltonian, QubitOperator, Z
    from mindquantum.simulator import Simulator

    encoder, ansatz = Circuit([RY(f"x{qubit}").on(qubit) for qubit in range(qubits)]), Circuit()
    rotations = {"rx": RX, "ry": RY, "rz": RZ, "cry": RY}
    for name, weight, (*controls, target) in gates:
        if name == "cx":
            ansatz += CNOT.on(target, controls)
        else:
            ansatz += (Z if name == "cz" else rotations[name](f"w{weight}")).on(target, controls)
    total = Hamiltonian(sum((QubitOperator(f"Z{qubit}") for qubit in range(qubits)), QubitOperator()))
    circuit = encoder.as_encoder() + ansatz.as_ansatz()
    run = Simulator("mqvector", qubits).get_expectation_with_grad(total, circuit, parallel_worker=1)

    def step():
        _, by_x, by_weights = run(x, weights)
        return by_x.real[:, 0], by_weights.real.sum(axis=(0, 1))

    return step


def tensorcircuit_step(qubits, gates, x, weights):
    """The loss and both gradients as one function that JAX compiles, in float32."""
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    signs = 1 - 2 * (np.arange(2**qubits)[:, None] >> np.arange(qubits)[::-1] & 1).astype(np.float32)

    def outputs(row, weights):
        circuit = tc.Circuit(qubits)
        for qubit in range(qubits):
            circuit.ry(qubit, theta=row[qubit])
        for name, weight, wires in gates:
            getattr(circuit, name)(*wires, **({} if weight is None else {"theta": weights[weight]}))
        state = circuit.state()
        return (state.real**2 + state.imag**2) @ signs

    def loss(x, weights):
        return (jax.vmap(outputs, (0, None))(x, weights) ** 2).sum()

    run = jax.jit(jax.value_and_grad(loss, (0, 1)))
    x, weights = (jax.numpy.asarray(array, np.float32) for array in (x, weights))
    return lambda: jax.block_until_ready(run(x, weights))[1]


def main():
    job = json.loads(input())
    build = {"MindQuantum": mindquantum_step, "TensorCircuit-NG": tensorcircuit_step}[sys.argv[1]]
    step = build(job["qubits"], job["gates"], np.array(job["x"]), np.array(job["weights"]))
    print(json.dumps([np.asarray(gradient).tolist() for gradient in step()]), flush=True)
    for line in sys.stdin:
        start = time.process_time()
        for _ in range(int(line)):
            step()
        print(time.process_time() - start, flush=True)


if __name__ == "__main__":
    main()
