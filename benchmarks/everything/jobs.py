"""`Backend.run` on a 7→9, k=3 Quanv1D (5 qubits) with all gradients, unless the row says otherwise.

"Bare Aer" is `AerSimulator` on the same circuits, with their angles ready. It runs a sample of the bindings,
and its time is scaled up.
"""

from functools import partial

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

import quanvo
from benchmarks.everything.measuring import Case
from quanvo_circuits.devices import device_for
from quanvo_circuits.devices.transpiling import compile_circuit
from quanvo_circuits.request import Request
from quanvo_circuits.running.plan import Plan

FEZ, SHOTS = {"name": "fast:fake_fez"}, {"shots": 700}
AT_END = {"noise": {"channel": "readout", "p": 0.03}}
ON_GATES = {"noise": {"channel": "amplitude_damping", "p": 0.01, "at": "gates"}}
FORWARD, HQD = {"gradients": False}, {"kind": "hqd"}

# What the row is called, its options, and its small and large count of patches.
AGAINST_AER = [
    ("`fast`", {}, (1, 18_530)),
    ("`fast`, literal plan", {"plan": "literal"}, (1, 1853)),
    ("`fast`, shots", SHOTS, (1, 185)),
    ("`fast`, gate noise", ON_GATES, (1, 1853)),
    ("`fast:fake_fez`", FEZ, (1, 1853)),
    ("`fast`, 3×3 HQD, shots", HQD | SHOTS, (1, 185)),
    ("`aer`, forward", {"name": "aer"} | FORWARD, (1, 185)),
    ("`aer`, literal plan", {"name": "aer", "plan": "literal"}, (1,)),
    ("`aer`, shots, forward", {"name": "aer"} | SHOTS | FORWARD, (1, 53)),
    ("`aer:fake_fez`, forward", {"name": "aer:fake_fez"} | FORWARD, (1, 19)),
]
# An option, on top of a base, beside that base changed by the fourth item.
AGAINST_PLAIN = [
    ("noise at the end", AT_END, {}, (1, 18_530)),
    ('"ideal" gradients, shots', SHOTS | {"input_gradient": "ideal"}, SHOTS | FORWARD, (1, 1853)),
    ('"spsa" gradients, shots', SHOTS | {"input_gradient": "spsa"}, SHOTS, (1, 185)),
    ('"readout" mitigation', AT_END | {"mitigation": "readout"}, AT_END, (1, 1853)),
    ('"readout" on Fez', FEZ | {"mitigation": "readout"}, FEZ, (1, 185)),
    ('"response" on Fez', FEZ | {"mitigation": "response"}, FEZ, (1, 185)),
    ("packed on Fez, forward", FEZ | SHOTS | FORWARD, FEZ | SHOTS | FORWARD | {"packing": False}, (37, 1853)),
    (
        '"response" packed, forward',
        FEZ | SHOTS | FORWARD | {"mitigation": "response"},
        FEZ | SHOTS | FORWARD,
        (37, 1853),
    ),
]


def fields(patches, kind="quanv1d", gradients=True):
    rng = np.random.default_rng(0)
    if kind == "hqd":
        circuit, length, outputs = {"theta": rng.uniform(-1, 1, 9)}, 9, 1
    else:
        circuit = dict(zip(("theta", "phi", "lam"), rng.uniform(-1, 1, (3, 2, 3, 5)), strict=True))
        circuit["out_channels"], length, outputs = 9, 21, 9
    job = {
        "circuit": {"kind": kind, **circuit},
        "patches": rng.standard_normal((patches, length), np.float32),
    }
    cotangent = rng.standard_normal((patches, outputs), np.float32)
    return job | ({"gradients": ["weights", "inputs"], "cotangent": cotangent} if gradients else {})


def job(patches, kind="quanv1d", gradients=True, **options):
    return partial(quanvo.Backend(seed=0, **options).run, **fields(patches, kind, gradients))


def bare_aer(patches, kind="quanv1d", gradients=True, name="aer", **options):
    """A run of some of the job's bindings, and how many times more it has."""
    backend = options | {"name": name.replace("fast", "aer"), "seed": 0}
    request = Request.parse(fields(patches, kind, gradients) | {"backend": backend})
    options, device = request.backend, device_for(request.backend)
    plan = Plan(request.part(0, 64), device)
    experiments, workload = list(plan.experiments()), patches * sum(rows for _, rows in plan.workload())
    compiled, model = compile_circuit(experiments[-1].circuit, options, device), NoiseModel()
    for (gate, qubits), error in compiled.errors.items():
        model.add_quantum_error(error, gate, qubits)
    method, sample = ("density_matrix", 16) if compiled.errors else ("statevector", 64)
    simulator = AerSimulator(
        method=method, noise_model=model, runtime_parameter_bind_enable=True, max_parallel_threads=1
    )
    circuit = compiled.circuit.copy()
    circuit.measure_all() if options.shots else circuit.save_probabilities()
    rows = np.resize(
        experiments[-1].bindings[:, compiled.slots], (min(workload, sample), len(compiled.slots))
    )
    binds = [dict(zip(circuit.parameters, rows.T.tolist(), strict=True))]
    return lambda: simulator.run(
        circuit, parameter_binds=binds, shots=options.shots or 1
    ).result(), workload / len(rows)


def sized(name, patches):
    return f"{name}, {patches:,} patch{'es' * (patches > 1)}"


def cases(folder):
    for name, options, sizes in AGAINST_AER:
        for patches in sizes:
            floor, scale = bare_aer(patches, **options)
            reason = "Aer's primitives" if name.startswith("`aer") and patches == 1 else ""
            yield Case(sized(name, patches), job(patches, **options), "bare Aer", floor, reason, scale)
    for name, options, plain, sizes in AGAINST_PLAIN:
        for patches in sizes:
            work, floor = job(patches, **options), job(patches, **plain)
            reason = (
                "regions" if "packed" in name else "closed forms" if name == '"readout" mitigation' else ""
            )
            yield Case(sized(name, patches), work, "the job without it", floor, reason)
