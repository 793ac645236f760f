"""Deflate streams inside other formats, opened so that their content gets its own model.

A stream that is too large to open whole is cut where a block ends on a byte boundary. A part
becomes a stream of its own between two stored blocks: the 32 KiB before it, and an empty last one.
"""

import struct
import zlib
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kraft.formats.packed import Packed, Unpacked, family
from kraft.formats.regions import (
    LONGEST,
    MAX_UNPACKED,
    UNPACKED_PER_BYTE,
    Member,
    Parser,
    Recogniser,
)
from kraft.formats.signatures import SIGNATURE_BYTES, format_of
from kraft.models.piece import Bytes, Codec, Progress
from kraft.support.wire import Fields, varints

_FIRST_PEEK, _INFLATE_STEP = 1 << 12, 1 << 20
_WINDOW = 1 << 15
_PART_PEEK, _PART_CONTENT = 8 << 20, 16 << 20
_LAST_BLOCK = b"\x01\x00\x00\xff\xff"
_SHORTEST = 64
"""A shorter stream gains too little for the fixed time that each one takes."""
_WORTHWHILE = 0.95
"""What deflate left at more than this share of its size is packed already."""


def _completed(part: bytes | memoryview, history: bytes, goes_on: bool) -> Bytes:
    first = (
        struct.pack("<BHH", 0, len(history), ~len(history) & 0xFFFF) + history if history else b""
    )
    return np.frombuffer(b"".join([first, part, _LAST_BLOCK * goes_on]), np.uint8)


def _nothing(member: Member) -> Parser[int]:
    yield from ()
    return member.start


@dataclass(frozen=True)
class _Stream(Packed):
    recognise: Recogniser
    history: bytes = b""
    goes_on: bool = False
    codec: ClassVar[Codec] = Codec.DEFLATE

    def unpack(self, data: Bytes, progress: Progress) -> Unpacked | None:
        from kraft.transforms.deflate import streams

        stream = _completed(data.data, self.history, self.goes_on)
        content, _ = streams.inflate(stream, self.content_size) or (None, 0)
        if (
            content is None
            or (record := streams.describe(stream, content, progress=progress)) is None
        ):
            return None
        behind = len(_LAST_BLOCK) * self.goes_on
        note = varints(2 * (len(stream) - len(data) - behind) + self.goes_on) + record
        return Unpacked(content, note, _nothing if self.history else self.recognise)


def repack(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    from kraft.transforms.deflate import streams

    ahead, goes_on = divmod(note.number("length of a stream's history", 0, 4 * _WINDOW), 2)
    behind = len(_LAST_BLOCK) * goes_on
    stream = streams.rebuild(content, note.rest(), ahead + most + behind, progress)
    return stream[ahead : len(stream) - behind]


@dataclass
class _Survey:
    """What inflating found, before it reached the stream's end, a fault or a limit."""

    length: int = 0
    content_size: int = 0
    start: bytes = b""
    ended: bool = False

    @property
    def worthwhile(self) -> bool:
        shrank = self.length <= _WORTHWHILE * self.content_size
        return self.length >= _SHORTEST and (shrank or bool(format_of(self.start)))


def _survey(member: Member, most: int) -> Parser[_Survey]:
    inflater, found, count = zlib.decompressobj(-15), _Survey(), _FIRST_PEEK
    while not found.ended and found.length < LONGEST:
        if not (fresh := (yield from member.peek(member.start, count))[found.length :]):
            break
        count *= 4
        # In slices, since each call copies the input that it leaves.
        for at in range(0, len(fresh), 16 * _FIRST_PEEK):
            pending = fresh[at : at + 16 * _FIRST_PEEK]
            found.length += len(pending)
            while not inflater.eof and found.content_size <= most:
                try:
                    content = inflater.decompress(pending, _INFLATE_STEP)
                except zlib.error:
                    return found
                pending = inflater.unconsumed_tail
                found.start += content[: SIGNATURE_BYTES - len(found.start)]
                found.content_size += len(content)
                if len(content) < _INFLATE_STEP:
                    break
            if found.content_size > most:
                return found
            if inflater.eof:
                found.length, found.ended = found.length - len(inflater.unused_data), True
                break
    return found


def _parts(member: Member, recognise: Recogniser) -> Parser[tuple[int, bool]]:
    from kraft.transforms.deflate import streams

    position, history, goes_on = member.start, b"", True
    while goes_on:
        window = yield from member.peek(position, _PART_PEEK)
        length, goes_on = streams.whole_blocks(np.frombuffer(window, np.uint8), _PART_CONTENT)
        most = min(member.allowance.left(position + length), MAX_UNPACKED)
        inflated = length and streams.inflate(_completed(window[:length], history, goes_on), most)
        if not inflated:
            return position, False
        content = inflated[0]
        member.allowance.spend(len(content))
        yield _Stream(
            position, position + length, len(content), member, recognise, history, goes_on
        )
        position, history = position + length, content[-_WINDOW:].tobytes()
    return position, True


def parse(member: Member, recognise: Recogniser) -> Parser[tuple[int, bool]]:
    """Parse the stream that `member` starts with. Return how far that got, and if it is its end."""
    most = min(member.allowance.left(member.start), MAX_UNPACKED)
    if most <= 0:
        return member.start, False
    found = yield from _survey(member, most)
    too_large = found.content_size > most or found.length >= LONGEST
    if (
        not found.ended
        and too_large
        and found.worthwhile
        and found.content_size <= UNPACKED_PER_BYTE * found.length
    ):
        return (yield from _parts(member, recognise))
    member.allowance.spend(found.content_size)
    if not found.ended:
        return member.start, False
    stop = member.start + found.length
    if found.worthwhile:
        yield _Stream(member.start, stop, found.content_size, member, recognise)
    return stop, True


FAMILY = family(repack)
