"""SIMD vectors of little-endian words in arrays of bytes, at any alignment."""

from typing import Any

from numba import types

from kraft.jit.lanes import Lanes, address_of, intrinsic
from kraft.jit.moves import call


@intrinsic
def load_words(_: Any, array: Any, index: Any, dtype: Any) -> Any:
    """Sixteen words of `dtype` from the byte at `index` on."""
    lanes = Lanes(dtype.instance_type)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, array, args[0], args[1], lanes), align=1)

    return (lanes(array, types.int64, dtype), build) if array.layout == "C" else None


@intrinsic
def store_words(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write a vector of any type from the byte at `index` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = address_of(context, builder, array, args[0], args[1], lanes)
        builder.store(args[2], address, align=1)

    fits = array.layout == "C" and array.mutable
    return (types.void(array, types.int64, lanes), build) if fits else None


@intrinsic
def bit_lengths(_: Any, lanes: Any) -> Any:
    """As `int.bit_length`, for each of sixteen uint32."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, zero_is_undefined = args[0].type, context.get_constant(types.boolean, False)
        zeros = call(builder, "llvm.ctlz.v16i32", vector, args[0], zero_is_undefined)
        return builder.sub(vector([32] * vector.count), zeros)

    return (lanes(lanes), build) if lanes == Lanes(types.uint32) else None
