"""Cut a stream into blocks, encode them on threads, and write them as a frame."""

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kraft.container.frames import Frame
from kraft.container.records import Buffer, Head, Kind, seal
from kraft.container.resources import Resources
from kraft.encoder.blocks import EncodedBlock, encode_block
from kraft.encoder.embedding import HELD_BYTES, Embedder
from kraft.encoder.pieces import encode_pieces
from kraft.encoder.regions import models_memory, moved
from kraft.encoder.sources import Sources
from kraft.formats.cutter import Cutter
from kraft.formats.recognise import recognise
from kraft.formats.regions import Allowance, Job, Member, Parser, Region
from kraft.models.piece import Bytes, Piece, Progress, no_progress, silenced
from kraft.support.spill import Shelf
from kraft.support.workers import OrderedPool

if TYPE_CHECKING:
    from kraft.formats.lossy import Lossy

Sink = Callable[[Buffer], object]
Forms = tuple[EncodedBlock, EncodedBlock]
"""A block without an embedded model and with it. Where there is none, they are the same."""

MIB = 1 << 20
_STEP = 1 << 12
# For each level, the size of a block and how far back copies reach. Neither is part of the format.
GEOMETRY = {
    **dict.fromkeys(range(1, 7), (16 * MIB, 64 * MIB)),
    **dict.fromkeys(range(7, 10), (32 * MIB, 256 * MIB)),
}


def check_level(level: int) -> int:
    if operator.index(level) not in GEOMETRY:
        raise ValueError(f"level must be from 1 to 9, not {level}")
    return operator.index(level)


@dataclass(frozen=True)
class _Services:
    """What the tasks of a `FrameWriter` call.

    They do not refer back to it, so it lets go of the caller's data as soon as it is dropped.
    """

    level: int
    resources: Resources
    progress: Progress
    pool: OrderedPool[Forms]
    recognised: bool

    @property
    def job(self) -> Job:
        base, model = self.resources.base, self.resources.model
        counterpart = base.counterpart if base.files else None
        images = model.image_coder(self.resources.threads) if model else None
        return Job(self.level, self.report, counterpart, self.nest, self.recognised, images)

    def without_model(self) -> "_Services":
        """For a pass whose progress does not count."""
        resources = self.resources.with_model(None)
        return dataclasses.replace(self, resources=resources, progress=silenced(self.progress))

    def report(self, done: int) -> None:
        self.pool.check()
        self.progress(done)

    def encode(self, data: Bytes, progress: Progress) -> list[Piece]:
        def plain(data: Bytes, progress: Progress) -> list[Piece]:
            return encode_pieces(data, self.level, progress)

        if model := self.resources.model:
            return model.encode_pieces(data, self.level, plain, progress, self.resources.threads)
        return plain(data, progress)

    def nest(self, data: Bytes, parser: Parser[int], held: int, progress: Progress) -> bytes:
        parts: list[Buffer] = []
        with self.resources.lent(held) as inner:
            FrameWriter(parts.append, self.level, inner, progress, parser=parser).finish(data.data)
        return b"".join(parts)


class FrameWriter:
    """Writes one frame to `sink`. The bytes depend on the data and the level alone.

    After an exception the frame stays without its end, so that no reader takes it for whole.
    """

    def __init__(
        self,
        sink: Sink,
        level: int,
        resources: Resources,
        progress: Progress = no_progress,
        lossy: "Lossy | None" = None,
        parser: Parser[int] | None = None,
    ) -> None:
        """Without a `parser`, the data is recognised by its content."""
        self.failed = False
        self._sink, self._resources, self._lossy = sink, resources, lossy
        level, base = check_level(level), resources.base
        self._block_size, window = GEOMETRY[level]
        base.check_useful()
        self._pool: OrderedPool[Forms] = OrderedPool(resources.threads, resources.turns)
        recognised = parser is None or resources.layer > 0
        services = _Services(level, resources, progress, self._pool, recognised)
        self._services, self._job = services, services.job
        self._embedder = Embedder(resources.model) if resources.embed_model else None
        parser = parser or recognise(Member(allowance=Allowance.at_level(level)))
        self._cutter, self._shelf = Cutter(self._block_size, parser), Shelf()
        # A repeat of the input is no repeat of its approximation.
        self._sources = Sources(0 if lossy else window, base, self._shelf, services.report)
        self._frame = Frame()
        self._buffer = memoryview(b"")
        self._filled = 0
        self._position = 0
        self._only_block = False

    def write(self, data: memoryview) -> None:
        """Take a copy of `data`. A full block waits for one more byte, as it may be the last."""
        stop = self._filled + len(data)
        if stop < self._cutter.wanted <= len(self._buffer) and not self.failed:
            self._buffer[self._filled : stop], self._filled = data, stop
            return
        with self._guarded():
            while len(data):
                end = self._make_room()
                count = min(len(data), end - self._filled)
                self._buffer[self._filled : self._filled + count] = data[:count]
                self._filled += count
                data = data[count:]
                if self._filled >= self._cutter.wanted:
                    taken = self._add_blocks(self._buffer[: self._filled], final=False)
                    self._buffer, self._filled = self._buffer[taken:], self._filled - taken

    def finish(self, whole: memoryview | None = None) -> None:
        """End the frame. If nothing was written, `whole` can give all its data, without a copy."""
        with self._guarded():
            self._shelf.spills = whole is None
            self._add_blocks(self._buffer[: self._filled] if whole is None else whole, final=True)
            for forms in self._pool.drain():
                self._choose(forms)
            self._emit(self._embedder.flush() if self._embedder else [])
            if not self._frame.ended:
                self._send(self._frame.index())

    def abort(self) -> None:
        """Stop the threads, and leave the frame without its end."""
        self.failed = True
        self._pool.cancel()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        if self.failed:
            raise ValueError("an earlier error left this stream incomplete; start a new one")
        try:
            yield
        except BaseException:
            self.abort()
            raise

    def _make_room(self) -> int:
        """How far to fill the buffer. Going little past the next cut leaves little to move."""
        wanted = self._cutter.wanted
        if len(self._buffer) < wanted:
            larger = np.empty(max(wanted, self._block_size) + _STEP, np.uint8).data
            larger[: self._filled] = self._buffer[: self._filled]
            self._buffer = larger
        return min(wanted + _STEP, len(self._buffer))

    def _add_blocks(self, data: memoryview, *, final: bool) -> int:
        """Start on each block that can be cut from `data`, and return how many bytes they take."""
        taken, last = 0, False
        while not last and (cut := self._cutter.cut(data[taken:], final=final)):
            size, regions = cut
            block = np.frombuffer(data[taken : taken + size].toreadonly(), np.uint8)
            taken += size
            last = taken == len(data)
            self._add_block(block, moved(regions, [-self._position] * len(regions)), last=last)
        return taken

    def _add_block(self, data: Bytes, regions: list[Region], *, last: bool) -> None:
        position, job, lossy = self._position, self._job, self._lossy
        self._position += len(data)
        self._only_block = last and not position
        if lossy:
            regions = lossy.choose(data, position, regions, last)
        # The block, its literals and its payloads, beside what the models take.
        memory = 3 * len(data) + models_memory(len(data), regions, job.level)
        memory += self._resources.model.memory(len(data)) if self._resources.model else 0
        held = self._sources.memory
        if self._embedder and not self._only_block:
            held += HELD_BYTES + len(data)
        self._resources.require(
            memory + held,
            f"level {job.level}",
            "raise the limit or choose a lower level",
        )
        # The search holds on to the oldest block of the window, so it is dropped once it has run.
        keep, *searches = self._sources.add_block(data, position, regions, last=last)

        services, embedder, alone = self._services, self._embedder, self._only_block

        # Any bits may be floats to a model, whatever the caller asks NumPy to raise.
        @np.errstate(all="ignore")
        def encode() -> Forms:
            copies = searches.pop()()
            kept, typed = lossy.apply(data, position, regions, job) if lossy else (data, regions)

            def coded(by: _Services) -> EncodedBlock:
                means = by.encode, by.job, by.resources.base
                return encode_block(kept, position, keep, copies, typed, *means, lossy=bool(lossy))

            usual = coded(services.without_model() if embedder else services)
            if embedder and embedder.may_pay(usual, alone=alone):
                return usual, coded(services)
            if embedder:
                job.progress(len(data))
            return usual, usual

        budget = self._resources.thread_budget - held
        for forms in self._pool.submit(encode, memory, budget, here=alone):
            self._choose(forms)

    def _choose(self, forms: Forms) -> None:
        self._emit(self._embedder.take(*forms) if self._embedder else [forms[0]])

    def _emit(self, blocks: list[EncodedBlock]) -> None:
        kind = Kind.ONLY_BLOCK if self._only_block else Kind.BLOCK
        for block in blocks:
            head = Head(kind, self._frame.tag, self._frame.position, block.size, block.body_length)
            self._frame.add_block(head, block.content_check)
            self._send(seal(head, block.body))

    def _send(self, parts: list[Buffer]) -> None:
        for part in parts:
            self._sink(part)
