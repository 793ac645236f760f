"""Bits that no model can predict, and the signed numbers of headers."""

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.jit import i64, inline, kernel, u64
from kraft.jit.integers import peek_bits
from kraft.jit.lanes import select
from kraft.jit.moves import store_word
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, unzigzag, varints, zigzag

Values = NDArray[np.int64]
Mask = NDArray[np.bool_]

_WIDEST = 56  # what fits in a word beside the seven bits of an unfinished byte
_SLACK = 16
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


@kernel
def _pack(buffer: Bytes, values: Values, widths: Bytes) -> int:
    position = pending = 0
    for index in range(len(values)):
        value, width = values[index], i64(widths[index])
        if width > _WIDEST:
            position, pending = _append(buffer, position, pending, value, 32)
            value, width = value >> 32, width - 32
        position, pending = _append(buffer, position, pending, value, width)
    return position + 7 >> 3


@inline
def _get(buffer: Bytes, position: int, width: int) -> int:
    return peek_bits(buffer, position) & (1 << width) - 1


@kernel
def _unpack(values: Values, widths: Bytes, buffer: Bytes) -> int:
    position = 0
    for index in range(len(values)):
        width = i64(widths[index])
        if width > _WIDEST:
            low = _get(buffer, position, 32) | _get(buffer, position + 32, width - 32) << 32
        else:
            low = _get(buffer, position, width)
        values[index] |= low
        position += width
    return position + 7 >> 3


def pack_low_bits(values: Values, widths: Bytes) -> bytes:
    """The lowest `widths` bits of each value, up to 63, after their length in bytes."""
    widest = int(widths.max())
    if not widest:
        return varints(0)
    buffer = np.empty(len(values) * widest // 8 + _SLACK, np.uint8)
    length = _pack(buffer, values, widths)
    return varints(length) + buffer[:length].data


def restore_low_bits(values: Values, widths: Bytes, stored: memoryview) -> None:
    """Set the bits that `pack_low_bits` took, which must be zero in `values`."""
    if not stored and not widths.any():
        return
    padded = np.empty(len(stored) + _SLACK, np.uint8)
    padded[: len(stored)] = stored
    if _unpack(values, widths, padded) != len(stored):
        raise CorruptError("an array's plain bits do not match its symbols")
