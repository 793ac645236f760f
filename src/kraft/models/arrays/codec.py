"""The payload of an array: slabs of records, each cut into columns."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.models.arrays.choices import EFFORTS, Effort
from kraft.models.arrays.decoding import MAX_DEPTH, NodeReader
from kraft.models.arrays.encoding import NodeWriter
from kraft.models.arrays.layout import MAX_COLUMNS, Column, columns_of, strides_of
from kraft.models.arrays.residuals import MAX_SLOTS
from kraft.models.arrays.shapes import Shape, cut_evenly
from kraft.models.piece import Bytes, Progress, no_progress
from kraft.support.heap import reuse_freed_arrays
from kraft.support.wire import Fields, varints

MAX_SLAB = 1 << 22  # values in one column of a slab

# A short last axis may hold the channels of one quantity, and a longer one different quantities.
_MOST_CHANNELS, _MOST_QUANTITIES = 4, 256
_FEWEST_RECORDS = 256
_TRIAL_VALUES = 1 << 15

reuse_freed_arrays()


def _write_slab(data: Bytes, shape: Shape, columns: list[Column], effort: Effort) -> list[bytes]:
    records, offset = data.reshape(math.prod(shape), -1), 0
    parts = [varints(len(records), len(columns)), *(column.to_bytes() for column in columns)]
    for column in columns:
        values = column.take(records, offset)
        float_bits = 8 * column.word.itemsize * column.is_float
        strides = strides_of((column.repeats, *shape))
        writer = NodeWriter(np.zeros(len(values), np.bool_), strides, effort, float_bits)
        parts.append(writer.write(values))
        offset += column.size
    return parts


def _look_alike(table: NDArray[Any]) -> bool:
    """Whether steps are about as long across the columns of `table` as they are down each."""
    words = table[:_FEWEST_RECORDS].astype(np.float64)
    down, across = (np.frexp(np.diff(words, axis=axis))[1] for axis in (0, 1))
    return bool(across.mean() < down.mean() + 1.5)


def _arrangement(
    data: Bytes, shape: Shape, columns: list[Column], effort: Effort
) -> tuple[Shape, list[Column]]:
    """Leave a short last axis in place, or make it planes or columns, whichever a trial favours."""
    records = math.prod(shape[:-1])
    if len(columns) > 1 or columns[0].repeats > 1 or records < _FEWEST_RECORDS:
        return shape, columns
    channels, (column,) = shape[-1], columns
    if not 1 < channels <= min(_MOST_QUANTITIES, records // 8):
        return shape, columns
    parts = list(cut_evenly(shape[:-1], max(_TRIAL_VALUES // channels, 4 * _FEWEST_RECORDS)))
    start, part = parts[len(parts) // 2]
    trial = data.reshape(records, -1)[start : start + math.prod(part)].ravel()
    wide = channels > _MOST_CHANNELS and not column.short
    if wide and _look_alike(trial.view(column.word).reshape(-1, channels)):
        return shape, columns
    planes = [dataclasses.replace(column, repeats=channels)]

    def cost(tail: Shape, columns: list[Column]) -> float:
        tried = effort if effort.quick else EFFORTS[3]
        size = sum(map(len, _write_slab(trial, part + tail, columns, tried)))
        return size - 150 * len(columns) * (1 - 1 / len(parts))  # tables are paid for once

    ways: list[tuple[Shape, list[Column]]]
    ways = [((channels,), columns), ((), planes)]
    if 4 * records * column.size >= effort.least_bytes:
        ways.append(((), columns * channels))
    tail, chosen = min(ways, key=lambda way: cost(*way))
    return shape[:-1] + tail, chosen


def encode(array: NDArray[Any], level: int, progress: Progress = no_progress) -> bytes:
    """The payload for the bytes of `array` in C order. It must have some, and no objects."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return encode_records(data, array.shape, columns_of(array.dtype), level, progress)


def encode_records(
    data: Bytes, shape: Shape, columns: list[Column], level: int, progress: Progress
) -> bytes:
    effort, shape = EFFORTS[level], tuple(length for length in shape if length > 1)
    if max(column.repeats for column in columns) > effort.slab:
        shape, columns = data.shape, columns_of(data.dtype)
    shape, columns = _arrangement(data, shape, columns, effort)
    record = sum(column.size for column in columns)
    parts = []
    with np.errstate(all="ignore"):
        for start, part in cut_evenly(shape, effort.slab // max(each.repeats for each in columns)):
            slab = data[start * record : (start + math.prod(part)) * record]
            parts += _write_slab(slab, part, columns, effort)
            progress(len(slab))
    return b"".join(parts)


def read_slab_head(fields: Fields) -> tuple[int, list[Column]]:
    """The number of records, and their columns."""
    count = fields.number("number of records", 1, MAX_SLAB)
    width = fields.number("number of columns", 1, MAX_COLUMNS)
    return count, [Column.read(fields, MAX_SLAB // count) for _ in range(width)]


def _read_slab(fields: Fields, room: Bytes) -> int:
    """Fill the start of `room`, and return how many bytes that was."""
    count, columns = read_slab_head(fields)
    size = count * sum(column.size for column in columns)
    if size > len(room):
        raise CorruptError("an array is longer than its piece")
    records, offset = room[:size].reshape(count, -1), 0
    for column in columns:
        values = NodeReader(fields, np.zeros(count * column.repeats, np.bool_)).read()
        column.put(records, offset, values)
        offset += column.size
    return size


def decode(payload: memoryview, size: int, progress: Progress = no_progress) -> Bytes:
    """The `size` bytes that `payload` holds."""
    return read(Fields(payload), np.empty(size, np.uint8), progress)


def read(fields: Fields, data: Bytes, progress: Progress) -> Bytes:
    """Fill and return `data`."""
    position = 0
    while position < len(data):
        done = _read_slab(fields, data[position:])
        position += done
        progress(done)
    if fields.remaining:
        raise CorruptError("spare bytes follow an array")
    return data


def decoding_memory(size: int) -> int:
    """Each node on the way down holds one run of integers, and the coder its tables."""
    return min(size, MAX_SLAB) * 9 * (MAX_DEPTH + 3) + 16 * MAX_SLOTS
