"""All that a block may copy from: its base, equal regions, and repeats of plain bytes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kraft.container.copies import MAX_COPIES, NO_COPIES, Copies
from kraft.encoder.regions import outside
from kraft.encoder.repeats import RepeatFinder
from kraft.encoder.twins import TwinFinder
from kraft.formats.bases import Base
from kraft.formats.cutter import mostly_typed
from kraft.formats.regions import Region
from kraft.models.piece import Bytes, Progress
from kraft.models.spans import size_of
from kraft.support.spill import Shelf

if TYPE_CHECKING:
    from kraft.encoder.patches import PatchFinder

_SHORTEST_LEFT, _SHORTEST_PATCH = 64, 8


class Found(NamedTuple):
    with_base: Copies
    without_base: Copies


def _nothing() -> Copies:
    return NO_COPIES


def _overlaid(first: Copies, second: Copies) -> Copies:
    """All of `first`, and `second` in its gaps."""
    if not len(first) or not len(second):
        return first if len(first) else second
    both = np.concatenate([first, outside(second, first, _SHORTEST_LEFT)])[:MAX_COPIES]
    return both[np.argsort(both[:, 0])]


class Sources:
    """Serves one frame. With a `window` of 0, only whole regions are copied."""

    def __init__(self, window: int, base: Base, shelf: Shelf, progress: Progress) -> None:
        self._window, self._base, self._progress = window, base, progress
        self._repeats, self._twins = RepeatFinder(), TwinFinder(shelf.hold)
        self._patches: PatchFinder | None = None

    @property
    def memory(self) -> int:
        return self._repeats.memory

    def add_block(
        self, data: Bytes, position: int, regions: list[Region], *, last: bool
    ) -> tuple[int, Callable[[], Found]]:
        """How long readers must keep the block, and the search for its copies, for any thread."""
        twins = self._twins.add_block(data, position, regions) if regions else NO_COPIES
        reach = 0 if last else max((each.reach() for each in regions), default=0)
        typed = sum(each.stop - each.start for each in regions)
        window, in_base = 0, self._patch_search(data, position, regions)
        in_frame: Callable[[], Copies] = _nothing
        if self._window and not mostly_typed(len(data), typed):
            window = 0 if last else self._window
            in_frame = self._repeats.add_block(data, position, window)

        def search() -> Found:
            own = in_frame()
            return Found(_overlaid(_overlaid(twins, in_base()), own), _overlaid(twins, own))

        return max(reach, window), search

    def _patch_search(
        self, data: Bytes, position: int, regions: list[Region]
    ) -> Callable[[], Copies]:
        if not self._base.offers_bytes:
            return _nothing
        from kraft.encoder.patches import PatchFinder

        own = [(each.start, each.stop) for each in regions if each.finds_own_base]
        if size_of(own) == len(data):
            return _nothing
        finder = self._patches = self._patches or PatchFinder(self._base.mapped, self._progress)
        return lambda: outside(finder.find(data, position), np.array(own), _SHORTEST_PATCH)
