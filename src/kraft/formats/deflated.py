"""Find where a deflate stream inside another format ends, and whether it is worth opening."""

import zlib
from dataclasses import dataclass

import numpy as np

from kraft.formats.packed import Packed
from kraft.formats.recognise import SIGNATURE_BYTES, format_of
from kraft.formats.regions import (
    LONGEST,
    MAX_UNPACKED,
    UNPACKED_PER_BYTE,
    Member,
    Parser,
    Recogniser,
)
from kraft.models.piece import Codec
from kraft.transforms.deflate.transform import WINDOW, Extent, completed

_FIRST_PEEK, _INFLATE_STEP = 1 << 12, 1 << 20
_PART_PEEK, _PART_CONTENT = 8 << 20, 16 << 20
_SHORTEST = 64
"""A shorter stream gains too little for the fixed time that each one takes."""
_WORTHWHILE = 0.95
"""What deflate left at more than this share of its size is packed already."""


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
    from kraft.transforms.deflate import reconstruction

    position, history, goes_on = member.start, b"", True
    while goes_on:
        window = yield from member.peek(position, _PART_PEEK)
        length, goes_on = reconstruction.whole_blocks(
            np.frombuffer(window, np.uint8), _PART_CONTENT
        )
        most = min(member.allowance.left(position + length), MAX_UNPACKED)
        inflated = length and reconstruction.inflate(
            completed(window[:length], history, goes_on), most
        )
        if not inflated:
            return position, False
        content = inflated[0]
        member.allowance.spend(len(content))
        extent, parser = Extent(len(content), history, goes_on), None if history else recognise
        yield Packed(
            position, position + length, Codec.DEFLATE, extent, len(content), member, parser
        )
        position, history = position + length, content[-WINDOW:].tobytes()
    return position, True


@dataclass
class Series:
    """Streams whose contents make one file. If its format is known, a gap would spoil it."""

    count: int = 0
    known: bool = False


def parse(
    member: Member, recognise: Recogniser, series: Series | None = None
) -> Parser[tuple[int, bool]]:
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
    size = found.content_size
    if found.worthwhile or (size and series and series.known):
        continues = bool(series and series.count)
        yield Packed(
            member.start, stop, Codec.DEFLATE, Extent(size), size, member, recognise, continues
        )
    if series:
        series.known |= not series.count and bool(format_of(found.start))
        series.count += 1
    return stop, True
