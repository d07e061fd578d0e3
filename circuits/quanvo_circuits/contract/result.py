"""What a job gives back."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field

from quanvo_circuits.contract.arrays import Array, ResultArray
from quanvo_circuits.contract.errors import NotFinite
from quanvo_circuits.contract.values import Reply

MAX_INTEGER_BITS = 62  # a wider sample is a row of bytes


class Usage(Reply):
    """The circuits, shots and QPU seconds that a job takes."""

    circuits: int = 0
    shots: int = 0
    qpu_seconds: float = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(
            circuits=self.circuits + other.circuits,
            shots=self.shots + other.shots,
            qpu_seconds=self.qpu_seconds + other.qpu_seconds,
        )


class Result(Reply):
    """A job's numbers. Every array has a row for each patch, except weight gradients under a cotangent."""

    expectations: ResultArray | None = Field(None, description="Shape (patches, outputs)")
    std_errors: ResultArray | None = Field(None, description="Shape (patches, outputs); zero when exact")
    moments: ResultArray | None = Field(None, description="Shape (patches, 2, wires): ⟨X⟩, then ⟨Z⟩")
    samples: ResultArray | None = Field(
        None,
        description="Shape (patches, shots); bit j is qubit measure[j]. "
        "Past 62 bits, a last axis holds its bytes, the lowest first",
    )
    gradients: dict[str, ResultArray] = Field(
        default_factory=dict,
        description="By name, in its argument's shape; without a cotangent, (patches, outputs, …)",
    )
    provenance: dict[str, Any] | None = Field(None, description="Where a device's job ran")


class Outcome(Reply):
    """A job's result, with what it took."""

    result: Result
    usage: Usage


def require_finite(name: str, values: Array) -> Array:
    """Raise `NotFinite` if one of a result's arrays has overflowed."""
    if not np.isfinite(values).all():
        remedy = "Scale down the weights, coefficients or cotangent, or raise the temperature."
        raise NotFinite("circuit", f"the {name} would not be finite in {values.dtype}", remedy)
    return values


def merge(parts: Sequence[Outcome], *, summed: bool) -> Outcome:
    """Join the outcomes of a request's parts, given in order.

    `summed` says that the request has a cotangent, so that its weight gradients add up.
    """
    if len(parts) == 1:
        return parts[0]
    result = merged_results([part.result for part in parts], summed=summed)
    return Outcome(result=result, usage=sum((part.usage for part in parts), Usage()))


def merged_results(results: Sequence[Result], *, summed: bool) -> Result:
    """Join the results of a request's parts, as `merge` does."""
    if len(results) == 1:
        return results[0]

    def rows(field: str) -> Array | None:
        arrays = [getattr(result, field) for result in results]
        return None if arrays[0] is None else np.concatenate(arrays)

    def gradient(name: str) -> Array:
        arrays = [result.gradients[name] for result in results]
        if summed and name != "inputs":
            return require_finite("gradients", np.sum(arrays, axis=0))
        return np.concatenate(arrays)

    return results[0].replace(
        **{field: rows(field) for field in ("expectations", "std_errors", "moments", "samples")},
        gradients={name: gradient(name) for name in results[0].gradients},
    )
