"""Look-up tables in SIMD registers, where a permute is several times as fast as a gather."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target

from kraft.jit.lanes import WIDTH, Lanes, address_of, intrinsic
from kraft.jit.moves import call, constants, has_feature

_REGISTER_BITS = 512
_PERMUTES = {8: "qi", 32: "d"}


@functools.cache
def permutes_are_fast() -> bool:
    """Whether `permute` takes a few instructions on this processor. It is right on any."""
    return has_feature(cpu_target.target_context, "avx512vbmi")


@intrinsic
def hold(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` uint8 or uint32 from `index` on, as a table for `permute`.

    The count is a constant, and a power of two that makes 128 bytes or more.
    """
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    lanes = Lanes(array.dtype, count.literal_value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, array, args[0], args[1], lanes), align=1)

    return lanes(array, types.int64, count), build


def _by_pairs_of_registers(builder: Any, table: Any, indices: Any) -> Any:
    bits = table.type.element.width
    each = _REGISTER_BITS // bits
    registers = [
        builder.shuffle_vector(table, table, constants(range(first, first + each)))
        for first in range(0, table.type.count, each)
    ]
    kind, name = registers[0].type, f"llvm.x86.avx512.vpermi2var.{_PERMUTES[bits]}.512"
    found = [
        builder.bitcast(
            call(builder, name, kind, low, builder.bitcast(indices, kind), high), indices.type
        )
        for low, high in zip(registers[::2], registers[1::2], strict=True)
    ]
    bit = 2 * each
    while len(found) > 1:
        upper = builder.icmp_unsigned(
            "!=", builder.and_(indices, constants([bit] * WIDTH)), indices.type(None)
        )
        pairs = zip(found[::2], found[1::2], strict=True)
        found, bit = [builder.select(upper, high, low) for low, high in pairs], 2 * bit
    return builder.and_(found[0], constants([(1 << bits) - 1] * WIDTH))


@intrinsic
def permute(_: Any, table: Any, indices: Any) -> Any:
    """The entries of a held table, as uint32, at sixteen uint32 indices modulo its length."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if has_feature(context, "avx512vbmi"):
            return _by_pairs_of_registers(builder, *args)
        wrapped, result = builder.and_(args[1], constants([table.count - 1] * WIDTH)), args[1]
        for position in map(ir.IntType(32), range(WIDTH)):
            entry = builder.extract_element(args[0], builder.extract_element(wrapped, position))
            result = builder.insert_element(result, builder.zext(entry, position.type), position)
        return result

    return Lanes(types.uint32)(table, indices), build


@intrinsic
def count_ones(_: Any, lanes: Any) -> Any:
    """The number of bits set in each of sixteen 32-bit lanes."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call(builder, "llvm.ctpop.v16i32", args[0].type, args[0])

    return lanes(lanes), build
