"""`CircuitLayer` on `fast`, forward and backward on one core, against other libraries.

Both circuits encode by RY angles and measure Z on each qubit. MindQuantum and TensorCircuit-NG run in the
environment of `--peers`. Where PennyLane is faster, or fits in memory, only on part of a batch, it runs on
that part and its time is scaled up.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch
from qiskit.circuit import ParameterVector, QuantumCircuit

import quanvo
from benchmarks.timing import duration, figure, print_table

SIZES = ["4x32", "4x1024", "8x32", "12x32", "20x1"]
PENNYLANE = {"default.qubit": ("default.qubit", "backprop"), "Lightning": ("lightning.qubit", "adjoint")}
OUTSIDE = ["MindQuantum", "TensorCircuit-NG"]
ROUNDS, ROUND_SECONDS = 5, 0.05
LAYERS = 3
# default.qubit keeps a state for every gate and row, and is slower per row once those leave the cache.
AMPLITUDES_AT_ONCE = 2**18
LIGHTNING_ROWS = 16  # it runs a batch row by row


def strongly_entangling(qubits):
    """Three rotations on each qubit, then a ring of CX with a range that grows by layer."""
    for layer in range(LAYERS):
        yield from ((gate, [qubit]) for qubit in range(qubits) for gate in ("rz", "ry", "rz"))
        yield from (("cx", [qubit, (qubit + layer % (qubits - 1) + 1) % qubits]) for qubit in range(qubits))


def controlled_rotations(qubits):
    """RX on each qubit, a ring of trainable CRY, then a chain of CZ."""
    for _ in range(LAYERS):
        yield from (("rx", [qubit]) for qubit in range(qubits))
        yield from (("cry", [qubit, (qubit + 1) % qubits]) for qubit in range(qubits))
        yield from (("cz", [qubit, qubit + 1]) for qubit in range(qubits - 1))


ANSATZE = {"rotations and CX": strongly_entangling, "RX, CRY and CZ": controlled_rotations}


def with_weights(gates, weights):
    weights = iter(weights)
    return ((name, [next(weights)] if "r" in name else [], wires) for name, wires in gates)


def quanvo_layer(gates, qubits):
    inputs, weights = (
        ParameterVector("x", qubits),
        ParameterVector("w", sum("r" in name for name, _ in gates)),
    )
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.ry(inputs[qubit], qubit)
    for name, angles, wires in with_weights(gates, weights):
        getattr(circuit, name)(*angles, *wires)
    return quanvo.nn.CircuitLayer(circuit, inputs, weights, dtype=torch.float64)


def pennylane_layer(gates, qubits, weight, device, method):
    import pennylane as qml

    known = {"rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "cry": qml.CRY, "cx": qml.CNOT, "cz": qml.CZ}

    @qml.qnode(
        qml.device(device, wires=qubits),
        interface="torch",
        diff_method=method,
        device_vjp=method == "adjoint",
    )
    def circuit(x, weight):
        qml.AngleEmbedding(x, range(qubits), rotation="Y")
        for name, angles, wires in with_weights(gates, weight):
            known[name](*angles, wires=wires)
        return [qml.expval(qml.Z(qubit)) for qubit in range(qubits)]

    return lambda x: torch.stack(circuit(x, weight), dim=-1)


def step(layer, x, loss=torch.square):
    x = x.detach().requires_grad_()
    loss(layer(x)).sum().backward()
    return x.grad


def timed(work, steps):
    start = time.process_time()
    for _ in range(steps):
        work()
    return time.process_time() - start


def pennylane_peer(name, gates, layer, x):
    """Gives the input's gradient, and a function from a number of steps to their CPU seconds."""
    qubits = x.shape[1]
    rows = min(len(x), LIGHTNING_ROWS if name == "Lightning" else max(1, AMPLITUDES_AT_ONCE >> qubits))
    work = partial(step, pennylane_layer(gates, qubits, layer.weight, *PENNYLANE[name]), x[:rows])
    return work(), lambda steps: timed(work, steps) * len(x) / rows


def outside_peer(name, gates, layer, x, python, stack):
    """The same for a peer in another process, which stays there until `stack` closes."""
    command = [python, Path(__file__).with_name("circuit_peers.py"), name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    peer = stack.enter_context(subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes))

    def ask(message):
        print(json.dumps(message), file=peer.stdin, flush=True)
        return json.loads(peer.stdout.readline())

    numbered = [(name, *(at or [None]), on) for name, at, on in with_weights(gates, range(len(layer.weight)))]
    job = {"qubits": x.shape[1], "gates": numbered, "x": x.tolist(), "weights": layer.weight.tolist()}
    return torch.tensor(ask(job)[0], dtype=x.dtype), ask


def compare(size, peers, python):
    """Both ansätze and all peers take turns, so that their ratios come from the same moments."""
    qubits, batch = map(int, size.split("x"))
    x, timers = torch.randn(batch, qubits, dtype=torch.float64), {}
    with ExitStack() as stack:
        for ansatz, build in ANSATZE.items():
            gates = list(build(qubits))
            layer = quanvo_layer(gates, qubits)
            timers[ansatz, "Quanvo"] = partial(timed, partial(step, layer, x))
            step(layer, x)
            for name in peers:
                start = (
                    pennylane_peer if name in PENNYLANE else partial(outside_peer, python=python, stack=stack)
                )
                gradient, timers[ansatz, name] = start(name, gates, layer, x)
                expected = step(layer, x, torch.clone if name == "MindQuantum" else torch.square)
                torch.testing.assert_close(gradient, expected[: len(gradient)], atol=1e-4, rtol=0)
        once = {key: timer(1) for key, timer in timers.items()}
        times = {key: [] for key in timers}
        for _ in range(ROUNDS):
            for key, timer in timers.items():
                steps = int(ROUND_SECONDS / once[key]) + 1
                times[key].append(once[key] if once[key] > 1 else timer(steps) / steps)
    first = statistics.median(times[next(iter(ANSATZE)), "Quanvo"])
    for ansatz in ANSATZE:
        ours, *theirs = (statistics.median(times[ansatz, name]) for name in ("Quanvo", *peers))
        ahead = f"{figure(min(theirs) / ours)}×" if theirs else ""
        yield f"{qubits} × {batch:,}", ansatz, *map(duration, [ours, *theirs]), ahead, f"{ours / first:.2f}×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="each as QUBITSxBATCH")
    parser.add_argument("--peers", help="a Python that has mindquantum, tensorcircuit-ng and jax")
    parser.add_argument("--only", nargs="*", choices=[*PENNYLANE, *OUTSIDE], help="the peers to time")
    arguments = parser.parse_args()
    peers = [*PENNYLANE, *(OUTSIDE if arguments.peers else [])] if arguments.only is None else arguments.only
    if set(peers) & set(OUTSIDE) and not arguments.peers:
        parser.error("MindQuantum and TensorCircuit-NG need --peers")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # JAX has no setting for its threads
    print_table(
        ["qubits × batch", "ansatz", "Quanvo", *peers, "ahead of the fastest", "of the first ansatz"],
        (row for size in arguments.sizes for row in compare(size, peers, arguments.peers)),
    )


if __name__ == "__main__":
    main()
