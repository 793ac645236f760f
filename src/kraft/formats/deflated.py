"""Find where a deflate stream inside another format ends, and whether it is worth opening."""

import dataclasses
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kraft.formats.packed import JOINED_BYTES, Packed
from kraft.formats.recognise import SIGNATURE_BYTES, format_of
from kraft.formats.regions import (
    LONGEST,
    MAX_UNPACKED,
    UNPACKED_PER_BYTE,
    Job,
    Member,
    Parser,
    Recogniser,
    Region,
)
from kraft.models.piece import Bytes, Codec, Piece
from kraft.transforms.deflate.settings import WINDOW
from kraft.transforms.deflate.streams import Check, Extent, Stream, completed

_FIRST_PEEK, _SLICE, _INFLATE_STEP = 1 << 12, 1 << 16, 1 << 20
_PART_PEEK, _PART_CONTENT = 8 << 20, 16 << 20
_SMALL = 1 << 12
"""Deflate had little to learn from in a shorter stream, so it gains from its neighbours."""
# Only whole regions are deduplicated, taken from a base or explained, so runs are kept short.
_LONGEST_IN_RUN, _LONGEST_GAP, _LONGEST_RUN = 1 << 11, 1 << 8, 1 << 16
_SHORTEST_ALONE = 64
LENGTH_BYTES = 5


@dataclass(frozen=True)
class Run(Packed):
    """Streams that follow each other closely. The `hint` lists each with its start in the run."""

    is_file: bool
    """Whether its content starts like a known format."""
    series_room: int
    """If its last stream goes on with the file of the one before, the most that they may hold."""

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        if sum(each.stop - each.start for each in regions) < _SHORTEST_ALONE:
            return iter(())
        if all(each.is_bare for each in regions):
            regions = [
                dataclasses.replace(each, codec=Codec.DEFLATE, hint=each.hint[0][1].extent)
                for each in regions
            ]
        return super().encode_all(regions, data, job)

    @property
    def is_bare(self) -> bool:
        return len(self.hint) == 1 and not self.hint[0][1].check and not self.hint[0][1].holes

    def extended(self, following: Region) -> Region | None:
        if not isinstance(following, Run):
            return None
        size, (_, stream) = self.content_size + following.content_size, following.hint[0]
        if size > (following.series_room or JOINED_BYTES):
            return None
        if not following.series_room and (
            self.is_file
            or following.is_file
            or max(self.hint[-1][1].length, stream.length) > _LONGEST_IN_RUN
            or following.start - self.stop > _LONGEST_GAP
            or following.stop - self.start > _LONGEST_RUN
        ):
            return None
        self.hint.append((following.start - self.start, stream))
        held = self.hint, size, self.member, self.parse
        return Run(
            self.start, following.stop, self.codec, *held, self.is_file, following.series_room
        )

    def may_end_block(self) -> bool:
        return not self.series_room


def chunk_length(field: bytes | memoryview) -> int:
    """A length as `pg_dump` writes it: a sign of 0, and four bytes. Zero if it is none."""
    return int.from_bytes(field[1:], "little") if len(field) == LENGTH_BYTES and not field[0] else 0


class Chunks(NamedTuple):
    """A stream may be cut into chunks of up to `longest` bytes, each after its length."""

    longest: int = 0
    first: int = 0
    """How much of the current chunk is left."""

    def joined(self, window: bytes) -> tuple[bytes, list[int]]:
        """`window` without the lengths, and where in that they were, or the next would be."""
        if not self.longest:
            return window, []
        parts, cuts, position = [window[: self.first]], list[int](), self.first
        while True:
            cut = position - LENGTH_BYTES * len(cuts)
            if position + LENGTH_BYTES > len(window):
                return b"".join(parts), [*cuts, cut]
            length = chunk_length(window[position : position + LENGTH_BYTES])
            if not 0 < length <= self.longest:
                return b"".join([*parts, window[position:]]), cuts
            cuts.append(cut)
            position += LENGTH_BYTES + length
            parts.append(window[position - length : position])


class Wrapper(NamedTuple):
    """What the format around a stream says of it."""

    check: Check = Check.NONE
    takes_check: bool = True
    """Whether a check that is right becomes part of the region."""
    window: int = WINDOW
    chunks: Chunks = Chunks()


_BARE = Wrapper()


def _stream(length: int, cuts: list[int], extent: Extent, check: Check = Check.NONE) -> Stream:
    """The first `length` bytes of what `Chunks.joined` gave, as they lie in the file."""
    if not cuts:
        return Stream(length, extent, check)
    starts = [cut + LENGTH_BYTES * n for n, cut in enumerate(cuts) if cut < length]
    holes = [(start, start + LENGTH_BYTES) for start in starts]
    return Stream(length + LENGTH_BYTES * len(holes), extent, check, holes)


class _Survey:
    """What inflating found, before it reached the stream's end, a fault or a limit."""

    def __init__(self, check: Check, most: int) -> None:
        self.length = self.content_size = 0
        self.start = self.after = b""
        self.cuts: list[int] = []
        self.too_large = False
        self.total: int | None = None
        self.inflater, self._check, self._most = zlib.decompressobj(-15), check, most

    def feed(self, window: bytes) -> bool:
        """Inflate more of the stream that `window` starts with. False at a fault or the limit."""
        inflater = self.inflater
        # In slices, since each call copies the input that it leaves.
        while not inflater.eof and (pending := window[self.length : self.length + _SLICE]):
            self.length += len(pending)
            while not inflater.eof:
                try:
                    content = inflater.decompress(pending, _INFLATE_STEP)
                except zlib.error:
                    self.content_size += _SMALL  # For what it may have inflated before the fault.
                    return False
                self.start += content[: SIGNATURE_BYTES - len(self.start)]
                self.content_size += len(content)
                self.total = self._check.summed(content, self.total)
                if self.content_size > self._most:
                    self.too_large = True
                    return False
                if len(content) < _INFLATE_STEP:
                    break
                pending = inflater.unconsumed_tail
            self.length -= len(inflater.unused_data)
        return True

    @property
    def shrank(self) -> bool:
        """Whether by a twentieth, or less if it is short. Otherwise it is packed already."""
        return self.length <= min(0.95 * self.content_size + _SMALL, 0.995 * self.content_size)


def _survey(member: Member, most: int, wrapper: Wrapper) -> Parser[_Survey]:
    found, count, check_size = _Survey(wrapper.check, most), _FIRST_PEEK, wrapper.check.size
    while True:
        peeked = yield from member.peek(member.start, count)
        window, found.cuts = wrapper.chunks.joined(peeked)
        if not found.feed(window):
            return found
        found.after = window[found.length : found.length + check_size]
        if len(peeked) < count or (found.inflater.eof and len(found.after) == check_size):
            return found
        if (count := 4 * count) > LONGEST:
            found.too_large = True
            return found


def _parts(member: Member, recognise: Recogniser, wrapper: Wrapper) -> Parser[tuple[int, bool]]:
    from kraft.transforms.deflate import reconstruction

    position, history, goes_on, chunks = member.start, b"", True, wrapper.chunks
    while goes_on:
        window, cuts = chunks.joined((yield from member.peek(position, _PART_PEEK)))
        length, goes_on = reconstruction.whole_blocks(
            np.frombuffer(window, np.uint8), _PART_CONTENT
        )
        most = min(member.allowance.left(position + length), MAX_UNPACKED)
        inflated = length and reconstruction.inflate(
            completed(window[:length], history, goes_on), most
        )
        if not inflated:
            return position, False
        size = len(content := inflated[0])
        member.allowance.spend(size)
        stream = _stream(length, cuts, Extent(size, history, goes_on, wrapper.window))
        held = [(0, stream)], size, member, recognise
        yield Run(position, position + stream.length, Codec.DEFLATE_RUNS, *held, True, 0)
        ahead = [cut - length for cut in cuts if cut >= length]
        chunks = Chunks(chunks.longest, ahead[0]) if ahead else Chunks()
        position, history = position + stream.length, content[-WINDOW:].tobytes()
    return position + wrapper.check.size, True


@dataclass
class Series:
    """Streams whose contents make one file. If its format is known, a gap would spoil it."""

    room: int = 0
    """The most that one region of them may hold, or 0 while the last one was not opened."""


def parse(
    member: Member, recognise: Recogniser, wrapper: Wrapper = _BARE, series: Series | None = None
) -> Parser[tuple[int, bool]]:
    """Parse the stream that `member` starts with, and the check after it.

    Return how far that got, and whether it is the end.
    """
    start, check = member.start, wrapper.check
    if (most := min(member.allowance.left(start), MAX_UNPACKED)) <= 0:
        return start, False
    found = yield from _survey(member, most, wrapper)
    size, room = found.content_size, series.room if series else 0
    is_file = room == MAX_UNPACKED or (not room and bool(format_of(found.start)))
    if found.too_large and (found.shrank or is_file) and size <= UNPACKED_PER_BYTE * found.length:
        if series:
            series.room = 0
        return (yield from _parts(member, recognise, wrapper))
    member.allowance.spend(size)
    if found.too_large or not found.inflater.eof:
        return start, False
    sound = found.after == check.spelled(found.total or 0, size)
    # Nothing else tells a zlib stream from bytes that only look like one.
    if not sound and check is Check.ZLIB:
        return start, False
    taken = check if sound and wrapper.takes_check else Check.NONE
    stream = _stream(
        found.length + taken.size, found.cuts, Extent(size, b"", False, wrapper.window), taken
    )
    opens = found.shrank or is_file or found.length < _SMALL
    if opens and size:
        held = [(0, stream)], size, member, recognise
        yield Run(start, start + stream.length, Codec.DEFLATE_RUNS, *held, is_file, room)
    if series and size:
        series.room = (MAX_UNPACKED if is_file else JOINED_BYTES) * opens
    return start + stream.length + check.size - taken.size, True
