"""A SIMD value for kernels: 16 float32 or 8 float64 side by side, each for another patch or binding.

Lanes take `+`, `-`, `*`, `/`, `abs` and `max`, also with a number, which is cast to their dtype. LLVM
splits a value that is wider than the processor's registers. No access is checked against bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import cgutils, kernel

Lanes: TypeAlias = Any
BYTES = 64
BLOCK = 8

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):
    """Numba's type for lanes of one dtype."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * BYTES // dtype.bitwidth
        self.vector = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.count)
        super().__init__(f"lanes({dtype})")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


def call_llvm(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions. It completes the name with the types."""
    signature = ir.FunctionType(returns, [value.type for value in values])
    label = "".join(filter(str.isalnum, str(signature)))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{label}"), values
    )


def _shuffled(builder: Any, value: Any, places: list[int]) -> Any:
    """Pick the lanes at `places` from a vector. A place past the end gives zero."""
    return builder.shuffle_vector(value, value.type(None), ir.VectorType(_INT32, len(places))(places))


def _repeated(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT32(0))
    return _shuffled(builder, single, [0] * count)


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, lanes: LanesType) -> Any:
    if given == lanes:
        return value
    return _repeated(builder, context.cast(builder, value, given, lanes.dtype), lanes.count)


def _define(generate: Callable[..., Any], *functions: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> LanesType | None:
        return next((given for given in (left, right) if isinstance(given, LanesType)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return generate(
            builder, *(_as_lanes(context, builder, *pair, signature.return_type) for pair in pairs)
        )

    for function in functions:
        type_callable(function)(lambda context: typer)
        for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *pair)(lower)


_define(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]), operator.add, operator.iadd)
_define(lambda builder, a, b: builder.fsub(a, b, flags=["contract"]), operator.sub, operator.isub)
_define(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]), operator.mul, operator.imul)
_define(lambda builder, a, b: builder.fdiv(a, b), operator.truediv)
_define(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), max)


@intrinsic
def width(_: Any, array: Any) -> Any:
    """Count the array's numbers that make one value."""
    return types.intp(array), lambda *_: _INT64(LanesType(array.dtype).count)


@intrinsic
def spread(_: Any, array: Any, value: Any) -> Any:
    """Put a number in every lane, with the array's dtype."""
    lanes = LanesType(array.dtype)
    return lanes(array, value), lambda context, builder, _, values: _as_lanes(
        context, builder, values[1], value, lanes
    )


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add up the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = lanes.vector.element
        return call_llvm(builder, "vector.reduce.fadd", element, element(0), values[0])

    return lanes.dtype(lanes), generate


@intrinsic
def exchanged(_: Any, lanes: Any, mask: Any) -> Any:
    """Put lane i XOR `mask` in the place of lane i."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, bits = values
        for bit in (1 << place for place in range(lanes.count.bit_length() - 1)):
            is_set = builder.icmp_unsigned("!=", builder.and_(bits, _INT64(bit)), _INT64(0))
            swapped = _shuffled(builder, value, [lane ^ bit for lane in range(lanes.count)])
            value = builder.select(is_set, swapped, value)
        return value

    return lanes(lanes, types.intp), generate


@kernel
def zeros(count: int, like: Array) -> Array:
    """Allocate (count, width) in the dtype of `like`, aligned so that no value straddles two cache lines."""
    size = width(like)
    memory = np.zeros((count + 1) * size, like.dtype)
    skip = -np.intp(memory.ctypes.data) // like.itemsize % size
    return memory[skip : skip + count * size].reshape(count, size)


@intrinsic
def registers(_: Any, like: Any) -> Any:
    """Room for `BLOCK` values that `load` and `store` take. Under constant indices they stay in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = LanesType(like.dtype).vector
        return builder.bitcast(
            cgutils.alloca_once(builder, ir.ArrayType(vector, BLOCK)), vector.element.as_pointer()
        )

    return types.CPointer(like.dtype)(like), generate


def _data(context: Any, builder: Any, array: Any, value: Any) -> Any:
    return (
        value
        if isinstance(array, types.CPointer)
        else context.make_array(array)(context, builder, value).data
    )


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the value at `index`, counted in whole values over a contiguous array."""
    lanes = LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.bitcast(_data(context, builder, array, values[0]), lanes.vector.as_pointer())
        return builder.load(builder.gep(data, [values[1]]), align=4)

    return lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or one number into all of them, at `index`."""
    lanes = LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = builder.bitcast(_data(context, builder, array, values[0]), lanes.vector.as_pointer())
        stored = _as_lanes(context, builder, values[2], value, lanes)
        builder.store(stored, builder.gep(data, [values[1]]), align=4)

    return types.void(array, types.intp, value), generate


def _places(builder: Any, start: Any, step: Any, count: int) -> Any:
    steps = builder.mul(_repeated(builder, step, count), ir.VectorType(_INT64, count)(list(range(count))))
    return builder.add(_repeated(builder, start, count), steps)


@intrinsic
def within(_: Any, array: Any, start: Any, step: Any, limit: Any) -> Any:
    """Make a mask with bit i set where 0 ≤ start + i·step < limit."""
    count = LanesType(array.dtype).count

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _places(builder, values[1], values[2], count)
        inside = builder.icmp_unsigned("<", places, _repeated(builder, values[3], count))
        return builder.zext(builder.bitcast(inside, ir.IntType(count)), _INT64)

    return types.intp(array, types.intp, types.intp, types.intp), generate


def _masked(stores: bool) -> Any:
    """An access to `array[start + i·step]` for each lane i in `mask`. A load takes the rest from `lanes`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, start, step, bits, lanes = values
        count, dtype = lanes.type.count, signature.args[0].dtype
        first = builder.gep(_data(context, builder, signature.args[0], values[0]), [start])
        mask = builder.bitcast(builder.trunc(bits, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))
        result, align = cgutils.alloca_once_value(builder, lanes), _INT32(dtype.bitwidth // 8)

        def access(load: str, store: str, address: Any, mask: Any, lanes: Any) -> Any:
            if stores:
                call_llvm(builder, store, ir.VoidType(), lanes, address, align, mask)
                return lanes
            return call_llvm(builder, load, lanes.type, address, align, mask, lanes)

        # Gathers are slow, so the two usual strides get a wider access and a shuffle.
        end, scattered = builder.append_basic_block(), builder.append_basic_block()
        switch = builder.switch(step, scattered)
        for stride in (1, 2):
            switch.add_case(_INT64(stride), block := builder.append_basic_block())
            builder.position_at_end(block)
            apart = [count if place % stride else place // stride for place in range(count * stride)]
            wide = _shuffled(builder, lanes, apart)
            address = builder.bitcast(first, wide.type.as_pointer())
            wide = access("masked.load", "masked.store", address, _shuffled(builder, mask, apart), wide)
            builder.store(_shuffled(builder, wide, list(range(0, count * stride, stride))), result)
            builder.branch(end)
        builder.position_at_end(scattered)
        bytes_apart = builder.mul(step, _INT64(dtype.bitwidth // 8))
        addresses = _places(builder, builder.ptrtoint(first, _INT64), bytes_apart, count)
        addresses = builder.inttoptr(addresses, ir.VectorType(first.type, count))
        builder.store(access("masked.gather", "masked.scatter", addresses, mask, lanes), result)
        builder.branch(end)
        builder.position_at_end(end)
        return builder.load(result)

    @intrinsic
    def access(_: Any, array: Any, start: Any, step: Any, mask: Any, lanes: Any) -> Any:
        return lanes(array, types.intp, types.intp, types.intp, lanes), generate

    return access


gather, scatter = _masked(stores=False), _masked(stores=True)
