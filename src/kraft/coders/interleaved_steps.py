"""Interleaved rANS on a SIMD vector of sixteen states, for use inside Numba kernels.

A state x lies in [2**16, 2**32). A symbol that owns `size` of the 2**precision slots from
`start` on takes it to

    (x // size << precision) + x % size + start

after emitting the low 16 bits if that would overflow. All states share one stack of 16-bit words,
which the encoder grows upwards from the last symbol to the first and the decoder takes down.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.coders.range_steps import Buffer
from kraft.coders.ranked_steps import (
    Ranked,
    hold_for_decoding,
    hold_for_encoding,
    ranked_entry,
    ranked_look_up,
)
from kraft.jit import f32, i32, i64, inline, kernel, u32, u64
from kraft.jit.lanes import WIDTH, Vector, convert, load, select, splat, store
from kraft.jit.moves import (
    compress_words,
    count_true,
    expand_words,
    gather,
    lane_numbers,
    load_padded,
    store_clipped,
)

MIN_PRECISION, MAX_PRECISION = 10, 15
FIRST_STATE = 1 << 16
PACKED_PRECISION, PACKED_ALPHABET = 12, 256

Words = NDArray[np.uint32]
Symbols = NDArray[np.integer]


@inline
def push(
    state: Vector, start: Vector, size: Vector, precision: int, buffer: Buffer, cursor: int
) -> tuple[Vector, int]:
    """Encode sixteen symbols. Return the states and the cursor. Requires room for 32 bytes.

    The quotient is below 2**22, so float32 misses it by at most one, which the remainder shows.
    """
    full = state >> 32 - precision >= size
    compress_words(buffer, cursor, state, full)
    state = select(full, state >> 16, state)
    quotient = convert(convert(convert(state, f32) / convert(convert(size, i32), f32), i32), u32)
    remainder = convert(state - quotient * size, i32)
    gap = (1 << precision) - size
    state = (quotient << precision) + convert(remainder, u32) + start
    state = select(remainder < 0, state - gap, state)
    state = select(remainder >= convert(size, i32), state + gap, state)
    return state, cursor + 2 * count_true(full)


@inline
def pop(
    state: Vector, offset: Vector, size: Vector, precision: int, buffer: Buffer, cursor: int
) -> tuple[Vector, int]:
    """Decode sixteen symbols, whose slots lie `offset` past their starts.

    Requires 32 readable bytes from the cursor on. A cursor below zero means a damaged payload.
    """
    state = (state >> precision) * size + offset
    low = state < FIRST_STATE
    cursor -= 2 * count_true(low)
    return select(low, state << 16 | expand_words(buffer, max(cursor, 0), low), state), cursor


@inline
def _tables_at(indexes: Symbols | None, first: int, count: int) -> Vector:
    if indexes is None:
        return splat(u32(0))
    return min(convert(load_padded(indexes, first, 0), u32), count - 1)


@inline
def _in_message(first: int, count: int) -> Vector:
    return lane_numbers() < min(count - first, WIDTH)


@kernel
def encode_into(
    buffer: Buffer,
    states: Words,
    symbols: Symbols,
    indexes: Symbols | None,
    entries: Words,
    precision: int,
    ranked: Ranked | None = None,
) -> int:
    """Push `symbols`, and return the bytes written, or -1 if one of them has no slots.

    `entries[table, symbol]` is `size << 16 | start`, with a last column of zeros. Requires a power
    of two of states, and a buffer of two bytes a symbol and 32 more.
    """
    tables, columns = entries.shape
    cursor, smallest = 0, splat(u32(1))
    if ranked is not None:
        held = hold_for_encoding(ranked)
    for first in range((len(symbols) - 1) // WIDTH * WIDTH, -1, -WIDTH):
        symbol = convert(load_padded(symbols, first, 0), u32)
        if ranked is not None:
            entry = ranked_entry(held, symbol)
        else:
            entry = gather(
                entries, _tables_at(indexes, first, tables) * columns + min(symbol, columns - 1)
            )
        if first + WIDTH > len(symbols):
            entry = select(_in_message(first, len(symbols)), entry, 1 << precision << 16)
        size, lane = entry >> 16, first & len(states) - 1
        smallest = min(smallest, size)
        state, cursor = push(
            load(states, lane), entry & 0xFFFF, max(size, 1), precision, buffer, cursor
        )
        store(states, lane, state)
    return -1 if count_true(smallest == 0) else cursor


@inline
def is_packed(entries: Words, precision: int) -> bool:
    """Whether a slot has room for its symbol's size and start, which saves a second look-up."""
    return precision <= PACKED_PRECISION and entries.shape[1] <= PACKED_ALPHABET + 1


@kernel
def fill_entries(entries: Words, sizes: NDArray[np.int64]) -> int:
    """Return what each row of `sizes` adds up to, or 0 if they differ or one is out of range."""
    total = 0
    for table in range(len(sizes)):
        start = 0
        for symbol in range(sizes.shape[1]):
            if not 0 <= sizes[table, symbol] <= 1 << MAX_PRECISION:
                return 0
            entries[table, symbol] = sizes[table, symbol] << 16 | start
            start += sizes[table, symbol]
        if table and start != total:
            return 0
        total = start
    return total


@kernel
def fill_slots(slots: Words, entries: Words, precision: int) -> None:
    """Give each slot its symbol. Packed, it is `size - 1 << 20 | offset << 8 | symbol`."""
    step = 256 * is_packed(entries, precision)
    for table in range(len(entries)):
        for symbol in range(entries.shape[1]):
            size, start = i64(entries[table, symbol] >> 16), i64(entries[table, symbol] & 0xFFFF)
            first = size - 1 << 20 | symbol if step else symbol
            for offset in range(size):
                slots[table, u64(start + offset)] = first + offset * step


@inline
def look_up(
    state: Vector, table: Vector, slots: Words, entries: Words, precision: int
) -> tuple[Vector, Vector, Vector]:
    """The symbols on top of sixteen states, with the offsets and sizes that `pop` takes."""
    slot = state & (1 << precision) - 1
    found = gather(slots, table << precision | slot)
    if is_packed(entries, precision):
        return found & 255, found >> 8 & 4095, (found >> 20) + 1
    entry = gather(entries, table * entries.shape[1] + found)
    return found, slot - (entry & 0xFFFF), entry >> 16


@kernel
def decode_into(
    symbols: Symbols,
    buffer: Buffer,
    cursor: int,
    states: Words,
    indexes: Symbols | None,
    slots: Words,
    entries: Words,
    precision: int,
    ranked: Ranked | None = None,
) -> int:
    """Pop `symbols` from the words below `cursor`, and return the new cursor.

    Requires a power of two of states, and 32 readable bytes from the cursor on.
    """
    if ranked is not None:
        held = hold_for_decoding(ranked, precision)
    for first in range(0, len(symbols), WIDTH):
        lane = first & len(states) - 1
        state, table = load(states, lane), _tables_at(indexes, first, len(entries))
        if ranked is not None:
            symbol, offset, size = ranked_look_up(held, state, precision)
        else:
            symbol, offset, size = look_up(state, table, slots, entries, precision)
        store_clipped(symbols, first, symbol)
        if first + WIDTH > len(symbols):
            inside = _in_message(first, len(symbols))
            offset = select(inside, offset, state & (1 << precision) - 1)
            size = select(inside, size, 1 << precision)
        state, cursor = pop(state, offset, size, precision, buffer, cursor)
        store(states, lane, state)
    return cursor
