"""Recover every byte of a damaged file that can still be verified."""

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from kraft.container.blocks import StoredBlock
from kraft.container.matches import History, assemble, rows
from kraft.container.reader import BlockDecoder, DecodedBlock
from kraft.container.records import MAX_BLOCK, read_body, read_head
from kraft.container.resources import Resources
from kraft.container.scanning import FoundFrame, find_frames
from kraft.container.transport import FileInput
from kraft.errors import CorruptError, NotKraftError
from kraft.models.lz77 import Copies
from kraft.models.piece import Bytes, Progress
from kraft.models.spans import runs
from kraft.support.workers import OrderedPool

# A gap of more bytes is left out, so that a stray position cannot fill a disk with zeros.
_LONGEST_FILLED_GAP = 64 * MAX_BLOCK
_ZEROS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Loss:
    """Zeros stand for the `size` bytes at `start` of the output. If None, nothing stands there."""

    start: int
    size: int | None


def salvage(
    source: FileInput, resources: Resources, progress: Progress
) -> Generator[Bytes | Loss, None, None]:
    """The output in order, and its losses in order."""
    frames = find_frames(source)
    if not frames:
        raise NotKraftError("no kraft block was found in the data; check which tool wrote it")
    output = _Output()
    for frame in frames:
        decoder = BlockDecoder(resources, progress)
        with contextlib.closing(_decode_intact(source, frame, decoder, resources)) as blocks:
            yield from _salvage_frame(frame, blocks, decoder.history, output)


class _Output:
    def __init__(self) -> None:
        self.size = 0

    def gap(self, size: int | None) -> Iterator[Bytes | Loss]:
        if size is None or size > _LONGEST_FILLED_GAP:
            yield Loss(self.size, None)
        elif size > 0:
            yield Loss(self.size, size)
            zeros = np.zeros(_ZEROS_AT_ONCE, np.uint8)
            for start in range(0, size, len(zeros)):
                yield zeros[: size - start]
            self.size += size

    def block(self, data: Bytes, lost: Bytes | None) -> Iterator[Bytes | Loss]:
        if lost is not None:
            for start, stop in runs(lost.view(np.bool_)):
                yield Loss(self.size + start, stop - start)
        yield data
        self.size += len(data)


def _decode_intact(
    source: FileInput, frame: FoundFrame, decoder: BlockDecoder, resources: Resources
) -> Generator[DecodedBlock | None, None, None]:
    pool: OrderedPool[DecodedBlock | None] = OrderedPool(resources.threads, resources.turns)
    try:
        for _, found in sorted(frame.blocks.items()):
            source.seek(found.offset)
            if not found.intact or not (head := read_head(source.read)):
                continue
            try:
                block = decoder.admit(read_body(source.read, head))
            except CorruptError:
                continue

            def decode(block: StoredBlock = block) -> DecodedBlock | None:
                with contextlib.suppress(CorruptError):
                    return decoder.decode(block)
                return None

            budget = resources.thread_budget - 2 * decoder.history.memory
            yield from pool.submit(decode, block.memory, budget)
        yield from pool.drain()
    finally:
        pool.cancel()
        decoder.pool.cancel()


def _salvage_frame(
    frame: FoundFrame, blocks: Iterator[DecodedBlock | None], history: History, output: _Output
) -> Iterator[Bytes | Loss]:
    losses, position = History(), 0
    for block in filter(None, blocks):
        head = block.stored.head
        data, lost = block.assemble(history.fill), _lost_bytes(block, history, losses)
        if head.position < position or (lost is None and not block.stored.holds(data)):
            continue
        yield from output.gap(head.position - position)
        yield from output.block(data, lost)
        history.add(head.position, data, block.stored.keep)
        if lost is not None:
            losses.add(head.position, lost, block.stored.keep)
        position = head.position + head.size
    if frame.size is None:
        yield from output.gap(None)
    else:
        yield from output.gap(frame.size - position)


def _lost_bytes(block: DecodedBlock, history: History, losses: History) -> Bytes | None:
    """A 1 for each byte that `block` takes from a lost one, or None if there is none."""
    if not len(block.matches):
        return None

    def mark(lost: Bytes, copies: Copies) -> None:
        losses.fill(lost, copies)
        for start, stop, _ in rows(history.fill(np.empty_like(lost), copies[copies[:, 2] >= 0])):
            lost[start:stop] = 1

    position = block.stored.head.position
    lost = assemble(block.stored.blank_literals(), block.matches, position, mark)
    return lost if lost.any() else None
