"""The SIMD operations of a quantised network, with the same result on every processor."""

from typing import Any

from llvmlite import ir
from numba import types

from kraft.jit.lanes import WIDTH, Lanes, address_of, intrinsic
from kraft.jit.moves import call, constants

PAIR_BYTES = 2 * WIDTH


@intrinsic
def pair_products(_: Any, weights: Any, place: Any, factors: Any, index: Any) -> Any:
    """Sixteen int32: each of sixteen pairs of int8 from `place` on, times one pair of int16.

    LLVM makes this one multiply-add (x86's pmaddwd) for each register.
    """
    lanes = Lanes(types.int32)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pairs, pair = Lanes(types.int8, PAIR_BYTES), Lanes(types.int16, 2)
        left = builder.load(address_of(context, builder, weights, args[0], args[1], pairs), align=1)
        right = builder.load(address_of(context, builder, factors, args[2], args[3], pair), align=1)
        right = builder.shuffle_vector(right, right, constants([0, 1] * WIDTH))
        wide = ir.VectorType(ir.IntType(32), PAIR_BYTES)
        both = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        halves = (constants(range(first, PAIR_BYTES, 2)) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(both, both, each) for each in halves))

    fits = (weights.dtype, factors.dtype) == (types.int8, types.int16)
    return (lanes(weights, types.int64, factors, types.int64), build) if fits else None


@intrinsic
def rounded(_: Any, lanes: Any) -> Any:
    """The whole number nearest to each of sixteen float32, and the even one at a tie."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call(builder, "llvm.rint.v16f32", args[0].type, args[0])

    return (lanes(lanes), build) if lanes == Lanes(types.float32) else None


@intrinsic
def greatest(_: Any, lanes: Any) -> Any:
    """The greatest of sixteen floats, none of which is NaN."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            halves = (constants(range(first, first + half)) for first in (0, half))
            low, high = (builder.shuffle_vector(vector, vector, each) for each in halves)
            vector = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), build
