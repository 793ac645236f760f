"""AIFF and AIFF-C: chunks, of which `COMM` describes the frames in `SSND`."""

import struct

from kraft.formats.regions import Member, Parser, Recogniser
from kraft.formats.sound import Frame, frames

_FIRST_CHUNK, _MOST_CHUNKS = 12, 256
_CHUNK, _COMMON = struct.Struct(">4sI"), struct.Struct(">H4xH10x4s")
_ENCODINGS = {
    **dict.fromkeys([b"\0\0\0\0", b"none", b"twos", b"in24", b"in32"], ">i"),
    **dict.fromkeys([b"fl32", b"fl64"], ">f"),
    b"sowt": "<i",
    b"raw ": ">u",
}


def _frame(body: bytes) -> Frame | None:
    channels, bits, encoding = _COMMON.unpack(body.ljust(_COMMON.size, b"\0"))
    letters = _ENCODINGS.get(encoding.lower())
    return Frame(channels, letters[0], letters[1], -(-bits // 8)) if letters else None


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    position, frame = member.start + _FIRST_CHUNK, None
    for _ in range(_MOST_CHUNKS):
        chunk = yield from member.peek(position, _CHUNK.size + _COMMON.size)
        if len(chunk) < _CHUNK.size:
            break
        (name, size), body = _CHUNK.unpack_from(chunk), chunk[_CHUNK.size :]
        if name == b"COMM":
            frame = _frame(body[:size])
        elif name == b"SSND":
            skipped = 8 + int.from_bytes(body[:4], "big")
            start = position + _CHUNK.size + skipped
            return (yield from frames(member, start, size - skipped, frame)) if frame else position
        position += _CHUNK.size + size + size % 2
    return position
