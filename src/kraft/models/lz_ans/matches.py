"""Short repeats in bytes that are close to noise, where even four of them are worth a match.

A table of matches has three rows: the literals before each match, its length, and its distance.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.coders.interleaved import InterleavedAns, count_symbols
from kraft.errors import CorruptError
from kraft.jit import i64, inline, kernel, readonly, u32, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import load_word, select
from kraft.models import lz77
from kraft.models.arrays import tokens
from kraft.models.arrays.bits import pack_low_bits, restore_low_bits
from kraft.models.piece import Bytes, Progress
from kraft.models.tensors.symbols import CODE, Parts, pack_symbols, read_symbols
from kraft.support.wire import Fields, varints

Table = NDArray[np.int64]

NO_MATCHES: Table = np.empty((3, 0), np.int64)
SHORTEST = 4
MOST_MATCHES = 1 << 18
_MAX_DETAIL = 3
_MANY_MATCHES = 512
_SLICE = 1 << 20
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
# Most strings are remembered briefly, in the cache, and one in 32 for megabytes.
_NEAR_BITS, _FAR_BITS, _RARITY_BITS = 14, 16, 5
_BITS_BESIDE_SIZES = 9
"""What a match costs beside the bit lengths of its gap and distance."""


@inline
def _recall(data: Bytes, here: int, seen: NDArray[np.uint64]) -> int:
    """Where the four bytes at `here` were last seen, or 0. An entry is a place, then its bytes."""
    four = u64(u32(load_word(data, here)))
    hashed = four * u64(_SPREAD) >> u64(64 - _FAR_BITS - _RARITY_BITS)
    rare = hashed < u64(1 << _FAR_BITS)
    place = select(
        rare, hashed + u64(1 << _NEAR_BITS), hashed >> u64(_FAR_BITS + _RARITY_BITS - _NEAR_BITS)
    )
    entry, seen[place] = seen[place], u64(here) << u64(32) | four
    return i64(select(u32(entry) == u32(four), entry >> u64(32), u64(0)))


@kernel
def _search(
    data: Bytes,
    first: int,
    last: int,
    seen: NDArray[np.uint64],
    table: Table,
    count: int,
    done: int,
) -> tuple[int, int]:
    """Add the matches found from `first` to `last`. Returns their new count, and where they end."""
    for here in range(first, min(last, len(data) - 7)):
        there = _recall(data, here, seen)
        if there and here >= done and count < table.shape[1]:
            start, stop, distance = here, here + SHORTEST, here - there
            while stop < len(data) and data[u64(stop)] == data[u64(stop - distance)]:
                stop += 1
            while start > max(done, distance) and data[start - 1] == data[start - 1 - distance]:
                start -= 1
            cost = bit_length(start - done) + bit_length(distance) + _BITS_BESIDE_SIZES
            if 8 * (stop - start) >= cost:
                table[0, count], table[1, count], table[2, count] = (
                    start - done,
                    stop - start,
                    distance,
                )
                count, done = count + 1, stop
    return count, done


def find(data: Bytes, progress: Progress) -> Table:
    """The matches that pay, taken greedily."""
    seen = np.zeros((1 << _NEAR_BITS) + (1 << _FAR_BITS), np.uint64)
    table = np.empty((3, min(len(data) // SHORTEST, MOST_MATCHES)), np.int64)
    data, count, done = readonly(data), 0, 0
    for first in range(0, len(data), _SLICE):
        count, done = _search(data, first, first + _SLICE, seen, table, count, done)
        progress(0)
    return table[:, :count].copy()


def _spans(table: Table) -> lz77.Matches:
    gap, length, distance = table
    stop = np.cumsum(gap + length)
    return np.column_stack([stop - length, stop, distance])


def matched_size(table: Table) -> int:
    return int(table[1].sum())


def take_literals(data: Bytes, table: Table) -> Bytes:
    """`data` without its matches."""
    return lz77.take_literals(data, _spans(table)) if table.size else data


def assemble(literals: Bytes, table: Table) -> Bytes:
    """The inverse of `take_literals`, for a table that `read` has checked."""
    if not table.size:
        return literals
    data = np.empty(len(literals) + matched_size(table), np.uint8)
    lz77.apply_matches(data, literals, _spans(table))
    return data


def _rows_of(count: int) -> Bytes:
    return np.arange(3, dtype=np.uint8).repeat(count)


def pack(table: Table) -> Parts:
    if not (count := table.shape[1]):
        return [varints(0)]
    numbers, detail = table.copy(), 2 * (count >= _MANY_MATCHES)
    numbers[2, 1:] *= np.diff(table[2]) != 0
    split, widths = np.empty(3 * count, np.int16), np.empty(3 * count, np.uint8)
    _, highest = tokens.split(split, widths, numbers.ravel(), np.zeros(3 * count, np.bool_), detail)
    symbols, rows = split.astype(np.uint8), _rows_of(count)
    coder = InterleavedAns.from_counts(count_symbols(symbols, highest + 1, rows, 3), 10)
    low_bits = pack_low_bits(numbers.ravel(), widths)
    return [varints(count, detail), *pack_symbols(coder, symbols, rows), low_bits]


def read(fields: Fields, size: int) -> Table:
    """What `pack` stored, checked to stay within `size` bytes."""
    if not (count := fields.number("number of short matches", 0, min(size, MOST_MATCHES))):
        return NO_MATCHES
    detail = fields.number("detail of short matches", 0, _MAX_DETAIL)
    read_symbols(fields, symbols := np.empty(3 * count, np.uint8), _rows_of(count))
    # Numbers then stay below 2**31, so that no sum wraps.
    if symbols.max() >= 32 - detail << detail:
        raise CorruptError("a short match holds too large a number")
    numbers, widths = np.empty(3 * count, np.int64), np.empty(3 * count, np.uint8)
    tokens.join(numbers, widths, symbols.astype(np.int16), detail)
    restore_low_bits(numbers, widths, fields.sized(CODE))
    gap, length, distance = table = numbers.reshape(3, count)
    distance[:] = distance[np.maximum.accumulate(np.arange(count) * (distance > 0))]
    stop = np.cumsum(gap + length)
    if stop[-1] > size or not length.all() or not distance[0] or (distance > stop - length).any():
        raise CorruptError("a short match lies outside its piece")
    return table
