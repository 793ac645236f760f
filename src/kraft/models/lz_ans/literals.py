"""Bytes under fixed tables, each chosen by the byte before.

The codes of JPEG and others straddle bytes, so the end of one byte says something of the next.
A vector of lanes cannot wait for its neighbour, so the bytes are coded in transposed squares, where
the byte before lies a whole row back.
"""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from kraft.coders.counting import Counts
from kraft.coders.interleaved import InterleavedAns, lanes_within
from kraft.coders.number_lists import pack_numbers, unpack_numbers
from kraft.errors import CorruptError
from kraft.jit import i64, kernel, readonly, u64
from kraft.models.piece import Bytes
from kraft.models.tensors.symbols import CODE, Parts, length_of, read_small_tables
from kraft.support.wire import Fields, varints

_SIDE = 64
_SQUARE = _SIDE * _SIDE
_PRECISION, _MAX_PRECISION = 10, 12
_TABLE_BYTES, _BEST_GAIN = 100, 0.02
# A lane costs three bytes, which must stay a small part of a gain of one percent.
_BYTES_PER_LANE = 1 << 14
_GLANCE, _GLANCE_STRETCH = 1 << 17, 1 << 12
_CHOICES = [
    np.zeros(256, np.int64),
    *(np.append(np.arange(255) % tables, tables) for tables in (1, 4, 16, 64, 255)),
]
"""A table for each byte, by its low bits. 255 has the last one, since JPEG follows it with 0."""

Pairs = NDArray[np.uint32]


class Method(IntEnum):
    STORED = 0
    BY_BYTE_BEFORE = 1


def _transposed(data: Bytes, out: Bytes) -> Bytes:
    """Each whole square transposed, and the rest as it is. This is its own inverse."""
    whole = len(data) // _SQUARE * _SQUARE
    squares = data[:whole].reshape(-1, _SIDE, _SIDE)
    out[:whole].reshape(squares.shape)[:], out[whole:] = squares.transpose(0, 2, 1), data[whole:]
    return out


@kernel
def _count(counts: NDArray[np.uint32], data: Bytes, back: int) -> None:
    for at in range(back, len(data)):
        counts[u64(i64(data[u64(at - back)]) << 8 | data[u64(at)])] += 1


def _pair_counts(data: Bytes, back: int) -> Pairs:
    """For each byte, the counts of the bytes that lie `back` after it."""
    _count(counts := np.zeros(1 << 16, np.uint32), readonly(data), back)
    return counts.reshape(256, 256)


@kernel
def _pooled_cost(counts: Counts, pairs: Pairs, choice: Counts) -> float:
    """Add each row of `pairs` to the table that it chooses, and give the bytes that all take."""
    for before in range(256):
        pooled, own = counts[choice[before]], pairs[before]
        for byte in range(256):
            pooled[byte] += own[byte]
    bits = 0.0
    for pooled in counts:
        total = 0
        for count in pooled:
            total += count
        for count in pooled:
            bits += count * math.log2(total / count) if count else 0.0
    return bits / 8 + _TABLE_BYTES * len(counts)


def _grouped(pairs: Pairs) -> tuple[Counts, Counts] | None:
    """The best of `_CHOICES`, and the counts of its tables. None if no table pays."""
    best, least = None, float(pairs.sum())
    for choice in _CHOICES:
        counts = np.zeros((choice[-1] + 1, 256), np.int64)
        if _TABLE_BYTES * len(counts) > _BEST_GAIN * least:
            break
        if (cost := _pooled_cost(counts, pairs, choice)) < least:
            best, least = (choice, counts), cost
    return best


def _glance(data: Bytes) -> Bytes:
    if len(data) <= _GLANCE:
        return data
    stretches = data[: len(data) // _GLANCE_STRETCH * _GLANCE_STRETCH].reshape(-1, _GLANCE_STRETCH)
    return stretches[:: len(data) // _GLANCE].ravel()


def _coded(data: Bytes) -> Parts | None:
    if len(data) < _SQUARE or not _grouped(_pair_counts(_glance(data), 1)):
        return None
    padded = np.zeros(_SIDE + len(data), np.uint8)
    symbols, before = _transposed(data, padded[_SIDE:]), padded[:-_SIDE]
    if not (found := _grouped(_pair_counts(padded, _SIDE))):
        return None
    choice, counts = found
    tables = InterleavedAns.from_counts(counts, _PRECISION if len(counts) > 1 else _MAX_PRECISION)
    lanes = lanes_within(len(data) / _BYTES_PER_LANE)
    code = InterleavedAns(tables.sizes[choice]).encode(symbols, before, lanes=lanes)
    head = varints(Method.BY_BYTE_BEFORE) + tables.to_bytes() + pack_numbers(choice, wide=True)
    return [head + varints(len(code)), code]


def pack(data: Bytes) -> Parts:
    parts = _coded(data)
    return parts if parts and length_of(parts) <= len(data) else [varints(Method.STORED), data.data]


def read(fields: Fields, count: int) -> Bytes:
    """The `count` bytes that `pack` stored."""
    if fields.choice("kind of literals", range(len(Method))) == Method.STORED:
        return np.frombuffer(fields.take(count), np.uint8)
    tables = read_small_tables(fields)
    if count < _SQUARE or tables.sizes.shape[1] > 256 or tables.precision > _MAX_PRECISION:
        raise CorruptError("the tables of some literals do not suit them")
    choice = unpack_numbers(fields, 256, len(tables.sizes) - 1, wide=True)
    padded = np.zeros(_SIDE + count, np.uint8)
    coder = InterleavedAns(tables.sizes[choice])
    coder.decode_into(padded[_SIDE:], fields.sized(CODE), padded[:-_SIDE])
    return _transposed(padded[_SIDE:], np.empty(count, np.uint8))
