"""Decode the blocks of a stream on threads, and put them together in order."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from kraft.container.blocks import StoredBlock
from kraft.container.embedding import resources_for
from kraft.container.frames import read_records
from kraft.container.matches import Fill, History, assemble
from kraft.container.records import Kind, Record, damaged
from kraft.container.resources import Resources
from kraft.container.transport import MemoryInput
from kraft.errors import CorruptError, KraftError, NotKraftError, TruncatedError
from kraft.models.lz77 import Copies, Matches
from kraft.models.piece import Bytes, Progress, no_progress, scaled
from kraft.models.table import Unnest, too_deep
from kraft.support.workers import OrderedPool

# A thread costs more than it saves on a smaller block.
_SMALLEST_FOR_A_THREAD = 1 << 12
_MAX_LAYERS = 4


@dataclass(frozen=True)
class DecodedBlock:
    """A block whose models have run. Its matches still need the blocks before it."""

    stored: StoredBlock
    literals: Bytes
    matches: Matches

    def assemble(self, fill: Fill) -> Bytes:
        """The block's bytes, not yet verified."""
        if not len(self.matches):
            return self.literals
        position = self.stored.head.position
        return assemble(self.literals, self.matches, position, self.stored.with_base(fill))


class BlockDecoder:
    """Runs the models of blocks on threads, within the memory that `history` leaves.

    `output` has room for all blocks, which are then put there in the order they are admitted.
    """

    def __init__(
        self, resources: Resources, progress: Progress = no_progress, output: Bytes | None = None
    ) -> None:
        self.history, self._output = History(), output
        self.pool: OrderedPool[DecodedBlock] = OrderedPool(resources.threads, resources.turns)
        self._resources, self._progress = resources, progress

    def admit(self, record: Record) -> StoredBlock:
        """Parse a block, and refuse it if it needs too much memory."""
        resources = resources_for(record, self._resources)
        deepest = resources.layer == _MAX_LAYERS
        unnest: Unnest = too_deep if deepest else functools.partial(_unnest, resources)
        block = StoredBlock(record, resources, unnest)
        if self._output is not None:
            block.place = self._output[: block.head.size]
            self._output = self._output[block.head.size :]
        carried = self._resources.carried  # It is as large as the copy that a block works on.
        self._resources.require(
            block.memory + self.history.memory + (carried.memory(0) if carried else 0),
            "decompressing",
            "raise the memory limit if you trust the data",
        )
        return block

    @np.errstate(all="ignore")
    def decode(self, block: StoredBlock) -> DecodedBlock:
        """Run the models here. Progress is counted in stored bytes."""
        progress = scaled(self._progress, max(block.head.size, 1), block.head.body_length)

        def report(done: int) -> None:
            self.pool.check()
            progress(done)

        return DecodedBlock(block, block.literals(report), block.matches(report))

    def submit(self, block: StoredBlock) -> Iterator[DecodedBlock]:
        return self.pool.submit(
            lambda: self.decode(block),
            block.memory,
            self._resources.thread_budget - self.history.memory,
            here=block.head.size < _SMALLEST_FOR_A_THREAD,
        )

    def restore(self, block: DecodedBlock, further: Callable[[], History] = History) -> Bytes:
        """The verified bytes of the next block. `further` gives what the history lacks."""
        head = block.stored.head
        if not head.tag:
            self.history = History(spills=self._output is None)

        def fill(data: Bytes, copies: Copies) -> None:
            if len(left := self.history.fill(data, copies)) and len(further().fill(data, left)):
                raise damaged("a match reaches for bytes that were not kept")

        data = block.assemble(fill)
        if len(block.matches):
            block.stored.verify(data)
            if block.stored.place is not None:
                block.stored.place[:] = data
                data = block.stored.place
        self.history.add(head.position, data, block.stored.keep)
        return data

    def decode_all(
        self, records: Iterable[Record], pause: Callable[[Record], bool] = lambda _: False
    ) -> Iterator[DecodedBlock]:
        """Decode ahead of the caller, but not past a record that `pause` picks.

        Every block before a fault in `records` is yielded before the fault is raised.
        """
        remaining = iter(records)
        while True:
            try:
                if (record := next(remaining, None)) is None:
                    break
                block = None if record.head.kind == Kind.INDEX else self.admit(record)
            except (KraftError, OSError):
                yield from self.pool.drain()
                raise
            if block:
                yield from self.submit(block)
            if pause(record):
                yield from self.pool.drain()
        yield from self.pool.drain()


def ends_frame(record: Record) -> bool:
    return record.head.kind != Kind.BLOCK


def decode_records(
    records: Iterable[Record],
    resources: Resources,
    progress: Progress = no_progress,
    *,
    live: bool = False,
    output: Bytes | None = None,
) -> Generator[Bytes, None, None]:
    """The verified bytes of each block. A `live` input is not read past a frame that is pending."""
    decoder = BlockDecoder(resources, progress, output)
    try:
        for block in decoder.decode_all(records, lambda record: live and ends_frame(record)):
            yield decoder.restore(block)
    finally:
        decoder.pool.cancel()


def decode_into(
    output: Bytes, records: Iterable[Record], resources: Resources, progress: Progress = no_progress
) -> None:
    """Fill `output`, which is as long as the blocks of `records` are together."""
    deque(decode_records(records, resources, progress, output=output), maxlen=0)


def _unnest(
    resources: Resources, frame: memoryview, size: int, held: int, progress: Progress
) -> Bytes:
    """The `size` bytes of a frame inside a piece, whose task holds `held` bytes already."""
    records = []
    with contextlib.suppress(CorruptError, NotKraftError, TruncatedError):
        records = list(read_records(MemoryInput(frame).read))
    if sum(record.head.size for record in records) != size:
        raise CorruptError("the frame inside a piece is unsound")
    content = np.empty(size, np.uint8)
    with resources.lent(held) as inner:
        decode_into(content, records, inner, progress)
    return content
