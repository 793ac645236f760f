"""The stored table of a block's LZ77 matches, and the earlier blocks that they reach into."""

import bisect
from collections.abc import Callable, Iterator

import numpy as np

from kraft.errors import CorruptError
from kraft.models.lz77 import Copies, Matches, apply_matches, as_copies, copy, matched_size
from kraft.models.piece import Bytes
from kraft.support.spill import Kept, SpillStore, memory_of
from kraft.support.wire import unzigzag, zigzag

MAX_MATCHES = 1 << 20
"""The most that the format allows a block."""
NO_MATCHES: Matches = np.empty((0, 3), np.int64)

_MAX_NUMBER_BYTES = 8
MAX_ROW_BYTES = 3 * _MAX_NUMBER_BYTES
_SHIFTS = 7 * np.arange(1, _MAX_NUMBER_BYTES)
# For more copies than this, a block that was spilled to disk is read whole.
_FEW_READS = 1024

Fill = Callable[[Bytes, Copies], object]
"""Makes copies into a block from the bytes before it. Those that it leaves out stay zero."""


def pack_table(matches: Matches) -> Bytes:
    """Varints, column by column: the gaps, the lengths, and the changes of distance."""
    start, stop, distance = matches.T
    change = np.diff(distance, prepend=0)
    gap = start - np.append(0, stop[:-1])
    numbers = np.concatenate([gap, stop - start, zigzag(change)])
    widths = 1 + np.searchsorted(1 << _SHIFTS, numbers, "right")
    table, places = np.empty(widths.sum(), np.uint8), np.cumsum(widths) - widths
    while len(numbers):
        more = numbers > 127
        table[places] = numbers & 127 | more << 7
        numbers, places = numbers[more] >> 7, places[more] + 1
    return table


def unpack_table(stored: Bytes, count: int, size: int, position: int) -> Matches:
    """The matches of a block of `size` bytes, each checked to reach back at most to `position`."""
    ends = np.flatnonzero(stored < 128) + 1
    widths = np.diff(ends, prepend=0)
    if len(ends) != 3 * count or ends[-1] != len(stored) or widths.max() > _MAX_NUMBER_BYTES:
        raise CorruptError("a table of matches is malformed")
    numbers = np.zeros(3 * count, np.int64)
    for back in range(1, widths.max() + 1):
        wide = widths >= back
        numbers[wide] = numbers[wide] << 7 | stored[ends[wide] - back] & 127
    gap, length, change = numbers.reshape(3, count)
    # No sum can wrap unseen: one that grows by under 2**56 a row first leaves its range.
    stop = np.cumsum(gap + length)
    distance = np.cumsum(unzigzag(change))
    start = stop - length
    if length.min() < 1 or stop.max() > size or distance.min() < 1:
        raise CorruptError("a match lies outside its block")
    if (distance - start).max() > position:
        raise CorruptError("a match starts before its frame")
    return np.column_stack([start, stop, distance])


def rows(matches: Matches) -> Iterator[list[int]]:
    """The rows as Python numbers, converted a batch at a time to bound their memory."""
    for first in range(0, len(matches), 4096):
        yield from matches[first : first + 4096].tolist()


def assemble(literals: Bytes, matches: Matches, position: int, fill: Fill) -> Bytes:
    """The block at `position`, from its literals and its matches."""
    data = np.zeros(len(literals) + matched_size(matches), np.uint8)
    if len(far := matches[matches[:, 2] > matches[:, 0]]):
        fill(data, as_copies(far, position))
    apply_matches(data, literals, matches)
    return data


def _copy_kept(data: Bytes, block: Kept, copies: Copies) -> None:
    if isinstance(block, memoryview) or len(copies) > _FEW_READS:
        copy(data, np.frombuffer(block[:], np.uint8), copies)
        return
    for start, stop, origin in copies.tolist():
        data.data[start:stop] = block[origin : origin + stop - start]


class History:
    """The decoded blocks of a frame that later blocks may still match."""

    def __init__(self, *, spills: bool = True) -> None:
        self.memory = 0
        self._store = SpillStore(spills=spills)
        self._positions: list[int] = []
        self._blocks: dict[int, Kept] = {}
        self._expiries: list[tuple[int, int]] = []

    def __contains__(self, position: int) -> bool:
        return position in self._blocks

    def add(self, position: int, data: Bytes, keep: int) -> None:
        """Take the block at `position` for `keep` more bytes, and drop those that have expired."""
        end = position + len(data)
        if len(data) and keep:
            self._positions.append(position)
            kept = self._blocks[position] = self._store.hold(data, keep, self.memory)
            bisect.insort(self._expiries, (end + keep, position))
            self.memory += memory_of(kept)
        while self._expiries and self._expiries[0][0] <= end:
            _, expired = self._expiries.pop(0)
            del self._positions[bisect.bisect_left(self._positions, expired)]
            self.memory -= memory_of(self._blocks.pop(expired))

    def fill(self, data: Bytes, copies: Copies) -> Copies:
        """Make each copy whose bytes one kept block holds, and return the others."""
        copies = copies[np.argsort(copies[:, 2], kind="stable")]
        origins, first = copies[:, 2].copy(), 0
        ends, made = origins + copies[:, 1] - copies[:, 0], np.zeros(len(copies), np.bool_)
        while first < len(copies):
            index = bisect.bisect(self._positions, int(origins[first]))
            is_last = index == len(self._positions)
            stop = len(copies) if is_last else int(origins.searchsorted(self._positions[index]))
            if index:
                block = self._blocks[position := self._positions[index - 1]]
                held = made[first:stop] = ends[first:stop] <= position + len(block)
                if held.any():
                    _copy_kept(data, block, copies[first:stop][held] - (0, 0, position))
            first = stop
        return copies[~made]
