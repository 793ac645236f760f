"""Regions that are coded by what they hold: the content of each, and a note on how it was packed.

The contents and then the notes of many regions are joined and compressed as a frame of their own.
So each content is recognised like a file, small ones share a model, and large ones use threads.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from kraft.errors import CorruptError
from kraft.formats.regions import Job, Member, Parser, Region
from kraft.models.piece import Bytes, Codec, Piece, Progress, scaled
from kraft.models.spans import Span, size_of
from kraft.models.table import Context, Family, StoredPiece, too_deep
from kraft.models.table import Unnest as Unnest
from kraft.support.wire import Fields, varints

_JOINED_BYTES = 64 << 20
_MAX_REGIONS = 1 << 13
_MAX_JOINED = 1 << 29
_GREATEST_GROWTH = 10_000
"""Deflate packs at most 1,032 bytes into one, and each may be 8 pixels."""
_REACH = 64 << 20
_DEFLATE_MEMORY = 4 << 20
_MISFIT = "what a piece holds does not pack to its size"

Repack = Callable[[Bytes, Fields, int, Progress], Bytes]
"""From a content, its note and the most bytes allowed, to the bytes of its region."""


@dataclass(frozen=True)
class Unpacked:
    content: Bytes
    note: bytes
    parse: Callable[[Member], Parser[object]]
    """Finds the regions of the content."""


def _memory(size: int, content: int) -> int:
    """The joined contents, and the copies, tokens and samples of one of them."""
    return _DEFLATE_MEMORY + 8 * size + 7 * content


@dataclass(frozen=True)
class Packed(Region):
    """A subclass says how to unpack its format."""

    content_size: int
    member: Member
    """The file that it is, or starts."""
    codec: ClassVar[Codec]
    reports_progress: ClassVar[bool] = True

    def unpack(self, data: Bytes, progress: Progress) -> Unpacked | None:
        """What `data` holds, if it is verified to pack into the same bytes again."""
        raise NotImplementedError

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        batch: list[tuple[Packed, Unpacked]] = []
        size = 0
        for region in regions:
            if batch and size + region.content_size > _JOINED_BYTES:
                yield from cls._encode(batch, job)
                batch, size = [], 0
            if unpacked := region.unpack(data[region.start : region.stop], job.progress):
                batch.append((region, unpacked))
                size += len(unpacked.content)
        if batch:
            yield from cls._encode(batch, job)

    @classmethod
    def _encode(cls, batch: Sequence[tuple["Packed", Unpacked]], job: Job) -> Iterator[Piece]:
        spans = [(region.start, region.stop) for region, _ in batch]
        packed = size_of(spans)
        notes = b"".join(
            varints(len(each.content), len(each.note)) + each.note for _, each in batch
        )
        joined = np.concatenate(
            [*(each.content for _, each in batch), np.frombuffer(notes, np.uint8)]
        )
        if len(joined) > _most_joined(packed):
            return

        def parse() -> Parser[int]:
            start, allowance = 0, batch[0][0].member.allowance.inside(packed)
            for region, each in batch:
                stop = start + len(each.content)
                yield from each.parse(
                    Member(start, stop, region.member.name, region.member.depth + 1, allowance)
                )
                start = stop
            return start

        frame = job.nest(
            joined, parse(), _memory(packed, len(joined)), scaled(job.progress, len(joined), packed)
        )
        yield Piece(cls.codec, spans, varints(len(joined) - len(notes), len(notes)) + frame)

    def memory(self) -> int:
        return _memory(self.stop - self.start, self.content_size)

    def reach(self) -> int:
        return _REACH


def _most_joined(size: int) -> int:
    return min(_GREATEST_GROWTH * size, _MAX_JOINED)


class Payload(NamedTuple):
    """A frame of `total` bytes: `contents` bytes of contents, and then their notes."""

    contents: int
    total: int
    frame: memoryview

    @classmethod
    def read(cls, payload: memoryview, size: int) -> Self:
        fields, most = Fields(payload), _most_joined(size)
        contents = fields.number("size of the contents", 0, most)
        notes = fields.number("size of the notes", 1, most - contents)
        return cls(contents, contents + notes, fields.rest())

    def regions(self, joined: Bytes) -> Iterator[tuple[Span, Fields]]:
        """For each region, where its content lies in the decoded frame, and its note."""
        notes, stop = Fields(joined[self.contents :].data), 0
        for _ in range(_MAX_REGIONS):
            start, stop = stop, stop + notes.number("size of a content", 0, self.contents - stop)
            yield (start, stop), Fields(notes.sized("a note"))
            if not notes.remaining:
                return
        raise CorruptError(_MISFIT)


def _decoding_memory(piece: StoredPiece) -> int:
    """Beside that of the frame's own blocks, which are checked as they are read."""
    return _memory(piece.size, Payload.read(piece.payload, piece.size).total)


def family(repack: Repack) -> Family:
    """Its costs are those of the frame inside, which the explanation walks itself."""
    return Family(functools.partial(_decode, repack), _decoding_memory, too_deep)


def _decode(repack: Repack, piece: StoredPiece, context: Context) -> Bytes:
    payload, size, progress, unnest = piece.payload, piece.size, context.progress, context.unnest
    stored = Payload.read(payload, size)
    through_frame = scaled(progress, len(stored.frame), size)
    joined = unnest(stored.frame, stored.total, _memory(size, stored.total), through_frame)
    result, filled = np.empty(size, np.uint8), 0
    for (start, stop), note in stored.regions(joined):
        region = repack(joined[start:stop], note, size - filled, progress)
        if len(region) > size - filled:
            raise CorruptError(_MISFIT)
        result[filled : filled + len(region)] = region
        filled += len(region)
    if filled != size:
        raise CorruptError(_MISFIT)
    return result
