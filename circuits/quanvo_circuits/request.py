"""A job, with the fields of the REST API's body. `Request.parse` builds one, or raises `InvalidRequest`.

Examples:
    >>> from quanvo_circuits.request import Request
    >>> job = Request.parse({"circuit": {"kind": "hqd", "theta": [0.1, -1.4]}, "patches": [[0.2, 0.7]]})
    >>> job.patches.shape, job.backend.name
    ((1, 2), 'fast')
"""

import math
import secrets
from typing import Annotated, Self, TypeAlias

from pydantic import Field, StrictBool, model_validator

from quanvo_circuits.contract.arrays import Array, Shape
from quanvo_circuits.contract.custom_spec import CustomSpec
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions, Target
from quanvo_circuits.contract.specs import HqdSpec, Quanv1dSpec
from quanvo_circuits.contract.values import Value

CircuitSpec: TypeAlias = Quanv1dSpec | HqdSpec | CustomSpec


class Request(Value):
    """One job: a circuit, the patches to run it on, the backend's options and the gradients wanted."""

    circuit: CircuitSpec = Field(discriminator="kind", description="Of the kind quanv1d, hqd or custom")
    patches: Annotated[Array, Shape("patches", "patch length")]
    backend: BackendOptions = Field(
        default_factory=BackendOptions, description="The backend's name and options; exact fast by default"
    )
    gradients: tuple[Target, ...] = Field(
        (), max_length=2, description="What to differentiate by: weights, inputs or both"
    )
    cotangent: Annotated[Array, Shape("patches", "outputs")] | None = Field(
        None, description="Weights of the outputs in the gradients; without it they are Jacobians"
    )
    expectations: StrictBool = Field(True, description="false spares a backward pass the unshifted circuits")
    samples: StrictBool = Field(False, description="Also return each shot of a custom circuit")
    transpiled: StrictBool = Field(False, description="Have a quote list the circuits that would run")
    stream: int = Field(0, ge=0, lt=2**63, description="Gives jobs of one seed independent noise")
    first_patch: int = Field(0, ge=0, lt=2**32, description="Where these patches stand in a split batch")
    run: str | None = Field(
        None, pattern=r"^[A-Za-z0-9_-]{1,64}$", description="The run that max_qpu_seconds caps"
    )

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if not len(self.patches):
            raise InvalidRequest(
                "patches",
                "expected at least one patch",
                "Give at least one row, or [[]] for a circuit without inputs.",
                0,
            )
        self.circuit.check_patch_length(self.patches.shape[1])
        if not self.expectations and not self.gradients:
            raise InvalidRequest("expectations", "the job asks for nothing", "Ask for gradients.")
        if self.samples:
            self._check_samples()
        if self.cotangent is not None:
            expected = (len(self.patches), self.circuit.outputs)
            if self.cotangent.shape != expected:
                problem = f"expected shape (patches, outputs) = {expected}, got shape {self.cotangent.shape}"
                remedy = "Give it the shape of the expectations."
                raise InvalidRequest("cotangent", problem, remedy, self.cotangent.shape)
            if not self.gradients:
                remedy = 'Add "gradients": ["weights", "inputs"], or remove it.'
                raise InvalidRequest("cotangent", "no gradient is asked for", remedy)
        return self

    def _check_samples(self) -> None:
        if not isinstance(self.circuit, CustomSpec):
            raise InvalidRequest(
                "samples", f"a {self.circuit.kind} circuit has none", "Use a custom circuit."
            )
        if self.backend.shots is None:
            raise InvalidRequest("samples", "an exact backend draws none", "Give the backend shots.")
        if not self.expectations:
            raise InvalidRequest("samples", "they come from the unshifted circuits", 'Remove "expectations".')

    @property
    def step(self) -> str:
        """Its place in its run, which stays the same when the run is resumed."""
        return f"{self.stream}:{'forward' if self.expectations else 'backward'}"

    @property
    def result_values(self) -> int:
        """An upper bound on the count of numbers in the result."""
        patches, length = self.patches.shape
        outputs = self.circuit.outputs
        weights = sum(map(math.prod, self.circuit.weight_shapes.values())) * ("weights" in self.gradients)
        inputs = length * ("inputs" in self.gradients)
        values = patches * 2 * (outputs + self.circuit.wires * isinstance(self.circuit, Quanv1dSpec))
        if self.samples and isinstance(self.circuit, CustomSpec):  # counted in numbers of eight bytes
            values += (
                patches * (self.backend.shots or 0) * math.ceil(len(self.circuit.structure.measure) / 64)
            )
        if self.cotangent is None:
            return values + patches * outputs * (weights + inputs)
        return values + weights + patches * inputs

    def part(self, start: int, stop: int) -> Self:
        """Cut out some of the patches. They get the noise that they would get in the whole request."""
        return self.replace(
            patches=self.patches[start:stop],
            cotangent=None if self.cotangent is None else self.cotangent[start:stop],
            first_patch=self.first_patch + start,
        )

    def seeded(self) -> Self:
        """Give the request a random seed, unless it has one."""
        if self.backend.seed is not None:
            return self
        return self.replace(backend=self.backend.replace(seed=secrets.randbits(63)))
