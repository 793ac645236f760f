"""Bits that no model can predict, and the signed numbers of headers."""

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.jit import i64, inline, kernel, u16, u32, u64
from kraft.jit.integers import peek_bits
from kraft.jit.lanes import WIDTH, Vector, convert, reinterpret, select
from kraft.jit.moves import count_true, lane, load_padded, running_total, store_clipped, store_word
from kraft.jit.permutes import hold, permute, permutes_are_fast
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, unzigzag, varints, zigzag

Values = NDArray[np.int64]
Mask = NDArray[np.bool_]
Words = NDArray[np.uint32]

_WIDEST = 56  # what fits in a word beside the seven bits of an unfinished byte
_WINDOW = 32  # 32-bit words, which hold any sixteen values of fewer bits than that
_GLANCE = 1 << 10


def signed_varints(*values: int) -> bytes:
    """64-bit integers in the order 0, -1, 1, -2, 2 and so on."""
    return varints(*map(zigzag, values))


def signed_number(fields: Fields, name: str) -> int:
    return int(unzigzag(fields.number(name, 0, (1 << 64) - 1)))


@kernel
def put(values: Values, missing: Mask, filler: int) -> None:
    """`values[missing] = filler`, without a branch to mispredict."""
    for index in range(len(values)):
        values[index] = select(missing[index], filler, values[index])


@kernel
def differs(values: Values, missing: Mask, constant: int) -> bool:
    """Whether any value that is not missing differs from `constant`."""
    for first in range(0, len(values), _GLANCE):
        changed = 0
        for index in range(first, min(first + _GLANCE, len(values))):
            changed |= select(missing[u64(index)], 0, values[u64(index)] ^ constant)
        if changed:
            return True
    return False


@inline
def _append(buffer: Bytes, position: int, pending: int, value: int, width: int) -> tuple[int, int]:
    """`pending` holds the bits of the unfinished byte at `position`, which counts bits."""
    pending |= (value & (1 << width) - 1) << (position & 7)
    store_word(buffer, position >> 3, u64(pending))
    return position + width, pending >> ((position & 7) + width & ~7)


@inline
def _in_pairs(bits: Vector, widths: Vector, half: int) -> tuple[Vector, Vector]:
    """Each lane has two values and their widths, `half` bits apart. Close the gap between them."""
    lower = (1 << half) - 1
    return bits & lower | bits >> half << (widths & lower), (widths & lower) + (widths >> half)


@inline
def _append_pairs(
    buffer: Bytes, position: int, pending: int, bits: Vector, widths: Vector, pairs: int
) -> tuple[int, int]:
    bits, widths = _in_pairs(reinterpret(bits, i64), reinterpret(widths, i64), 32)
    for pair in range(pairs):
        position, pending = _append(buffer, position, pending, lane(bits, pair), lane(widths, pair))
    return position, pending


@kernel
def _pack(buffer: Bytes, values: Values, widths: Bytes) -> int:
    """Narrow values are joined by twos or fours first."""
    position = pending = 0
    for first in range(0, len(values), WIDTH):
        wide = convert(load_padded(widths, first, 0), u32)
        bits = convert(load_padded(values, first, 0), u32) & (1 << min(wide, 31)) - 1
        if not count_true(wide > _WIDEST // 4):
            two, width2 = reinterpret(convert(bits, u16), u32), reinterpret(convert(wide, u16), u32)
            two, width2 = _in_pairs(two, width2, 16)
            position, pending = _append_pairs(buffer, position, pending, two, width2, WIDTH // 4)
        elif not count_true(wide > _WIDEST // 2):
            position, pending = _append_pairs(buffer, position, pending, bits, wide, WIDTH // 2)
        else:
            for index in range(first, min(first + WIDTH, len(values))):
                value, width = values[u64(index)], i64(widths[u64(index)])
                if width > _WIDEST:
                    position, pending = _append(buffer, position, pending, value, 32)
                    value, width = value >> 32, width - 32
                position, pending = _append(buffer, position, pending, value, width)
    return position + 7 >> 3


@inline
def _get(buffer: Bytes, position: int, width: int) -> int:
    return peek_bits(buffer, position) & (1 << width) - 1


@inline
def _get_sixteen(words: Words, position: int, widths: Vector) -> tuple[Vector, int]:
    """Values of under 32 bits, and the position after them."""
    window = hold(words, min(position >> 5, len(words) - _WINDOW), _WINDOW)
    ends = running_total(widths)
    starts = ends - widths + (position & 31)
    low, high = permute(window, starts >> 5), permute(window, (starts >> 5) + 1)
    bits = low >> (starts & 31) | high << 1 << (starts & 31 ^ 31)
    return convert(bits & (1 << widths) - 1, i64), position + i64(lane(ends, WIDTH - 1))


@kernel
def _unpack(values: Values, widths: Bytes, buffer: Bytes, words: Words, widest: int) -> int:
    """`words` is `buffer` as uint32. Sixteen values of up to `widest` bits are read at once."""
    position = 0
    for first in range(0, len(values), WIDTH):
        wide = convert(load_padded(widths, first, 0), u32)
        if not count_true(wide > 0):
            continue
        if not count_true(wide > widest):
            bits, position = _get_sixteen(words, position, wide)
            store_clipped(values, first, load_padded(values, first, 0) | bits)
            continue
        for index in range(first, min(first + WIDTH, len(values))):
            width = i64(widths[u64(index)])
            if width > _WIDEST:
                low = _get(buffer, position, 32) | _get(buffer, position + 32, width - 32) << 32
            else:
                low = _get(buffer, position, width)
            values[u64(index)] |= low
            position += width
    return position + 7 >> 3


def pack_low_bits(values: Values, widths: Bytes) -> bytes:
    """The lowest `widths` bits of each value, up to 63, after their length in bytes."""
    widest = int(widths.max())
    if not widest:
        return varints(0)
    buffer = np.empty(len(values) * widest // 8 + 16, np.uint8)
    length = _pack(buffer, values, widths)
    return varints(length) + buffer[:length].data


def restore_low_bits(values: Values, widths: Bytes, stored: memoryview) -> None:
    """Set the bits that `pack_low_bits` took, which must be zero in `values`."""
    words = np.empty(len(stored) // 4 + 1 + _WINDOW, np.uint32)
    padded = words.view(np.uint8)
    padded.data[: len(stored)] = stored
    if _unpack(values, widths, padded, words, 31 * permutes_are_fast()) != len(stored):
        raise CorruptError("an array's plain bits do not match its symbols")
