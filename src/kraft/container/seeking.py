"""Start to decode in the middle of a file, running the models of only the blocks that it needs."""

import itertools
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from kraft.container.embedding import awaits_model, resources_for
from kraft.container.index import BlockMap
from kraft.container.matches import History, rows
from kraft.container.reader import BlockDecoder, DecodedBlock
from kraft.container.records import Record, damaged
from kraft.container.resources import Resources
from kraft.models.lz77 import Copies, Matches, as_copies
from kraft.models.piece import Bytes, no_progress

Mask = NDArray[np.bool_]

# Jumps tend to need the same blocks again, as when tarfile steps over members.
_CACHE_BYTES = 96 << 20
_FIRST_LENGTHS = 1 << 16, 1 << 18, 1 << 20


def _trace_within(need: Mask, matches: Matches) -> None:
    """Move the marks in `matches` to the bytes of the same block that they are copied from."""
    for start, stop, distance in rows(matches[::-1]):
        if (wanted := need[start:stop]).any():
            if distance < len(wanted):
                need[start - distance : start] = True
            else:
                need[start - distance : stop - distance] |= wanted
            wanted[:] = False


def _wanted_among(need: Mask, matches: Matches) -> tuple[Mask, bool]:
    """Whether each match holds a mark, and whether any lies outside them."""
    starts = np.append(0, matches[:, :2])
    filled = np.diff(starts, append=len(need)) > 0
    marked = np.zeros(len(starts), np.bool_)
    marked[filled] = np.logical_or.reduceat(need, starts[filled])
    return marked[1::2], bool(marked[::2].any())


class Seeker:
    def __init__(self, blocks: BlockMap, resources: Resources) -> None:
        self.map = blocks
        self._resources = resources
        self._cache: dict[int, DecodedBlock] = {}
        self._mask_bytes = 0

    def parts_from(self, start: int) -> Generator[tuple[int, Bytes], None, None]:
        """Verified parts of the data and where each starts, from the one that holds `start` on.

        The first parts are short, since fewer bytes need fewer of the blocks that they are copied
        from. Whole blocks, decoded ahead, follow once the caller is plainly reading on.
        """
        decoder = BlockDecoder(self._resources)
        try:
            for length in _FIRST_LENGTHS:
                if start < self.map.size:
                    start, part = self._short_part(decoder, start, length)
                    yield start, part
                    start += len(part)
            first = self.map.locate(start) if start < self.map.size else len(self.map.entries)
            if first in self._cache:
                yield self._restore(decoder, first, self._cache[first])
                first += 1
            ahead = decoder.decode_all(map(self._read, range(first, len(self.map.entries))))
            for number, block in enumerate(ahead, first):
                yield self._restore(decoder, number, block)
        finally:
            decoder.pool.cancel()
        if self.map.fault:
            raise self.map.fault

    def _read(self, number: int) -> Record:
        """A block's record, after loading the model that it needs from the start of its frame."""
        record = self.map.read(number)
        if awaits_model(record, self._resources):
            first = next(n for n in range(number, -1, -1) if not self.map.entries[n].position)
            resources_for(self.map.read(first), self._resources)
        return record

    def _short_part(self, decoder: BlockDecoder, start: int, length: int) -> tuple[int, Bytes]:
        """Bytes that the checks of literals and of stored records vouch for, as in a salvage."""
        number = self.map.locate(start)
        cached = self._cache.get(number)
        [block] = [cached] if cached else decoder.decode_all([self._read(number)])
        self._remember(number, block)
        block_start = self.map.entries[number].start
        if not len(block.matches):
            return block_start, block.literals
        wanted = slice(start - block_start, start - block_start + length)
        data = block.assemble(self._rebuild_sources(number, block, wanted, History()).fill)
        return start, data[wanted]

    def _restore(
        self, decoder: BlockDecoder, number: int, block: DecodedBlock
    ) -> tuple[int, Bytes]:
        self._remember(number, block)
        data = decoder.restore(
            block, lambda: self._rebuild_sources(number, block, slice(None), decoder.history)
        )
        return self.map.entries[number].start, data

    def _remember(self, number: int, block: DecodedBlock) -> None:
        self._cache.pop(number, None)
        self._cache[number] = block
        room = min(_CACHE_BYTES, self._resources.thread_budget // 4)
        while len(self._cache) > 64 or room < sum(
            each.literals.nbytes + each.stored.head.body_length for each in self._cache.values()
        ):
            del self._cache[next(iter(self._cache))]

    def _rebuild_sources(
        self, target: int, block: DecodedBlock, part: slice, known: History
    ) -> History:
        """Rebuild earlier blocks just so far that what `part` of `block` matches is right."""
        decoder = BlockDecoder(self._resources)
        plan = self._trace(decoder, target, block.matches, part, known)

        def fill(data: Bytes, copies: Copies) -> None:
            decoder.history.fill(data, known.fill(data, copies))

        try:
            needed = [n for n, modelled in plan if modelled and n not in self._cache]
            cached = dict(self._cache)
            decoded = decoder.decode_all(map(self._read, needed))
            for number, modelled in plan:
                if number in cached:
                    source = cached[number]
                elif modelled:
                    source = next(decoded)
                    self._remember(number, source)
                else:
                    stored = decoder.admit(self._read(number))
                    source = DecodedBlock(
                        stored, stored.blank_literals(), stored.matches(no_progress)
                    )
                position = source.stored.head.position
                decoder.history.add(position, source.assemble(fill), source.stored.keep)
        finally:
            decoder.pool.cancel()
        return decoder.history

    def _trace(
        self, decoder: BlockDecoder, target: int, matches: Matches, part: slice, known: History
    ) -> list[tuple[int, bool]]:
        """The blocks that `part` of `target` passes through, and whether their literals count."""
        needs = {target: np.zeros(self.map.entries[target].size, np.bool_)}
        needs[target][part] = True
        plan = []
        readers: dict[int, int] = {}  # The position of the last block that needs each one.
        self._mask_bytes = len(needs[target])
        for number in itertools.takewhile(lambda _: needs, range(target, -1, -1)):
            if number not in needs:
                continue
            need, entry = needs.pop(number), self.map.entries[number]
            self._mask_bytes -= len(need)
            if number != target:
                stored = decoder.admit(self._read(number))
                if readers[number] >= stored.head.position + stored.head.size + stored.keep:
                    raise damaged("a match reaches for bytes that were not kept")
                matches = stored.matches(no_progress)
            is_far = matches[:, 2] > matches[:, 0]
            _trace_within(need, matches[~is_far])
            wanted, in_literals = _wanted_among(need, far := matches[is_far])
            copies = as_copies(far[wanted], entry.position)
            frame_start = entry.start - entry.position
            for start, stop, origin in rows(copies[copies[:, 2] >= 0]):  # The base is at hand.
                source = self._want(needs, frame_start + origin, need[start:stop], known)
                readers.setdefault(source, entry.position)
            plan.append((number, in_literals))
        return plan[:0:-1]

    def _want(self, needs: dict[int, Mask], start: int, wanted: Mask, known: History) -> int:
        """Mark the bytes from `start` on that `wanted` picks. Returns their block's number."""
        number = self.map.locate(start)
        entry = self.map.entries[number]
        if start + len(wanted) > entry.start + entry.size:
            raise damaged("a match takes from more than one block")
        if entry.position in known:
            return number
        if number not in needs:
            self._mask_bytes += entry.size
            self._resources.require(self._mask_bytes, "seeking", "raise the memory limit")
            needs[number] = np.zeros(entry.size, np.bool_)
        needs[number][start - entry.start :][: len(wanted)] |= wanted
        return number
