"""A short run of integers, stored as the varints of their steps."""

import numpy as np

from kraft.errors import CorruptError
from kraft.jit import i64, kernel, u64
from kraft.jit.integers import zigzag
from kraft.models.arrays.bits import Values
from kraft.models.piece import Bytes
from kraft.support.wire import MAX_VARINT_BYTES, Fields

MAX_LISTED = 256


@kernel
def _write(buffer: Bytes, values: Values) -> int:
    length = before = 0
    for value in values:
        code, before = u64(zigzag(value - before)), value
        while code > 127:
            buffer[length], length, code = code | u64(128), length + 1, code >> u64(7)
        buffer[length], length = code, length + 1
    return length


@kernel
def _read(values: Values, stored: Bytes) -> int:
    """The bytes that the values took, or -1 if they end too soon or one is over 64 bits."""
    length = before = 0
    for index in range(len(values)):
        code, shift, byte = u64(0), 0, 128
        while byte > 127:
            if length == len(stored) or (shift == 63 and stored[length] > 1):
                return -1
            byte, length = i64(stored[length]), length + 1
            code, shift = code | u64(byte & 127) << u64(shift), shift + 7
        values[index] = before = before + (i64(code >> u64(1)) ^ -i64(code & u64(1)))
    return length


def write_list(values: Values) -> bytes:
    buffer = np.empty(MAX_VARINT_BYTES * len(values), np.uint8)
    return buffer[: _write(buffer, values)].tobytes()


def read_list(fields: Fields, count: int) -> Values:
    if count > MAX_LISTED:
        raise CorruptError("an array lists too many values")
    start, values = fields.position, np.empty(count, np.int64)
    if (length := _read(values, np.frombuffer(fields.rest().toreadonly(), np.uint8))) < 0:
        raise CorruptError("an array's list of values is unsound")
    fields.position = start + length
    return values
