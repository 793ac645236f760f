"""Deduplicate regions, such as tied tensors, and files that the caller knows to be equal."""

import bisect
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator

import numpy as np
import xxhash

from kraft.container.matches import MAX_MATCHES
from kraft.encoder.regions import outside
from kraft.formats.regions import Region
from kraft.models.lz77 import Matches
from kraft.models.piece import Bytes
from kraft.support.spill import Kept, memory_of

_SMALLEST = 256
_SAMPLES, _SAMPLE_BYTES = 8, 64
# Regions that only look alike, as sparse ones may, are compared with just the latest few.
_MOST_ALIKE = 4


def _key(region: Region, data: Bytes) -> Hashable:
    step = len(data) // _SAMPLES
    samples = data[: step * _SAMPLES].reshape(_SAMPLES, step)[:, -_SAMPLE_BYTES:]
    return region.likeness(), len(data), xxhash.xxh3_64_intdigest(samples.tobytes())


class Deduplicator:
    """Remembers each region of a frame for as far as it reaches. `hold` keeps its bytes."""

    def __init__(self, hold: Callable[[Bytes, int, int], Kept]) -> None:
        self._hold = hold
        self._held = 0
        self._alike: dict[Hashable, dict[int, Kept]] = {}
        self._expiries: list[tuple[int, int, Hashable]] = []

    def add_block(self, data: Bytes, position: int, regions: list[Region]) -> Matches:
        """A match for each region of the block that equals an earlier one."""
        while self._expiries and self._expiries[0][0] <= position:
            self._forget(*heapq.heappop(self._expiries)[1:])
        matches = []
        for region in regions:
            if region.stop - region.start < _SMALLEST or not (self._alike or region.reach()):
                continue
            own, start = data[region.start : region.stop], position + region.start
            key = _key(region, own)
            alike = self._alike.get(key, {})
            for earlier, kept in reversed(alike.items()):
                if np.array_equal(own, kept[:]):
                    matches.append((region.start, region.stop, start - earlier))
                    break
            if len(alike) == _MOST_ALIKE:
                self._forget(next(iter(alike)), key)
            if reach := region.reach():
                kept = self._alike.setdefault(key, {})[start] = self._hold(own, reach, self._held)
                self._held += memory_of(kept)
                heapq.heappush(self._expiries, (position + region.stop + reach, start, key))
        return np.array(matches, np.int64).reshape(-1, 3)

    def _forget(self, start: int, key: Hashable) -> None:
        if start in (alike := self._alike.get(key, {})):
            self._held -= memory_of(alike.pop(start))
            if not alike:
                del self._alike[key]


class KnownRepeats:
    """Repeats at any distance that the writer's caller vouches for, in the order of the stream."""

    def __init__(self) -> None:
        self._sources: deque[tuple[int, int, int]] = deque()
        self._copies: deque[tuple[int, int, int]] = deque()
        self._block_starts: list[int] = []

    def add_source(self, start: int, stop: int, reach: int) -> None:
        """These bytes may be copied from a distance of up to `reach`."""
        self._sources.append((start, stop, reach))

    def add_copy(self, start: int, stop: int, distance: int) -> None:
        """These bytes equal those of a source, which lies `distance` before them."""
        self._copies.append((start, stop, distance))

    def add_block(self, position: int, size: int) -> tuple[int, Matches]:
        """How long readers must keep the block, and its matches."""
        starts, matches = self._block_starts, []
        starts.append(position)
        for start, stop, distance in _take_before(self._copies, position + size):
            # A match reads from one block.
            first = bisect.bisect_right(starts, start - distance)
            cuts = starts[first : bisect.bisect_left(starts, stop - distance)]
            edges = [start, *(cut + distance for cut in cuts), stop]
            matches += [
                (a - position, b - position, distance) for a, b in itertools.pairwise(edges)
            ]
        reach = max((each[2] for each in _take_before(self._sources, position + size)), default=0)
        return reach, np.array(matches, np.int64).reshape(-1, 3)


def _take_before(rows: deque[tuple[int, int, int]], end: int) -> Iterator[tuple[int, int, int]]:
    """Take the stretches that start before `end`. What lies past it is left."""
    while rows and rows[0][0] < end:
        start, stop, value = rows.popleft()
        if stop > end:
            rows.appendleft((end, stop, value))
        yield start, min(stop, end), value


def overlaid(first: Matches, second: Matches, shortest: int) -> Matches:
    """All of `first`, and in its gaps what is left of `second`, if that is `shortest` or more."""
    if not len(first) or not len(second):
        return first if len(first) else second
    both = np.concatenate([first, outside(second, first, shortest)])[:MAX_MATCHES]
    return both[np.argsort(both[:, 0])]
