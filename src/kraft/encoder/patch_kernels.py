"""Match a block against a base file that it may be an edited copy of.

A match is a stretch of the block and a *shift*, which is added to a position to reach the base.
After an edit the shift seldom changes by much, and such a match is also the cheapest to store.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.encoder.repeats_kernels import Numbers, grow_backward, grow_forward
from kraft.jit import i64, inline, kernel, u64
from kraft.jit.lanes import load_word
from kraft.models.piece import Bytes

Table = NDArray[np.uint32]
Match = tuple[int, int, int, int]
"""What it saves, its start, its stop and its shift."""

HASHED = 24
_MULTIPLIER = 0x4F1BBCDCBFA53E0B
_NEAR = 24
# What a copy costs, as the number of bytes that a model codes in as many bits.
_COST_SAME, _COST_NEAR, _COST_FAR = 8, 14, 40
_LOOK_AHEAD = 32
_CONVINCING = 512


@inline
def _slot(data: Bytes, position: int, table: Table) -> int:
    mixed = u64(0)
    for offset in range(0, HASHED, 8):
        mixed = (mixed ^ mixed >> u64(32) ^ load_word(data, position + offset)) * u64(_MULTIPLIER)
    return i64(mixed >> u64(32)) & len(table) - 1


@kernel
def index_base(table: Table, base: Bytes, stride: int, first: int, last: int) -> None:
    """Enter the positions from `first` to before `last` strides, as one more than that number."""
    for number in range(first, last):
        table[_slot(base, number * stride, table)] = number + 1


@inline
def _better(
    best: Match, data: Bytes, base: Bytes, here: int, shift: int, floor: int, cost: int
) -> Match:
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
) -> Match:
    best, here, last = (i64(0), covered, covered, shift), covered, len(data) - HASHED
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
def find_patches(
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
