"""The steps of a range coder with carries (Martin, 1979), for use inside Numba kernels.

A coder is three uint64 and a buffer of bytes. The message so far is the interval from `low` to
`low + span`, seen through a 64-bit window that starts at `cursor` in the buffer. A decoder keeps
the payload's offset from the interval's start in place of `low`. After `renormalise` the span is
at least 2**48.

No step leaves its buffer. A decoder reads zeros past the end, and an encoder drops what does not
fit but still counts it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kraft.jit import f64, i64, inline, u64
from kraft.jit.lanes import select

LOW, SPAN, CURSOR = range(3)
WINDOW_BYTES = 8
MIN_SPAN = np.uint64(1 << 48)
FULL_SPAN = np.uint64(2**64 - 1)
BIT_PRECISION = 16

Coder = NDArray[np.uint64]
Buffer = NDArray[np.uint8]


@inline
def _read(buffer: Buffer, index: int) -> int:
    return u64(buffer[u64(index)]) if index < len(buffer) else u64(0)


@inline
def _write(buffer: Buffer, index: int, value: int) -> None:
    if index < len(buffer):
        buffer[u64(index)] = value


@inline
def start(coder: Coder, buffer: Buffer, decoding: bool) -> None:
    offset = u64(0)
    if decoding:
        for index in range(WINDOW_BYTES):
            offset = offset << u64(8) | _read(buffer, index)
    coder[LOW], coder[SPAN], coder[CURSOR] = offset, FULL_SPAN, 0


@inline
def _carry(buffer: Buffer, cursor: int) -> None:
    for index in range(min(cursor, len(buffer)) - 1, -1, -1):
        buffer[u64(index)] += 1
        if buffer[u64(index)]:
            break


@inline
def narrow(coder: Coder, buffer: Buffer, skip: int, span: int, decoding: bool) -> None:
    """Keep the part of the interval that starts `skip` into it and is `span` long."""
    coder[SPAN] = span
    if decoding:
        coder[LOW] -= skip
    else:
        low = coder[LOW] + skip
        coder[LOW] = low
        if low < skip:
            _carry(buffer, i64(coder[CURSOR]))


@inline
def renormalise(coder: Coder, buffer: Buffer, decoding: bool) -> None:
    """Move the window on, 16 bits at a time, until the span is at least 2**48."""
    while coder[SPAN] < MIN_SPAN:
        low, cursor = coder[LOW], i64(coder[CURSOR])
        incoming = u64(0)
        if decoding:
            ahead = cursor + WINDOW_BYTES
            incoming = _read(buffer, ahead) << u64(8) | _read(buffer, ahead + 1)
        else:
            _write(buffer, cursor, low >> u64(56))
            _write(buffer, cursor + 1, low >> u64(48))
        coder[LOW], coder[CURSOR] = low << u64(16) | incoming, cursor + 2
        coder[SPAN] <<= u64(16)


@inline
def code_bit(coder: Coder, buffer: Buffer, probability: int, bit: int, decoding: bool) -> int:
    """Write `bit` or read one, and return it. `probability` is that of a one, times 2**16.

    Requires 0 < probability < 2**16, and `renormalise` after at most two bits.
    """
    span = coder[SPAN]
    split = (span >> u64(BIT_PRECISION)) * u64(probability)
    one = coder[LOW] < split if decoding else bit != 0
    narrow(coder, buffer, select(one, u64(0), split), select(one, split, span - split), decoding)
    return i64(one)


@inline
def bits_spent(coder: Coder) -> float:
    """The length of the code so far, before it is rounded to bytes. It must not feed a coder."""
    return 8 * f64(coder[CURSOR]) + 64 - math.log2(f64(coder[SPAN]))


@inline
def finish(coder: Coder, buffer: Buffer) -> int:
    """Write the fewest bytes that, followed by zeros, lie in the interval. Return the length.

    Requires a renormalised coder. A length past the buffer's means that the buffer was too small.
    """
    count, unit = 0, u64(0)
    while u64(0) - coder[LOW] & unit - u64(1) >= coder[SPAN]:
        count += 1
        unit = u64(1) << u64(64 - 8 * count)
    narrow(coder, buffer, u64(0) - coder[LOW] & unit - u64(1), u64(1), False)
    cursor = i64(coder[CURSOR])
    for index in range(count):
        _write(buffer, cursor + index, coder[LOW] >> u64(56 - 8 * index))
    return cursor + count
