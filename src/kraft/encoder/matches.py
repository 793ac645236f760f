"""Find a block's LZ77 matches: in its base, in equal regions, and in earlier plain bytes.

A model sees only its own block, so what an earlier block holds is worth a match. But a match costs
a few bytes and breaks the contexts around it, so a short one pays only if its bytes are news to
this block. Within a block the models find repeats themselves, and matches are for speed, or noise.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kraft.container.matches import NO_MATCHES
from kraft.encoder.deduplication import Deduplicator, KnownRepeats, overlaid
from kraft.encoder.levels import Level
from kraft.encoder.regions import outside, sparing
from kraft.encoder.tables import may_hold_tables
from kraft.formats.bases import Base
from kraft.formats.cutter import mostly_typed
from kraft.formats.numbers import Numbers
from kraft.formats.regions import Region
from kraft.models.lz77 import Matches
from kraft.models.piece import Bytes, Progress
from kraft.models.spans import size_of
from kraft.support.spill import SpillStore

if TYPE_CHECKING:
    from kraft.encoder.delta import DeltaFinder
    from kraft.encoder.match_search import IndexedBlock
    from kraft.encoder.repeats import NumberRepeatFinder

# A smaller input loads no kernel of the search.
_SMALLEST_SEARCHED = 8192
# In this much text Zstandard finds the repeats itself. It hurries past those in noise, and a
# table never reaches it.
_TEXT_LEFT_TO_ZSTD, _HIGHEST_IN_UTF8 = 1 << 20, 0xF4
_SHORTEST_LEFT, _SHORTEST_BESIDE_KNOWN, _SHORTEST_FROM_BASE = 64, 16, 8


class Found(NamedTuple):
    with_base: Matches
    without_base: Matches


def _nothing() -> Matches:
    return NO_MATCHES


def _in_regions(matches: Matches, short: Matches, regions: list[Region]) -> Matches:
    """A region that has `short` matches takes those alone, since they leave whole numbers."""
    if len(short):
        spans = np.array([(each.start, each.stop) for each in regions])
        own = np.unique(np.searchsorted(spans[:, 0], short[:, 0], "right") - 1)
        matches = outside(matches, spans[own], _SHORTEST_LEFT)
    return overlaid(short, sparing(matches, regions), _SHORTEST_LEFT)


class RepeatFinder:
    """Remembers the blocks of one frame that later ones may match."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._sources: list[tuple[IndexedBlock, int]] = []

    @property
    def memory(self) -> int:
        return sum(source.memory for source, _ in self._sources)

    def add_block(self, data: Bytes, position: int, keep: int) -> Callable[[], Matches]:
        """Index the read-only block at `position`, as a source for `keep` bytes after its end.

        Returns the rest of the search, which may run on any thread while more blocks are added.
        """
        earlier = [source for source, expiry in self._sources if position < expiry]
        if not earlier and not keep and not self._worth_searching(data):
            return _nothing
        from kraft.encoder.match_search import index_block

        block, search = index_block(data, position, short=self._level.short_matches)
        end = position + len(data)
        sources = [*self._sources, (block, end + keep)]
        self._sources = [(source, expiry) for source, expiry in sources if end < expiry]
        return lambda: search(earlier)

    def _worth_searching(self, data: Bytes) -> bool:
        if len(data) < _SMALLEST_SEARCHED:
            return False
        if self._level.zstd and len(data) < _TEXT_LEFT_TO_ZSTD:
            return bool(data.max() > _HIGHEST_IN_UTF8) or may_hold_tables(data)
        return True


class MatchFinder:
    """Serves one frame. If the level's window is 0, only whole regions are matched."""

    def __init__(self, level: Level, base: Base, store: SpillStore, progress: Progress) -> None:
        self._window, self._base, self._progress = level.window, base, progress
        self._repeats, self._duplicates = RepeatFinder(level), Deduplicator(store.hold)
        self.known = KnownRepeats()
        self._delta: DeltaFinder | None = None
        self._numbers: NumberRepeatFinder | None = None

    @property
    def memory(self) -> int:
        return self._repeats.memory + (self._numbers.memory if self._numbers else 0)

    def add_block(
        self, data: Bytes, position: int, regions: list[Region], *, last: bool
    ) -> tuple[int, Callable[[], Found]]:
        """How long readers must keep the block, and the search for its matches, for any thread."""
        duplicates = self._duplicates.add_block(data, position, regions) if regions else NO_MATCHES
        reach = 0 if last else max((each.reach() for each in regions), default=0)
        typed = sum(each.stop - each.start for each in regions)
        window, in_base = 0, self._delta_search(data, position, regions)
        in_frame: Callable[[], Matches] = _nothing
        if self._window and not mostly_typed(len(data), typed):
            window = 0 if last else self._window
            in_frame = self._repeats.add_block(data, position, window)

        keep = max(reach, window)
        in_numbers = self._number_search(data, position, regions, duplicates, keep)

        known_reach, known = self.known.add_block(position, len(data))

        def search() -> Found:
            own = in_frame()
            alone = _in_regions(overlaid(duplicates, own, _SHORTEST_LEFT), in_numbers(), regions)
            with_base = alone
            if self._base.files:
                delta = overlaid(duplicates, in_base(), _SHORTEST_LEFT)
                with_base = sparing(overlaid(delta, own, _SHORTEST_LEFT), regions)
            return Found(*(overlaid(known, x, _SHORTEST_BESIDE_KNOWN) for x in (with_base, alone)))

        return max(keep, 0 if last else known_reach), search

    def _number_search(
        self, data: Bytes, position: int, regions: list[Region], duplicates: Matches, keep: int
    ) -> Callable[[], Matches]:
        taken = set(duplicates[:, 0].tolist())
        numbers = [
            each
            for each in regions
            if isinstance(each, Numbers)
            and each.stop - each.start >= _SMALLEST_SEARCHED
            and each.start not in taken
        ]
        if not self._window or not numbers:
            return _nothing
        from kraft.encoder.repeats import NumberRepeatFinder

        self._numbers = self._numbers or NumberRepeatFinder(self._progress)
        return self._numbers.add_block(data, position, numbers, keep) or _nothing

    def _delta_search(
        self, data: Bytes, position: int, regions: list[Region]
    ) -> Callable[[], Matches]:
        if not self._base.offers_bytes:
            return _nothing
        from kraft.encoder.delta import DeltaFinder

        own = [(each.start, each.stop) for each in regions if each.finds_own_base]
        if size_of(own) == len(data):
            return _nothing
        finder = self._delta = self._delta or DeltaFinder(self._base.mapped, self._progress)
        return lambda: outside(finder.find(data, position), np.array(own), _SHORTEST_FROM_BASE)
