"""The two passes of the repeat finder: pick anchors, and grow matches from them.

An anchor is a position that the 32 bytes before it select, so both ends of a repeat have the same
anchors. It is held as one int64: 31 bits of the hash of those bytes, two flags, and 30 bits of
position.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import i64, inline, kernel, u64
from kraft.jit.lanes import load_word, prefetch
from kraft.models.piece import Bytes

Numbers = NDArray[np.int64]

HASH_SHIFT = 32
UNIQUE = 1 << 31
"""Set by the caller on an anchor whose hash occurs once in its block."""
_REPEATED = 1 << 30
"""Set on a table's entry that took the place of one with the same hash."""
POSITION_MASK = _REPEATED - 1
CONTEXT = 32
MIN_GAP = 16
# Runs and short periods may select no position, so an anchor is forced after this many bytes.
_MAX_GAP = 1024
# One position in 64 qualifies.
_RARITY_BITS = 6
_MULTIPLIER = 0x4F1BBCDCBFA53E0B
# A match grows backward over at most this much of the one before, which keeps the time linear.
_MAX_OVERLAP = 1024
_LONGEST_EDIT = 64
PROBE = 64
# Of 64 random bytes about 57 are distinct; of text about 25, and of machine code about 35.
_DISTINCT_IN_NOISE = 50


@inline
def _is_anchor(data: Bytes, here: int) -> bool:
    sample = u64(load_word(data, here - 8) + u64(3) * load_word(data, here - 20))
    return sample * u64(_MULTIPLIER) >> u64(64 - _RARITY_BITS) == u64(1)


@kernel
def find_anchors(data: Bytes, anchors: Numbers) -> int:
    """Fill `anchors`, which has room for one in MIN_GAP bytes, and return their number."""
    count, here = 0, CONTEXT
    while here < len(data):
        last = min(here + _MAX_GAP - MIN_GAP, len(data) - 1)
        while here < last and not _is_anchor(data, here):
            here += 1
        mixed = u64(0)
        for start in range(here - CONTEXT, here, 8):
            mixed = (mixed ^ mixed >> u64(29) ^ load_word(data, start)) * u64(_MULTIPLIER)
        anchors[count] = i64(mixed >> u64(33)) << HASH_SHIFT | here
        count += 1
        here += MIN_GAP
    return count


@inline
def grow_forward(data: Bytes, stop: int, source: Bytes, shift: int) -> int:
    limit = min(len(data), len(source) - shift)
    while stop + 8 <= limit and load_word(data, stop) == load_word(source, stop + shift):
        stop += 8
    while stop < limit and data[stop] == source[stop + shift]:
        stop += 1
    return stop


@inline
def grow_backward(data: Bytes, start: int, source: Bytes, shift: int, floor: int) -> int:
    while start - 8 >= floor and load_word(data, start - 8) == load_word(source, start - 8 + shift):
        start -= 8
    while start > floor and data[start - 1] == source[start - 1 + shift]:
        start -= 1
    return start


@inline
def _is_noise(data: Bytes, start: int, stop: int, seen: Numbers) -> bool:
    """Whether the middle of a match looks incompressible. `seen` holds a stamp for each byte."""
    first, distinct = min((start + stop - PROBE) // 2, len(data) - PROBE), 0
    if stop - start < CONTEXT or first < 0:
        return False
    for index in range(first, first + PROBE):
        distinct += seen[data[index]] != stop
        seen[data[index]] = stop
    return distinct >= _DISTINCT_IN_NOISE


@inline
def _resume(data: Bytes, stop: int, source: Bytes, shift: int) -> tuple[int, int]:
    """A position and a shift where the match that ended at `stop` goes on after a small edit.

    The position is 0 if there is none.
    """
    for here in range(stop + 2, min(stop + _LONGEST_EDIT, len(data) - MIN_GAP), 6):
        low, high = load_word(data, here), load_word(data, here + 8)
        for there in range(stop + shift, min(stop + shift + _LONGEST_EDIT, len(source) - MIN_GAP)):
            if load_word(source, there) == low and load_word(source, there + 8) == high:
                return here, there - here
    return 0, shift


@kernel
def find_matches(
    data: Bytes,
    anchors: Numbers,
    source: Bytes,
    table: Numbers,
    learn: bool,
    seen: Numbers,
    matches: Numbers,
) -> int:
    """Find where `data` repeats `source`, whose anchors are in `table`.

    With `learn`, the source is the data itself, and its anchors enter the table as they pass.
    A match from a UNIQUE anchor is followed across small edits. Each match adds (start, stop,
    source offset - start, is noise) to `matches`, which has room for one for each anchor and one
    for each MIN_GAP bytes. Returns the numbers added.
    """
    count, stop, shift, index, mask, following = 0, 0, 0, 0, len(table) - 1, False
    while index < len(anchors):
        anchor, here = anchors[index], 0
        # An anchor just past the edit is tried first, or a poor alignment could go on for ever.
        if following and anchor & POSITION_MASK >= stop + 8:
            here, shift = _resume(data, stop, source, shift)
            following = here > 0
        if not here:
            index += 1
            prefetch(table, anchors[min(index + 16, len(anchors) - 1)] >> HASH_SHIFT & mask)
            here, candidate = anchor & POSITION_MASK, table[anchor >> HASH_SHIFT & mask]
            known = (candidate != 0) & ((anchor ^ candidate) >> HASH_SHIFT == 0)
            if learn:
                table[anchor >> HASH_SHIFT & mask] = anchor | _REPEATED * known
            if here < stop or not known:
                continue
            shift, following = (candidate & POSITION_MASK) - here, anchor & UNIQUE != 0
        floor = max(max(stop - _MAX_OVERLAP, -shift), 0)
        start = grow_backward(data, here, source, shift, floor)
        stop = grow_forward(data, here, source, shift)
        matches[count], matches[count + 1], matches[count + 2] = start, stop, shift
        matches[count + 3] = _is_noise(data, start, stop, seen)
        count += 4
    return count
