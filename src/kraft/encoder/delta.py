"""Delta coding: match a block against a base file, which counts as lying just before the frame.

A match is a stretch of the block and a *shift*, which is added to a position to reach the base.
After an edit the shift seldom changes by much, and such a match is also the cheapest to store.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.encoder.anchors import Numbers, grow_backward, grow_forward
from kraft.jit import i64, inline, kernel, u64
from kraft.jit.lanes import load_word
from kraft.models.lz77 import Matches
from kraft.models.piece import Bytes, Progress

Table = NDArray[np.uint32]
_Candidate = tuple[int, int, int, int]
"""What it saves, its start, its stop and its shift."""

_HASHED = 24
_MULTIPLIER = 0x4F1BBCDCBFA53E0B
_NEAR = 24
# What a match costs, as the number of bytes that a model codes in as many bits.
_COST_SAME, _COST_NEAR, _COST_FAR = 8, 14, 40
_LOOK_AHEAD = 32
_CONVINCING = 96
_SMALLEST_STRIDE, _MOST_ENTRIES = 8, 1 << 24
_ENTRIES_AT_ONCE = 1 << 20
_MOST_MATCHES = 1 << 19


@inline
def _slot(data: Bytes, position: int, table: Table) -> int:
    mixed = u64(0)
    for offset in range(0, _HASHED, 8):
        mixed = (mixed ^ mixed >> u64(32) ^ load_word(data, position + offset)) * u64(_MULTIPLIER)
    return i64(mixed >> u64(32)) & len(table) - 1


@kernel
def _index_base(table: Table, base: Bytes, stride: int, first: int, last: int) -> None:
    """Enter the positions from `first` to before `last` strides, as one more than that number."""
    for number in range(first, last):
        table[_slot(base, number * stride, table)] = number + 1


@inline
def _better(
    best: _Candidate, data: Bytes, base: Bytes, here: int, shift: int, floor: int, cost: int
) -> _Candidate:
    there = here + shift
    if not 0 <= there <= len(base) - 8 or load_word(data, here) != load_word(base, there):
        return best
    if shift == best[3] and here < best[2]:
        return best
    start = grow_backward(data, here, base, shift, max(floor, -shift))
    stop = grow_forward(data, here, base, shift)
    saved = stop - start - cost
    return (saved, start, stop, shift) if saved > best[0] else best


@inline
def _next_match(
    data: Bytes, base: Bytes, table: Table, stride: int, covered: int, shift: int
) -> _Candidate:
    best, here, last = (i64(0), covered, covered, shift), covered, len(data) - _HASHED
    while here <= last and best[0] < _CONVINCING:
        had_one = best[0] > 0
        best = _better(best, data, base, here, shift, covered, _COST_SAME)
        if here - covered <= _LOOK_AHEAD:
            for change in range(-_NEAR, _NEAR + 1):
                best = _better(best, data, base, here, shift + change, covered, _COST_NEAR)
        entry = i64(table[_slot(data, here, table)])
        if entry:
            found = (entry - 1) * stride - here
            cost = _COST_NEAR if abs(found - shift) < 1 << 12 else _COST_FAR
            best = _better(best, data, base, here, found, covered, cost)
        if best[0] > 0 and not had_one:
            last = min(last, min(here + _LOOK_AHEAD, best[2]))
        # Odd steps meet every offset from a stride, and hurry over what the base lacks.
        here += 1 + 2 * min(here - covered >> 12, 15)
    return best


@kernel
def _find_matches(
    matches: Numbers, data: Bytes, base: Bytes, table: Table, stride: int, shift: int
) -> int:
    """Add (start, stop, shift) for each match while there is room. Return the numbers added."""
    count, covered = 0, 0
    while count + 3 <= len(matches):
        saved, start, covered, shift = _next_match(data, base, table, stride, covered, shift)
        if saved <= 0:
            break
        matches[count], matches[count + 1], matches[count + 2] = start, covered, shift
        count += 3
    return count


class DeltaFinder:
    """An index of a base, in at most 128 MiB. A larger base is indexed more thinly."""

    def __init__(self, base: Bytes, progress: Progress) -> None:
        self._base = base
        self._stride = max(_SMALLEST_STRIDE, 1 << (len(base) // _MOST_ENTRIES).bit_length())
        entries = max((len(base) - _HASHED) // self._stride + 1, 0)
        self._table = np.zeros(2 << entries.bit_length(), np.uint32)
        for first in range(0, entries, _ENTRIES_AT_ONCE):
            progress(0)
            last = min(first + _ENTRIES_AT_ONCE, entries)
            _index_base(self._table, base, self._stride, first, last)

    def find(self, data: Bytes, position: int) -> Matches:
        """The matches for the read-only block at `position`. Serves many threads at once."""
        found = np.empty(3 * min(len(data) // 8, _MOST_MATCHES), np.int64)
        count = _find_matches(found, data, self._base, self._table, self._stride, position)
        matches = found[:count].reshape(-1, 3)
        matches[:, 2] = position + len(self._base) - matches[:, 2]
        return matches
