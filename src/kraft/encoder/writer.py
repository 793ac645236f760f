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
from kraft.encoder.base_use import BaseJudge
from kraft.encoder.blocks import Block, EncodedBlock, Forms, encode_block
from kraft.encoder.embedding import HELD_BYTES, Embedder
from kraft.encoder.levels import LEVELS, Level
from kraft.encoder.matches import Found, MatchFinder
from kraft.encoder.members import MemberIndex
from kraft.encoder.pieces import encode_pieces
from kraft.encoder.regions import models_memory, moved
from kraft.encoder.resuming import EarlierRun
from kraft.formats import tar
from kraft.formats.cutter import Cutter
from kraft.formats.recognise import recognise
from kraft.formats.regions import Allowance, Job, Member, Parser, Region
from kraft.models.lz77 import Matches
from kraft.models.piece import Bytes, Piece, Progress, no_progress, silenced
from kraft.support.spill import SpillStore
from kraft.support.workers import OrderedPool

if TYPE_CHECKING:
    from kraft.formats.lossy import Lossy

Sink = Callable[[Buffer], object]
_Coded = tuple[Forms, Forms | None]
"""A block given its base, and without the base unless that is known to pay."""

_STEP = 1 << 12
_SAMPLED_PART, _SMALLEST_SAMPLED = 16, 1 << 20


def check_level(level: int) -> int:
    if operator.index(level) not in LEVELS:
        raise ValueError(f"level must be from 1 to 9, not {level}")
    return operator.index(level)


def allowance_at(level: int) -> Allowance:
    """What the parsers of a stream may unpack."""
    return Allowance.full() if LEVELS[level].unpacks else Allowance()


@dataclass(frozen=True)
class _BlockCoder:
    """What the tasks of a `FrameWriter` call.

    It does not refer back to the writer, which so lets go of the caller's data once it is dropped.
    """

    level_number: int
    resources: Resources
    progress: Progress
    pool: OrderedPool[_Coded]
    embedder: Embedder | None
    judge: BaseJudge
    offers_base: bool = True

    @property
    def level(self) -> Level:
        return LEVELS[self.level_number]

    @property
    def job(self) -> Job:
        base, model, level = self.resources.base, self.resources.model, self.level
        counterpart = base.counterpart if base.files and self.offers_base else None
        images = model.image_coder(self.resources.threads) if model else None
        efforts = level.effort, level.pixel_effort
        return Job(*efforts, self.report, counterpart, self._nest, images)

    def report(self, done: int) -> None:
        self.pool.check()
        self.progress(done)

    def code(self, block: Block, found: Found, *, only: bool) -> _Coded:
        """The forms among which the frame chooses, for a block that may be its `only` one."""
        delta = self._forms(block, found.with_base, only=only)
        if not any(each.uses_base for each in delta):
            return delta, delta
        plain = dataclasses.replace(self, progress=silenced(self.progress), offers_base=False)
        if self.judge.accepted or (only and plain._start_costs_more(block, found, delta.usual)):
            return delta, None
        return delta, plain._forms(block, found.without_base, only=only)

    def _start_costs_more(self, block: Block, found: Found, delta: EncodedBlock) -> bool:
        """Whether a part of the block alone is longer than all of its delta, which saves time."""
        if block.regions or self.embedder or len(block.data) < _SMALLEST_SAMPLED:
            return False
        size, matches = len(block.data) // _SAMPLED_PART, found.without_base.copy()
        matches[:, 1] = matches[:, 1].clip(max=size)
        start = dataclasses.replace(block, data=block.data[:size])
        coded = self._encode(start, matches[matches[:, 0] < size])
        return coded.body_length > 1.1 * delta.body_length

    def _forms(self, block: Block, matches: Matches, *, only: bool) -> Forms:
        if not self.embedder:
            return Forms(usual := self._encode(block, matches), usual)
        resources, quiet = self.resources.with_model(None), silenced(self.progress)
        without_model = dataclasses.replace(self, resources=resources, progress=quiet)
        usual = without_model._encode(block, matches)
        if self.embedder.may_pay(usual, alone=only):
            return Forms(usual, self._encode(block, matches))
        self.report(len(block.data))
        return Forms(usual, usual)

    def _encode(self, block: Block, matches: Matches) -> EncodedBlock:
        return encode_block(block, matches, self._pieces, self.job, self.level, self.resources.base)

    def _pieces(self, data: Bytes, progress: Progress) -> list[Piece]:
        def plain(data: Bytes, progress: Progress) -> list[Piece]:
            return encode_pieces(data, self.level, progress)

        if model := self.resources.model:
            effort, threads = self.level.effort, self.resources.threads
            return model.encode_pieces(data, effort, plain, progress, threads)
        return plain(data, progress)

    def _nest(self, data: Bytes, parser: Parser[int], held: int, progress: Progress) -> bytes:
        parts: list[Buffer] = []
        with self.resources.lent(held) as inner:
            writer = FrameWriter(parts.append, self.level_number, inner, progress, parser=parser)
            writer.finish(data.data)
        return b"".join(parts)


class FrameWriter:
    """Writes one frame to `sink`. The bytes depend on the data and the level alone.

    After an exception the frame stays without its end, so that no reader takes it for whole.

    Attributes:
        uses_base: after `finish`, whether the frame needs its base, which must save 1%.
        repeats: takes the repeats that the caller knows of, before their bytes are written.
    """

    def __init__(
        self,
        sink: Sink,
        level: int,
        resources: Resources,
        progress: Progress = no_progress,
        lossy: "Lossy | None" = None,
        parser: Parser[int] | None = None,
        earlier: EarlierRun | None = None,
    ) -> None:
        """Without a `parser`, the data is recognised by its content, and a tar gets an index.

        The blocks that an `earlier` run has written are neither coded nor sent again.
        """
        self.failed = self.uses_base = False
        self._sink, self._resources, self._lossy = sink, resources, lossy
        level, base = check_level(level), resources.base
        settings = LEVELS[level]
        self._block_size = settings.block_size
        base.check_useful()
        self._pool: OrderedPool[_Coded] = OrderedPool(resources.threads, resources.turns)
        self._embedder = Embedder(resources.model) if resources.embed_model else None
        self._judge = BaseJudge()
        self._coder = _BlockCoder(
            level, resources, progress, self._pool, self._embedder, self._judge
        )
        self._index, self._earlier = MemberIndex(settings.effort), earlier
        stream = Member(allowance=allowance_at(level))
        parser = parser or tar.parse_stream(stream, recognise, self._index.contents)
        self._cutter, self._store = Cutter(self._block_size, parser), SpillStore()
        # A repeat of the input is no repeat of its approximation.
        searched = settings._replace(window=0) if lossy else settings
        self._finder = MatchFinder(searched, base, self._store, self._coder.report)
        self.repeats = self._finder.known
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
            self._store.spills = whole is None
            self._add_blocks(self._buffer[: self._filled] if whole is None else whole, final=True)
            for coded in self._pool.drain():
                self._choose_model(self._judge.take(*coded))
            self._choose_model(self._judge.flush())
            self._emit(self._embedder.flush() if self._embedder else [])
            self._emit(self._index.blocks(self._position))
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
        position, coder, lossy = self._position, self._coder, self._lossy
        self._position += len(data)
        only = self._only_block = last and not position
        if lossy:
            regions = lossy.choose(data, position, regions, last)
        memory, budget = self._reserve_memory(len(data), regions)
        # The search holds on to the oldest block of the window, so it is dropped once it has run.
        keep, *searches = self._finder.add_block(data, position, regions, last=last)
        if self._earlier and not only and self._reuse(self._earlier, data, keep):
            return

        # Any bits may be floats to a model, whatever the caller asks NumPy to raise.
        @np.errstate(all="ignore")
        def code() -> _Coded:
            found = searches.pop()()
            kept, typed = (
                lossy.apply(data, position, regions, coder.job) if lossy else (data, regions)
            )
            return coder.code(Block(kept, position, keep, typed, bool(lossy)), found, only=only)

        for coded in self._pool.submit(code, memory, budget, here=only):
            self._choose_model(self._judge.take(*coded))

    def _reuse(self, earlier: EarlierRun, data: Bytes, keep: int) -> bool:
        if not (found := earlier.take(data, keep, self._resources)):
            return False
        record, uses_base = found
        self._frame.accept(record)
        self.uses_base |= uses_base
        self._judge.accepted = self.uses_base
        self._coder.report(len(data))
        return True

    def _reserve_memory(self, size: int, regions: list[Region]) -> tuple[int, int]:
        """What the task of a block takes, and what all tasks may take together."""
        resources = self._resources
        # The block, its literals and its payloads, beside what the models take.
        memory = 3 * size + models_memory(size, regions, self._coder.level)
        memory += resources.model.memory(size) if resources.model else 0
        undecided = bool(self._embedder) + bool(resources.base.files)
        held = self._finder.memory + (0 if self._only_block else undecided * (HELD_BYTES + size))
        job = f"level {self._coder.level_number}"
        resources.require(memory + held, job, "raise the limit or choose a lower level")
        budget = resources.thread_budget - held
        # No finished block waits behind a slow one, so a kill costs one block for each thread.
        return max(memory, budget // resources.threads if self._earlier else 0), budget

    def _choose_model(self, blocks: list[Forms]) -> None:
        for forms in blocks:
            self._emit(self._embedder.take(*forms) if self._embedder else [forms.usual])

    def _emit(self, blocks: list[EncodedBlock]) -> None:
        alone = self._only_block and not self._index.covers(self._position)
        kind = Kind.ONLY_BLOCK if alone else Kind.BLOCK
        for block in blocks:
            head = Head(kind, self._frame.tag, self._frame.position, block.size, block.body_length)
            self.uses_base |= block.uses_base
            self._frame.add_block(head, block.content_check)
            self._send(seal(head, block.body))

    def _send(self, parts: list[Buffer]) -> None:
        for part in parts:
            self._sink(part)
