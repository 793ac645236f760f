"""The SIMD operations of a quantised network, with the same result on every processor."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kraft.jit.lanes import WIDTH, Lanes, address_of, intrinsic
from kraft.jit.moves import call, constants, has_feature

TILE_ROWS = 4
"""So many rows share each load of a panel. Their sums fill half of AVX2's registers."""

_PAIR_BYTES = 2 * WIDTH
_UNROLLED_PAIRS, _PREFETCHED_PAIRS = 4, 64
_WIDE = ir.VectorType(ir.IntType(32), _PAIR_BYTES)


def _add_pairs(builder: Any, wide: Any) -> Any:
    halves = (constants(range(first, _PAIR_BYTES, 2)) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(wide, wide, each) for each in halves))


def _widens_as_it_adds(context: Any) -> bool:
    """NEON's smlal adds each product to a lane of its own, so pairs are best added at the end."""
    return bool(context.codegen().magic_tuple()[0].startswith(("aarch64", "arm64")))


def _tile(context: Any, builder: Any, kinds: Any, args: Any, rows: range) -> list[Any]:
    """The loop for some of the rows, whose sums stay in registers."""
    panel, place, count, factors, start, stride, _ = args
    number, word, late = count.type, _WIDE.element, _widens_as_it_adds(context)
    if late and len(rows) > 3:  # Each row takes eight of NEON's 32 registers.
        return [
            x for half in (rows[:2], rows[2:]) for x in _tile(context, builder, kinds, args, half)
        ]
    # VNNI adds as it multiplies, so each row takes turns among several sums to hide the latency.
    chains = min(8 // len(rows), _UNROLLED_PAIRS) if has_feature(context, "avx512vnni") else 1
    zero = (_WIDE if late else ir.VectorType(word, WIDTH))(None)
    sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(chains)] for _ in rows]

    def weights_of(term: Any) -> Any:
        at = builder.add(place, builder.mul(term, number(WIDTH)))
        return address_of(context, builder, kinds[0], panel, at, Lanes(types.int8, _PAIR_BYTES))

    def factors_of(term: Any, row: int) -> Any:
        at = builder.add(builder.add(start, builder.mul(stride, number(row))), term)
        address = address_of(context, builder, kinds[3], factors, at, Lanes(types.int32, 1))
        both = builder.load(address, align=1)
        repeated = builder.shuffle_vector(both, both, constants([0] * WIDTH))
        return builder.bitcast(repeated, ir.VectorType(ir.IntType(16), _PAIR_BYTES))

    with cgutils.for_range_slice(builder, number(0), count, number(2 * _UNROLLED_PAIRS)) as loop:
        for pair in range(_UNROLLED_PAIRS):
            address = weights_of(term := builder.add(loop[0], number(2 * pair)))
            if pair % 2 == 0:  # Two pairs fill a cache line.
                ahead = builder.gep(address, [number(_PREFETCHED_PAIRS)])
                ahead = builder.bitcast(ahead, cgutils.voidptr_t)
                call(builder, "llvm.prefetch.p0", ir.VoidType(), ahead, word(0), word(3), word(1))
            weights = builder.sext(builder.load(address, align=1), _WIDE)
            for row, own in zip(rows, sums, strict=True):
                products = builder.mul(weights, builder.sext(factors_of(term, row), _WIDE))
                products = products if late else _add_pairs(builder, products)
                chain = own[pair % chains]
                builder.store(builder.add(builder.load(chain), products), chain)
    totals = [functools.reduce(builder.add, map(builder.load, each)) for each in sums]
    return [_add_pairs(builder, each) for each in totals] if late else totals


@intrinsic
def panel_products(
    _: Any, panel: Any, place: Any, count: Any, factors: Any, start: Any, stride: Any, rows: Any
) -> Any:
    """For each of 1 to `TILE_ROWS` rows of int16, its sixteen int32 products with a panel of int8.

    The panel lies from `place` on: for each pair of its `count` terms, the pair of each column.
    The rows begin at `start`, `stride` apart. `count` is a multiple of sixteen. LLVM lowers each
    pair to pmaddwd under SSE2 and AVX2, to vpdpwssd under VNNI, and to smlal under NEON.
    """
    result = types.UniTuple(Lanes(types.int32), TILE_ROWS)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tile = cgutils.alloca_once_value(builder, context.get_value_type(result)(None))
        done = builder.append_basic_block()
        switch = builder.switch(args[-1], done)
        for height in range(1, TILE_ROWS + 1):
            switch.add_case(height, case := builder.append_basic_block())
            builder.position_at_end(case)
            for row, sums in enumerate(
                _tile(context, builder, signature.args, args, range(height))
            ):
                builder.store(sums, cgutils.gep_inbounds(builder, tile, 0, row))
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(tile)

    index, fits = types.int64, (panel.dtype, factors.dtype) == (types.int8, types.int16)
    return (result(panel, index, index, factors, index, index, index), build) if fits else None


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
