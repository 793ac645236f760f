"""Find the repeats that no model of numbers sees: recurring rows, long periods, edited copies.

A test on a few thousand samples spares ordinary weights and arrays the search. Unlike the search by
anchors, this one tries each position, so it finds short matches too.
"""

import math
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kraft.container.matches import MAX_MATCHES, NO_MATCHES, pack_table
from kraft.encoder import repeat_steps as steps
from kraft.encoder.rivals import measure
from kraft.formats.numbers import REACH, Numbers
from kraft.jit import readonly
from kraft.models.lz77 import Matches, matched_size, take_literals
from kraft.models.piece import Bytes, Progress

_RECENT_DISTANCES = 16
_MATCH_BITS = 34
# Among numbers that recur like text, the models of bytes code a shorter repeat for less.
_MATCH_BITS_IN_TEXT = 2000
_SHORT_ROWS, _RECURRING_ROWS = range(12, 513), 1 / 512
_SEEN_BITS = 14
_CHANCE_REPEATS = 2
_BYTES_PER_SAMPLE = 512
_LEAST_SHARE = 1 / 64
_RECURRING_IN_TEXT = 1 / 16
# Pixels that matches leave go to the models of bytes, which take far more than the pixel model.
_FAR_GAIN = 0.25
_TRIAL_LEVEL = 3


class _Source(NamedTuple):
    data: Bytes
    position: int
    expiry: int


def find_short_matches(
    data: Bytes, position: int, spans: ArrayLike, sources: Sequence[_Source] = ()
) -> Matches:
    """The matches in the ordered `spans`, as `parse` takes them, of the block at `position`."""
    blocks = [*sources, _Source(data, position, 0)]
    edges = np.cumsum([0, *(len(each.data) for each in blocks)])
    joined = np.concatenate([each.data for each in blocks]) if sources else data
    rows, origin = np.array(spans, np.int64), edges[-2]
    units = int(((rows[:, 1] - rows[:, 0]) // rows[:, 2]).sum())
    rows[:, :2] += origin
    table = np.zeros(1 << min((units + len(joined) // 16).bit_length(), 23), np.uint32)
    recent = np.zeros(_RECENT_DISTANCES, np.int64)
    matches = np.empty((min(units, MAX_MATCHES // 2), 3), np.int64)
    matches = matches[: steps.parse(readonly(joined), edges, rows, table, recent, matches)].copy()
    # The blocks need not have been neighbours in the frame.
    gaps = position - origin + edges[:-1] - [each.position for each in blocks]
    matches[:, 2] += gaps[np.searchsorted(edges, matches[:, 0] - matches[:, 2], "right") - 1]
    matches[:, :2] -= origin
    return matches


def _rows_recur(region: Numbers, data: Bytes) -> bool:
    """Short rows hold too little for `count_repeats`, so they are compared as rows."""
    row = region.row
    if row not in _SHORT_ROWS or row == region.unit:
        return False
    shares = steps.recurrences(data[region.start : region.stop], row, row, row, 8)
    return bool(shares and shares.recurring > _RECURRING_ROWS)


def _span(region: Numbers, data: Bytes, size: int) -> tuple[int, int, int, int]:
    """A match must spare as many bits as it costs, where the whole region takes `size` bytes."""
    values, unit = data[region.start : region.stop], region.unit
    changes = np.count_nonzero(values[unit:] != values[:-unit])
    return region.start, region.stop, unit, max(math.ceil(_MATCH_BITS * changes / (8 * size)), 1)


def _paying(
    matches: Matches, region: Numbers, data: Bytes, size: int, progress: Progress
) -> Matches:
    """Those of a region's matches that shorten it, where the array model takes `size` bytes."""
    values, origin = data[region.start : region.stop], [region.start, region.start, 0]

    def size_with(chosen: Matches) -> tuple[int, bool]:
        """Also whether what they leave still recurs."""
        table = len(zlib.compress(pack_table(chosen).data, 1)) if len(chosen) else 0
        if not len(rest := readonly(take_literals(values, chosen - origin))):
            return table, False
        coded = len(region.as_array(rest, _TRIAL_LEVEL, progress)) if len(chosen) else size
        shares = measure(rest, region, coded)
        return table + coded, bool(shares and shares.recurring > _RECURRING_IN_TEXT)

    if matched_size(matches) < _LEAST_SHARE * len(values):
        return NO_MATCHES
    shortened, recurs = size_with(matches)
    if region.sees_repeats:
        near = matches[matches[:, 2] <= matches[:, 0]]
        return matches if shortened < _FAR_GAIN * size_with(near)[0] else NO_MATCHES
    if recurs:
        long = 8 * size * (matches[:, 1] - matches[:, 0]) >= _MATCH_BITS_IN_TEXT * len(values)
        shortened = size_with(matches := matches[long])[0]
    return matches if shortened < size else NO_MATCHES


class NumberRepeatFinder:
    """Remembers the blocks of numbers of one frame, and samples of them."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._sources: list[_Source] = []
        self._seen: steps.Table | None = None
        self._joining = threading.Lock()

    @property
    def memory(self) -> int:
        """The sources, and the copy and the table of them that one search at a time makes."""
        return 5 * sum(len(each.data) for each in self._sources) // 2

    def add_block(
        self, data: Bytes, position: int, regions: list[Numbers], keep: int
    ) -> Callable[[], Matches] | None:
        """The search, for any thread, if samples repeat. Readers hold the block for `keep` more."""
        sources = [each for each in self._sources if position < each.expiry]
        self._sources = list(sources)
        if keep:
            self._sources.append(_Source(data, position, position + len(data) + min(keep, REACH)))
        largest = max(regions, key=lambda each: each.stop - each.start)
        # Two samples meet by a chance that falls with the size, so their number is about its root.
        # The first block takes more, having no others to meet.
        scale = 4 if self._seen is None else 1
        samples, step = scale * math.isqrt(len(data) // 32), math.gcd(largest.unit, 4)
        if self._seen is None:
            self._seen = np.zeros(1 << (_SEEN_BITS if keep else samples.bit_length()), np.uint32)
        first = largest.start % largest.unit + largest.unit
        repeats = steps.count_repeats(data, first, largest.unit, step, samples, self._seen)
        likely = repeats > _CHANCE_REPEATS * scale
        if likely and not sources and (many := len(data) // _BYTES_PER_SAMPLE) > 2 * samples:
            # A few rows that recur often, as untrained embeddings do, look like a large share.
            seen = np.zeros(2 << many.bit_length(), np.uint32)
            repeats = steps.count_repeats(data, first, largest.unit, step, many, seen)
            likely = repeats > _LEAST_SHARE * many
        if not likely and not _rows_recur(largest, data):
            return None
        if not (regions := [each for each in regions if sources or not each.sees_repeats]):
            return None
        return lambda: self._search(data, position, regions, sources)

    def _search(
        self, data: Bytes, position: int, regions: list[Numbers], sources: list[_Source]
    ) -> Matches:
        """The matches of each region that they shorten. The array model stands in for its own."""
        progress = self._progress
        sizes = [len(x.as_array(data[x.start : x.stop], _TRIAL_LEVEL, progress)) for x in regions]
        spans = [_span(each, data, size) for each, size in zip(regions, sizes, strict=True)]
        with self._joining:
            matches = find_short_matches(data, position, spans, sources)
        parts = np.split(matches, np.searchsorted(matches[:, 0], [x.start for x in regions[1:]]))
        each = zip(parts, regions, sizes, strict=True)
        return np.concatenate([_paying(own, x, data, size, progress) for own, x, size in each])
