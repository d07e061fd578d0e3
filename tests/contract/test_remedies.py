"""Each refusal of a request says what would fit."""

import copy

import pytest

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.request import Request

JOB = {
    "circuit": {
        "kind": "custom",
        "qubits": 2,
        "gates": [{"name": "rx", "qubits": [0], "params": ["x[0]"]}],
        "observables": ["ZI"],
    },
    "patches": [[0.5]],
    "backend": {"noise": [{"channel": "bit_flip", "p": 0.1}]},
    "gradients": ["inputs"],
}


def refusal(path, value):
    inside = job = copy.deepcopy(JOB)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        inside = inside[step]
    inside[last] = value
    try:
        Request.parse(job)
    except InvalidRequest as error:
        return error


@pytest.mark.parametrize(
    ("path", "value", "remedy"),
    [
        ("backend.noise.0.chanel", 1, "Did you mean 'channel'?"),
        ("backend.noise.0.probability", 1, "The fields here are channel, p, at,"),
        ("backend.noise.0.channel", "bitflip", "Did you mean 'bit_flip'?"),
        ("backend.noise.0.p", 2, "Give a finite number that is at least 0 and at most 1."),
        ("backend.noise", "bit_flip", 'such as {"channel": "depolarizing", "p": 0.01}'),
        ("backend.shots", 0.5, "Give a whole number that is at least 1 and at most 10,000,000."),
        ("backend.name", 3, '"fast", "aer", "fast:fake_fez"'),
        ("backend.mitigation", "zne", '"none", "readout" or "response"'),
        ("backend.packing", "yes", "Give true or false."),
        ("circuit.kind", "qcnn", '"hqd" or "custom"'),
        ("circuit.observables", ["00"], "a label such as 'IZ'"),
        (
            "circuit.observables",
            "ZZ",
            'a list of 1 to 4,096 items in which each is a value such as "ZI" or {',
        ),
        ("circuit.gates.0", 3, "Give an object with name and qubits."),
        ("circuit.gates.0.params.0", None, 'such as 0.5 or "2*x[0]"'),
        ("patches", [0.5], "Give finite numbers of shape (patches, patch length)."),
        ("gradients", "inputs", 'each is "weights" or "inputs"'),
    ],
)
def test_a_remedy_names_what_fits(path, value, remedy):
    assert remedy in refusal(path, value).remedy


def test_no_wrong_value_of_any_field_goes_without_a_remedy():
    job = Request.parse(JOB)
    holders = {
        "": job,
        "circuit.": job.circuit,
        "circuit.gates.0.": job.circuit.gates[0],
        "backend.": job.backend,
    }
    holders["backend.noise.0."] = job.backend.noise[0]
    paths = [prefix + name for prefix, holder in holders.items() for name in type(holder).model_fields]
    wrong = [None, -1, 0.5, 10**30, "?", [], [-1], ["?"], [[]], {}, {"?": 1}]
    errors = [error for path in paths for value in wrong if (error := refusal(path, value))]
    assert len(errors) > 300 and not [str(error) for error in errors if not error.remedy]
