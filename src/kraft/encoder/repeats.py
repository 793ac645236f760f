"""Find the repeats that are cheaper as copies than as input to a model.

A model sees only its own block, so what an earlier block holds is worth a copy. But a copy costs a
few bytes and breaks the contexts around it, so a short one pays only if its bytes are news to this
block. Within a block the models find repeats themselves, and copies are for speed, or for noise.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kraft.container.copies import NO_COPIES, Copies
from kraft.models.piece import Bytes

if TYPE_CHECKING:
    from kraft.encoder.repeats_search import IndexedBlock

# A smaller input loads no kernel of the search.
_SMALLEST_SEARCHED = 8192


class RepeatFinder:
    """Remembers the blocks of one frame that later ones may copy from."""

    def __init__(self) -> None:
        self._sources: list[tuple[IndexedBlock, int]] = []

    @property
    def memory(self) -> int:
        return sum(source.memory for source, _ in self._sources)

    def add_block(self, data: Bytes, position: int, keep: int) -> Callable[[], Copies]:
        """Index the read-only block at `position`, as a source for `keep` bytes after its end.

        Returns the rest of the search, which may run on any thread while more blocks are added.
        """
        earlier = [source for source, expiry in self._sources if position < expiry]
        if len(data) < _SMALLEST_SEARCHED and not earlier and not keep:
            return lambda: NO_COPIES
        from kraft.encoder.repeats_search import index_block

        block, search = index_block(data, position)
        end = position + len(data)
        sources = [*self._sources, (block, end + keep)]
        self._sources = [(source, expiry) for source, expiry in sources if end < expiry]
        return lambda: search(earlier)
