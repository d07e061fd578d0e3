"""NumPy arrays as fields of requests and results."""

from numbers import Real
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from quanvo_circuits.contract.errors import NotFinite

Array: TypeAlias = NDArray[Any]


def finite_array(value: object, *axes: str) -> Array:
    """Convert `value` to a finite float array with the named axes. float32 is kept, to halve what is sent."""
    expected = f"expected numbers of shape ({', '.join(axes)})"
    try:
        # Left to choose, NumPy would give every number in a list the width of its longest string.
        array = np.asarray(value, dtype=None if hasattr(value, "__array__") else object)
    except ValueError:
        raise ValueError(f"{expected}, got rows of unequal length") from None
    kinds = set(map(type, array.ravel())) if array.dtype == object else {array.dtype.type}
    if kinds & {list, tuple, np.ndarray}:
        raise ValueError(f"{expected}, got rows of unequal length")
    if bool in kinds or not all(issubclass(kind, Real) for kind in kinds):
        raise ValueError(f"{expected}, got values that are not all real numbers")
    if array.ndim != len(axes):
        raise ValueError(f"{expected}, got shape {array.shape}")
    if array.dtype != np.float32:
        try:
            array = array.astype(np.float64, copy=False)
        except OverflowError:
            raise ValueError("expected finite numbers, got an integer beyond a float's range") from None
    finite = np.isfinite(array)
    if not finite.all():
        position = np.unravel_index(finite.argmin(), array.shape)
        problem = f"expected finite numbers, got {array[position]} at {list(map(int, position))}"
        raise NotFinite("", problem, "Put a finite number there.", str(array[position]))
    return array


def nested_schema(depth: int, description: str = "") -> dict[str, Any]:
    """Write the JSON schema of an array with `depth` axes."""
    schema: dict[str, Any] = {"type": "number"}
    for _ in range(depth):
        schema = {"type": "array", "items": schema}
    return schema | ({"description": description} if description else {})


_AS_LISTS = PlainSerializer(lambda array: array.tolist(), when_used="json")


class Shape:
    """Annotates an `Array` field: `Annotated[Array, Shape("patches", "outputs")]`."""

    def __init__(self, *axes: str) -> None:
        self.axes = axes

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        validator = PlainValidator(lambda value: finite_array(value, *self.axes))
        return handler.generate_schema(Annotated[Any, validator, _AS_LISTS])

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return nested_schema(len(self.axes), f"Shape ({', '.join(self.axes)})")


# Results come from Quanvo itself, so they are not searched for NaN again.
ResultArray: TypeAlias = Annotated[
    Array, PlainValidator(np.asarray), _AS_LISTS, WithJsonSchema({"type": "array", "items": {}})
]
