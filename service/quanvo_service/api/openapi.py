"""Parameters that routes share, and what FastAPI cannot see of routes that read their own bodies."""

from typing import Annotated, Any

from fastapi import FastAPI, Query
from pydantic.json_schema import models_json_schema

from quanvo_circuits import wire
from quanvo_circuits.contract.replies import Job, Problem
from quanvo_circuits.request import Request

Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Owner = Annotated[str | None, Query(max_length=64, description="A key's name, for an admin")]
Search = Annotated[str, Query(max_length=200, description="Text to look for, in any case")]

_REFERENCE = "#/components/schemas/{model}"
_QUANV1D = {
    "kind": "quanv1d",
    "theta": [[[0.3, -0.2]]],
    "phi": [[[0.5, 0.1]]],
    "lam": [[[0.2, 0.4]]],
    "out_channels": 2,
}
_EXAMPLES = {
    "Quanv1D": {"circuit": _QUANV1D, "patches": [[0.1, 0.9, -0.4, 0.3]]},
    "Quanv1D with gradients on Aer": {
        "circuit": _QUANV1D,
        "patches": [[0.1, 0.9, -0.4, 0.3]],
        "backend": {"name": "aer"},
        "gradients": ["weights", "inputs"],
        "cotangent": [[1.0, -1.0]],
    },
    "HQD with shots and noise": {
        "circuit": {"kind": "hqd", "theta": [0.1, -1.4, 0.2, -1.5]},
        "patches": [[0.2, 0.7, 0.1, 0.5]],
        "backend": {"name": "aer", "shots": 1000, "seed": 0, "noise": {"channel": "bit_flip", "p": 0.05}},
    },
}

JOB_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            wire.JSON: {
                "schema": {"$ref": _REFERENCE.format(model="Request")},
                "examples": {name: {"value": body} for name, body in _EXAMPLES.items()},
            },
            wire.BINARY: {"schema": {"type": "string", "format": "binary"}},
        },
    }
}
JOB_REPLIES: dict[int | str, dict[str, Any]] = {202: {"model": Job, "description": "The job has not ended"}}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {wire.PROBLEM: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}},
    }
    for status, description in {"4XX": "Refused; nothing was queued", "503": "Try again later"}.items()
}


def complete(app: FastAPI) -> None:
    generate = app.openapi

    def document() -> dict[str, Any]:
        schema = generate()
        models: Any = [(Request, "validation"), (Problem, "validation")]
        components = schema.setdefault("components", {})
        components["schemas"] |= models_json_schema(models, ref_template=_REFERENCE)[1]["$defs"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for operation in schema["paths"]["/v1/jobs"]["post"], schema["paths"]["/v1/jobs/{job_id}"]["get"]:
            wait = next(parameter for parameter in operation["parameters"] if parameter["name"] == "wait")
            wait["example"] = 60  # /docs fills this in, so that its examples return their result
        return schema | {"security": [{"key": []}, {}]}

    app.openapi = document  # type: ignore[method-assign]
