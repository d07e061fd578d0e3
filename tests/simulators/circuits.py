"""Random circuits, and a short way to run them."""

from qiskit.circuit import Gate as QiskitGate
from qiskit.circuit.library import get_standard_gate_name_mapping

from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.devices import device_for
from quanvo_circuits.gates.circuit import Circuit, Gate
from quanvo_circuits.gates.experiment import Experiment

STANDARD = {
    name: gate
    for name, gate in get_standard_gate_name_mapping().items()
    if isinstance(gate, QiskitGate) and 1 <= gate.num_qubits <= 3
}
TAKE_SLOTS = ["rx", "ry", "rz", "p", "u", "rxx", "ryy", "rzz", "rzx"]
DAMPED_GATES = {"channel": "amplitude_damping", "p": 0.05, "at": "gates"}


def random_circuit(rng, wires, gates, fixed=tuple(STANDARD)):
    chosen, slots = [], 0
    while len(chosen) < gates:
        takes_slots = rng.random() < 0.4
        name = str(rng.choice(TAKE_SLOTS if takes_slots else fixed))
        angles, width = len(STANDARD[name].params), STANDARD[name].num_qubits
        if width <= wires:
            on = tuple(rng.permutation(wires)[:width].tolist())
            if takes_slots:
                chosen.append(Gate(name, on, tuple(range(slots, slots + angles))))
                slots += angles
            else:
                chosen.append(Gate(name, on, (), tuple(rng.uniform(-4, 4, angles).tolist())))
    masks = rng.integers(2**wires, size=(3, 2)).tolist()
    observables = tuple(tuple((mask, rng.normal()) for mask in {*row}) for row in masks)
    return Circuit(wires, slots, tuple(chosen), observables)


def simulator(kind, closed_form=None, **options):
    options = BackendOptions(**options)
    return kind(options, device_for(options), closed_form)


def estimate(kind, circuit, angles, keep_samples=False, **options):
    experiment = Experiment(circuit, angles[:, None], seed=1, keep_samples=keep_samples)
    return simulator(kind, **options).run(experiment)
