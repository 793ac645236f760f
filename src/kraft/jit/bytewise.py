"""SIMD vectors of 64 bytes, for searching. A comparison becomes a word with a bit for each byte."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kraft.jit.lanes import Lanes, intrinsic

LINE = 64


@intrinsic
def load_line(_: Any, array: Any, index: Any) -> Any:
    """The 64 bytes from `index` on, with zeros past the array's end. Requires an index up to it."""
    lanes = Lanes(types.uint8, LINE)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view, vector = (
            context.make_array(array)(context, builder, args[0]),
            context.get_value_type(lanes),
        )
        start, left = builder.gep(view.data, [args[1]]), builder.sub(view.nitems, args[1])
        with builder.goto_entry_block():  # Numba's `alloca_once` would clear them at each load.
            result, padded = builder.alloca(vector), builder.alloca(vector)
        with builder.if_else(
            builder.icmp_signed(">=", left, left.type(LINE)), likely=True
        ) as cases:
            with cases[0]:
                whole = builder.bitcast(start, vector.as_pointer())
                builder.store(builder.load(whole, align=1), result)
            with cases[1]:
                builder.store(vector(None), padded)
                cgutils.raw_memcpy(builder, builder.bitcast(padded, start.type), start, left, 1)
                builder.store(builder.load(padded), result)
        return builder.load(result)

    fits = array.layout == "C" and array.dtype == types.uint8
    return (lanes(array, types.int64), build) if fits else None


@intrinsic
def bits_of(_: Any, mask: Any) -> Any:
    """A comparison of 64 bytes as an int64, whose lowest bit is the first byte's."""
    return types.int64(mask), lambda _, builder, __, args: builder.bitcast(
        args[0], ir.IntType(LINE)
    )
