"""Steps on single integers, and on the bits of a stream."""

from collections.abc import Callable

from kraft.jit.compiler import Array, i64, inline, u64
from kraft.jit.lanes import leading_zeros, load_word
from kraft.support import wire

zigzag: Callable[[int], int] = inline(wire.zigzag)
unzigzag: Callable[[int], int] = inline(wire.unzigzag)


@inline
def bit_length(value: int) -> int:
    """As `int.bit_length`, of `value` taken as unsigned."""
    return i64(64 - leading_zeros(u64(value)))


@inline
def peek_bits(stream: Array, bit: int) -> int:
    """At least 56 bits from `bit` on, the lowest first. `stream` ends in 8 spare bytes."""
    return i64(load_word(stream, min(bit >> 3, len(stream) - 8)) >> u64(bit & 7))
