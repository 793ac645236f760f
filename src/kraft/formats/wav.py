"""WAV, with RIFX and RF64: chunks, of which `fmt ` describes the frames in `data`."""

import struct

from kraft.formats.regions import Member, Parser, Recogniser
from kraft.formats.sound import Frame, frames

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_FIRST_CHUNK, _LONGEST_FORMAT, _MOST_CHUNKS = 12, 40, 256
_UNKNOWN_SIZE = 0xFFFFFFFF


def _frame(body: bytes, order: str) -> Frame | None:
    tag, channels, size, subformat = struct.unpack_from(f"{order}HH8xH10xH", body.ljust(26, b"\0"))
    tag = subformat if tag == _EXTENSIBLE else tag
    if tag not in (_PCM, _FLOAT) or not channels or size % channels:
        return None
    kind = "f" if tag == _FLOAT else "u" if size == channels else "i"
    return Frame(channels, order, kind, size // channels)


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    order = ">" if (yield from member.peek(member.start, 4)) == b"RIFX" else "<"
    position, frame, long_size = member.start + _FIRST_CHUNK, None, member.stop
    for _ in range(_MOST_CHUNKS):
        chunk = yield from member.peek(position, 8 + _LONGEST_FORMAT)
        if len(chunk) < 8:
            break
        (name, size), body = struct.unpack_from(f"{order}4sI", chunk), chunk[8:]
        if name == b"fmt ":
            frame = _frame(body[:size], order)
        elif name == b"ds64":
            long_size = int.from_bytes(body[8:16], "little") or long_size
        elif name == b"data":
            size = long_size if size in (0, _UNKNOWN_SIZE) else size
            return (yield from frames(member, position + 8, size, frame)) if frame else position
        position += 8 + size + size % 2
    return position
