"""Deduplicate regions, such as tied tensors, without reading all of each."""

import heapq
from collections.abc import Callable, Hashable

import numpy as np
import xxhash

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
