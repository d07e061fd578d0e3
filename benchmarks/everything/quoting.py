"""A quote, beside running the same work exactly on `fast`: counting should cost no more than that."""

from functools import partial

import numpy as np
import torch
from qiskit import transpile
from qiskit.circuit.library import efficient_su2

import quanvo
from benchmarks.everything.jobs import ON_GATES, fields, job, sized
from benchmarks.everything.measuring import Case

BACKENDS = [("fast", {}), ("aer", {}), ("fast:fake_fez", {"shots": 700}), ("ibm:fake_fez", {"shots": 700})]


def _new_circuit(rng, qubits=5, settings=41):
    """Its last gate differs from call to call, so that nothing about it is cached."""
    circuit = efficient_su2(qubits, reps=2)
    circuit.ry(rng.normal(), 0)
    return circuit, ["".join(rng.choice(list("XYZ"), qubits)) for _ in range(settings)]


def _first_quote(backend, rng):
    circuit, observables = _new_circuit(rng)
    spec = quanvo.custom_circuit(circuit, circuit.parameters, observables=observables)
    backend.quote(spec, np.ones((1, circuit.num_parameters)))


def _transpile_each(rng):
    circuit, observables = _new_circuit(rng)
    for _ in observables:
        transpile(circuit, basis_gates=["cz", "sx", "rz"])


def cases(folder):
    for name, options in BACKENDS:
        for patches in 1, 18_530:
            quote = partial(quanvo.Backend(name, **options).quote, **fields(patches))
            yield Case(sized(f"a job on `{name}`", patches), quote, "running it", job(patches))
    model = quanvo.models.FQN(3, 5, dim=7, depth=2, embed_kernel=5)
    for shape in (2, 3, 37), (9, 3, 18_530):
        x, backend = torch.randn(shape), quanvo.Backend("ibm:fake_fez", shots=700)
        yield Case(
            f"an FQN step on `ibm:fake_fez`, {'×'.join(map(str, shape))}",
            partial(quanvo.quote, model, x, backend, training=True),
            "running it",
            lambda x=x: model(x).sum().backward(),
            "dry run",
        )
    rng = np.random.default_rng(0)
    for name, backend in ("gate noise", quanvo.Backend(**ON_GATES)), ("Fez", quanvo.Backend("fast:fake_fez")):
        work, floor = partial(_first_quote, backend, rng), partial(_transpile_each, rng)
        yield Case(f"a new 5-qubit circuit, 41 observables, {name}", work, "41 × `transpile`", floor, "tapes")
