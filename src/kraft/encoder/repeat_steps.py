"""Kernels that look for repeats among numbers: two tests on samples, and a greedy LZ77 parse.

How much a repeat is worth depends less on its length than on its *changes*: the bytes that differ
from those one unit earlier. So a fingerprint covers as many bytes as hold a certain number of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.encoder.anchors import Numbers, grow_backward, grow_forward
from kraft.jit import i32, i64, inline, kernel, u32, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import load_word, prefetch, select, splat
from kraft.jit.moves import count_true, lane_numbers, total
from kraft.jit.words import load_words
from kraft.models.piece import Bytes

Table = NDArray[np.uint32]

_WINDOW = 256
_MULTIPLIER = 0x4F1BBCDCBFA53E0B
_ONES = 0x0101010101010101
_LONGEST_PRINT = 1024
_LINE, _ANCHOR_GAP, _LONGEST_SCAN = 64, 256, 1024
# So many seldom agree by chance, even in a smooth grid of few values.
_CHANGES_SAMPLED = 96
_SPARSE_STRIDE = 16
_LONGEST_EDIT = 64


class Shares(NamedTuple):
    recurring: float
    running: float
    step_bits: float


@inline
def _mix(mixed: int, word: int) -> int:
    return u64((mixed ^ mixed >> u64(29) ^ word) * u64(_MULTIPLIER))


@inline
def _nonzero_bytes(word: int) -> int:
    low = u64(0x7F * _ONES)
    flags = (((word & low) + low | word) >> u64(7)) & u64(_ONES)
    return i64(flags * u64(_ONES) >> u64(56))


@inline
def _fingerprint(data: Bytes, here: int, unit: int, changes: int, step: int) -> int:
    """The hash of `step` bytes at a time from `here` on, or 0 where they hardly change."""
    mixed, spare, found = u64(0), u64(64 - 8 * step), 0
    for start in range(here, min(here + _LONGEST_PRINT, len(data) - 7), step):
        word = load_word(data, start)
        mixed = _mix(mixed, word << spare)
        found += _nonzero_bytes((word ^ load_word(data, start - unit)) << spare)
        if found >= changes:
            return u64(mixed)
        if not found:
            break
    return u64(0)


@inline
def _place(index: int, count: int, units: int) -> int:
    """One of `units` in each of `count` equal parts, in step with no row length."""
    return (
        (index << 16) + (i64(_mix(u64(1), u64(index)) >> u64(24)) & 0xFFFF)
    ) * units // count >> 16


@inline
def _next_anchor(data: Bytes, start: int, step: int) -> int:
    """A position soon after `start` that the bytes there select, about one in `_ANCHOR_GAP`."""
    for line in range(start, start + _LONGEST_SCAN, _LINE):
        for here in range(line, line + 4, step):
            mixed = load_words(data, here, u32) * 5 + load_words(data, here + 4, u32)
            mixed = (mixed * 33 + load_words(data, here + 12, u32) + 1) * 0x2C1B3C6D
            chosen = mixed < step * ((1 << 32) // _ANCHOR_GAP)
            if count_true(chosen):
                return here + 4 * (
                    bit_length(total(select(chosen, splat(i32(1)) << lane_numbers(), 0))) - 1
                )
    return 0


@kernel
def count_repeats(data: Bytes, first: int, unit: int, step: int, samples: int, seen: Table) -> int:
    """How many sampled fingerprints are in `seen`, which they then join.

    Each sample moves on to an anchor, so that samples of two copies often meet. Anchors lie a
    multiple of `step`, which is 1, 2 or 4, after `first`. Requires `first >= unit`.
    """
    places = (len(data) - first - _LONGEST_SCAN - _LINE) // step
    repeats = taken = 0
    for index in range(samples if places > 0 else 0):
        ahead = first + step * _place(min(index + 4, samples - 1), samples, places)
        for line in range(ahead, ahead + 2 * _ANCHOR_GAP, _LINE):
            prefetch(data, line)
        here = _next_anchor(data, first + step * _place(index, samples, places), step)
        if here > taken:
            mixed, taken = _fingerprint(data, here, unit, _CHANGES_SAMPLED, 8), here
            slot, check = mixed >> u64(40) & u64(len(seen) - 1), u32(mixed >> u64(8))
            repeats += (seen[slot] == check) & (mixed != 0)
            seen[slot] = check
    return repeats


@inline
def _string(data: Bytes, here: int, length: int) -> int:
    mixed = u64(1)
    for offset in range(0, length, 8):
        spare = max(offset + 8 - length, 0)
        mixed = _mix(mixed, load_word(data, here + offset) << u64(8 * spare))
    return u64(mixed)


@inline
def _step_bits(data: Bytes, here: int, distance: int, spare: int) -> int:
    """The bits in the difference of two integers of `64 - spare` bits."""
    step = i64(load_word(data, here) - load_word(data, here - distance) << u64(spare)) >> spare
    return bit_length(abs(step))


@kernel
def _count_recurrences(
    data: Bytes, unit: int, row: int, length: int, windows: int, seen: Table
) -> tuple[int, int, int]:
    """In some windows: strings of `length` bytes that recur, that run on, and the steps' bits.

    The steps are along a row or between rows, whichever are smaller. Requires room for all the
    windows between the first row and the last `length + 8` bytes.
    """
    room, spare = (len(data) - row - length - 8) // unit // windows, max(64 - 8 * unit, 0)
    recurrences = runs = along = across = 0
    for window in range(windows):
        start, last = row + unit * (window * room + (room - _WINDOW) // 2), u64(0)
        for here in range(start, start + _WINDOW * unit, unit):
            mixed = _string(data, here, length)
            slot, check = mixed >> u64(40) & u64(len(seen) - 1), u32(mixed >> u64(32))
            recurrences, runs = recurrences + (seen[slot] == check), runs + (mixed == last)
            seen[slot], last = check, mixed
        for here in range(start, start + _WINDOW // 8 * unit, unit):
            along += _step_bits(data, here, unit, spare)
            across += _step_bits(data, here, row, spare)
    return recurrences - runs, runs, 8 * min(along, across)


def recurrences(data: Bytes, unit: int, row: int, length: int, windows: int) -> Shares | None:
    """What `_count_recurrences` finds for each unit, if `data` has room for one window."""
    count = _WINDOW * min(windows, (len(data) - row - length - 8) // (unit * _WINDOW))
    if count <= 0:
        return None
    seen = np.zeros(1 << count.bit_length(), np.uint32)
    found = _count_recurrences(data, unit, row, length, count // _WINDOW, seen)
    return Shares(found[0] / count, found[1] / count, found[2] / count)


@inline
def _has_changes(data: Bytes, start: int, stop: int, unit: int, wanted: int) -> bool:
    while start < stop and wanted > 0:
        wanted -= data[start] != data[start - unit]
        start += 1
    return wanted <= 0


@inline
def _remember(data: Bytes, here: int, unit: int, changes: int, table: Table) -> int:
    """Enter a position, and return the distance to the last one that had its slot, or 0."""
    mixed = _fingerprint(data, here, unit, changes, 4 if unit == 4 else 8)
    if not mixed:
        return 0
    slot = mixed >> u64(32) & u64(len(table) - 1)
    earlier, table[slot] = table[slot], here
    return here - i64(earlier) if earlier else 0


@inline
def _source_bounds(edges: Numbers, there: int) -> tuple[int, int]:
    index = len(edges) - 2
    while edges[index] > there:
        index -= 1
    return edges[index], edges[index + 1]


@inline
def _match_stop(data: Bytes, edges: Numbers, here: int, distance: int, stop: int) -> int:
    if not 0 < distance <= here or data[here] != data[here - distance]:
        return here
    limit = min(stop, _source_bounds(edges, here - distance)[1] + distance)
    return grow_forward(data[:limit], here, data, -distance)


@inline
def _move_to_front(recent: Numbers, distance: int) -> None:
    moving = distance
    for index in range(len(recent)):
        recent[index], moving = moving, recent[index]
        if moving == distance:
            break


@kernel
def parse(
    data: Bytes, edges: Numbers, spans: Numbers, table: Table, recent: Numbers, matches: Numbers
) -> int:
    """Fill rows (start, stop, distance) of `matches` in `spans`, and return their number.

    A span is a start, a stop, a unit, and the changes that a match needs. Half of them are enough
    at one of the `recent` distances, soon after another match. Matches are whole units, and no
    source crosses one of `edges`, which run from 0 to the end.
    """
    count = indexed = 0
    for span in range(len(spans)):
        start, stop, unit, changes = spans[span, 0], spans[span, 1], spans[span, 2], spans[span, 3]
        stride = -(-_SPARSE_STRIDE // unit) * unit
        for here in range(indexed + (start - indexed) % stride, start, stride):
            if here >= unit:
                _remember(data, here, unit, changes, table)
        here, done, indexed = start + unit * (start < unit), start, stop
        while here < stop and count < len(matches):
            end, distance, wanted = here, 0, (changes + 1) // 2
            for index in range(len(recent) if here - done <= _LONGEST_EDIT else 0):
                own = _match_stop(data, edges, here, recent[index], stop)
                if own > end:
                    end, distance = own, recent[index]
            new = _remember(data, here, unit, changes, table)
            own = _match_stop(data, edges, here, new, stop)
            if own > end + 3:
                end, distance, wanted = own, new, changes
            end -= (end - here) % unit
            if _has_changes(data, here, end, unit, wanted):
                floor = max(done, _source_bounds(edges, here - distance)[0] + distance)
                here -= (here - grow_backward(data, here, data, -distance, floor)) // unit * unit
                matches[count, 0], matches[count, 1], matches[count, 2] = here, end, distance
                _move_to_front(recent, distance)
                count, here, done = count + 1, end, end
            else:
                # A stretch without changes is passed whole, which keeps the time linear.
                here = max(here + unit, end - _LONGEST_PRINT // unit * unit)
    return count
