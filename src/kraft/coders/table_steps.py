"""Coding by stored tables of cumulative slots.

Tables lie end to end in one array. Each is its lowest symbol, its number of symbols, the bits of
its guide, the start of each symbol, the end of the last, and the guide, if it has one. A guide
gives the owner of the first slot with each value of the top bits, and so shortens the search.

Slots past the last symbol's end are the escape. An outlier follows it, as a side and a bit length
in six bits, and then the lower bits of its distance from the table.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.coders import run_steps
from kraft.coders.batch_steps import (
    CERTAIN,
    OK,
    Batch,
    Intervals,
    Stream,
    has_overrun,
    pack,
    peek,
    put,
    read_status,
    stream_at,
    stream_count,
    take,
)
from kraft.coders.distribution import Int32s, element
from kraft.coders.inputs import MAX_SYMBOL, MIN_SYMBOL
from kraft.coders.range_steps import CURSOR, LOW, SPAN, Buffer, Coder
from kraft.coders.steps import MAX_BYTES, PRECISION, TOTAL
from kraft.jit import i64, inline, kernel, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import select

Tables = NDArray[np.int64]
Places = NDArray[np.int64]
"""Where each symbol's table begins."""

LOWEST, COUNT, GUIDE_BITS, STARTS = range(4)
OUTLIER_INTERVALS = 3
_CLASS_BITS = 6


@inline
def _raw(value: int, bits: int) -> tuple[int, int]:
    return value << PRECISION - bits, TOTAL >> bits


@inline
def _write_outlier(intervals: Intervals, escape: int, choice: int, count: int) -> None:
    below = choice < 0
    distance = -choice if below else choice - count + 1
    bits = bit_length(distance) - 1
    intervals[0] = pack(escape, TOTAL - escape)
    intervals[1] = pack(*_raw(2 * bits + below, _CLASS_BITS))
    intervals[2] = pack(*_raw(distance - (1 << bits), bits))


@inline
def _read_raw(stream: Stream, bits: int) -> int:
    value = peek(stream) >> PRECISION - bits
    take(stream, *_raw(value, bits))
    return value


@inline
def _read_outlier(stream: Stream, count: int) -> int:
    kind = _read_raw(stream, _CLASS_BITS)
    distance = 1 << (kind >> 1) | _read_raw(stream, kind >> 1)
    return -distance if kind & 1 else count - 1 + distance


@kernel
def table_intervals(intervals: Intervals, symbols: Int32s, tables: Tables, places: Places) -> int:
    """Outliers are faults unless their table has an escape and `intervals` has room for them."""
    for position, symbol in enumerate(symbols):
        table = tables[element(places, position) :]
        choice, count = symbol - table[LOWEST], table[COUNT]
        if 0 <= choice < count:
            start = table[u64(STARTS + choice)]
            intervals[position, 0] = pack(start, table[u64(STARTS + choice + 1)] - start)
            for spare in range(1, intervals.shape[1]):
                intervals[position, spare] = CERTAIN
        elif intervals.shape[1] == OUTLIER_INTERVALS and table[STARTS + count] < TOTAL:
            _write_outlier(intervals[position], table[STARTS + count], choice, count)
        else:
            return position
    return OK


@inline
def _find(tables: Tables, first: int, count: int, slot: int) -> int:
    """The last of `count` starts from `first` on that is not above `slot`."""
    found = u64(first)
    while count > 1:
        middle = found + u64(count >> 1)
        found = select(tables[middle] <= slot, middle, found)
        count -= count >> 1
    return i64(found)


@inline
def _owner(tables: Tables, first: int, count: int, guide_bits: int, slot: int) -> int:
    """Where the start of the symbol that owns `slot` lies. Requires that it is not the escape."""
    found = first
    if guide_bits:
        found += tables[u64(first + count + 1 + (slot >> PRECISION - guide_bits))]
        if tables[u64(found + 1)] > slot:
            return i64(found)
        if tables[u64(found + 2)] > slot:
            return i64(found + 1)
    return _find(tables, found, first + count - found, slot)


@inline
def _read_run(
    stream: Stream, symbols: Int32s, tables: Tables, places: Places, position: int
) -> int:
    """Decode as far as `run_steps` can, and return that position."""
    coder, buffer, stack = stream
    if stack:
        return position
    state = run_steps.take_out(coder)
    while position < len(symbols) and run_steps.may_take(state, buffer):
        place, slot = element(places, position), run_steps.peek_in_run(state)
        first, count = place + STARTS, tables[u64(place + COUNT)]
        if slot >= tables[u64(first + count)] or count == 1:
            break
        found = _owner(tables, first, count, tables[u64(place + GUIDE_BITS)], slot)
        start = tables[u64(found)]
        state = run_steps.take_in_run(state, buffer, start, tables[u64(found + 1)] - start)
        symbols[u64(position)] = tables[u64(place + LOWEST)] + found - first
        position += 1
    run_steps.put_back(coder, state)
    return position


@kernel
def read_by_tables(batch: Batch, symbols: Int32s, tables: Tables, places: Places) -> int:
    """An outlier beyond int32 is a fault."""
    for number in range(stream_count(batch)):
        stream, position, end = stream_at(batch, number, len(symbols))
        while position < end:
            place, slot = element(places, position), peek(stream)
            first, count = place + STARTS, tables[u64(place + COUNT)]
            escape = tables[u64(first + count)]
            if slot < escape:
                found = _owner(tables, first, count, tables[u64(place + GUIDE_BITS)], slot)
                take(stream, tables[u64(found)], tables[u64(found + 1)] - tables[u64(found)])
                choice = found - first
            else:
                take(stream, escape, TOTAL - escape)
                choice = _read_outlier(stream, count)
                fits = MIN_SYMBOL <= tables[u64(place + LOWEST)] + choice <= MAX_SYMBOL
                if not fits and read_status(batch) == OK:
                    return position
            symbols[u64(position)] = tables[u64(place + LOWEST)] + choice
            position = _read_run(stream, symbols[:end], tables, places, position + 1)
    return read_status(batch)


@kernel
def try_write_one(coder: Coder, buffer: Buffer, stack: bool, table: Tables, symbol: int) -> bool:
    """The quick way for one symbol. It does nothing if that is out of range or has no room."""
    choice = symbol - table[LOWEST]
    if not 0 <= choice < table[COUNT] or i64(coder[CURSOR]) + MAX_BYTES > len(buffer):
        return False
    start = table[STARTS + choice]
    put((coder, buffer, stack), start, table[STARTS + choice + 1] - start)
    return True


@kernel
def try_read_one(coder: Coder, buffer: Buffer, stack: bool, table: Tables) -> int:
    """The quick way for one symbol, counted from the lowest. If that overruns, undo it: -1."""
    stream, before = (coder, buffer, stack), (coder[LOW], coder[SPAN], coder[CURSOR])
    found = _find(table, STARTS, table[COUNT], peek(stream))
    take(stream, table[found], table[found + 1] - table[found])
    if has_overrun(coder, stack):
        coder[LOW], coder[SPAN], coder[CURSOR] = before
        return -1
    return found - STARTS
