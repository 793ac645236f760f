"""The gzip format of RFC 1952. Headers and trailers stay plain bytes."""

import dataclasses

from kraft.formats import deflated
from kraft.formats.regions import Member, Parser, Recogniser

_SIGNATURE = b"\x1f\x8b\x08"
_FLAGS, _FIXED_BYTES, _TRAILER_BYTES = 3, 10, 8
_HAS_CHECK, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_HEADER_PEEKS = 1 << 12, 1 << 18


def _header_length(start: bytes) -> int | None:
    if len(start) < _FIXED_BYTES or not start.startswith(_SIGNATURE):
        return None
    flags, length = start[_FLAGS], _FIXED_BYTES
    if flags & _HAS_EXTRA:
        length += 2 + int.from_bytes(start[length : length + 2], "little")
    for text in _HAS_NAME, _HAS_COMMENT:
        if flags & text and not (length := start.find(b"\0", length) + 1):
            return None
    return length + 2 * bool(flags & _HAS_CHECK)


def _read_header(member: Member, position: int) -> Parser[int | None]:
    for count in _HEADER_PEEKS:
        start = yield from member.peek(position, count)
        if (length := _header_length(start)) or not start.startswith(_SIGNATURE):
            break
    return length


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    position, name, series = member.start, member.name.removesuffix(".gz"), deflated.Series()
    while length := (yield from _read_header(member, position)):
        stream = dataclasses.replace(member, start=position + length, name=name)
        position, ended = yield from deflated.parse(stream, recognise, series)
        if not ended:
            break
        position += _TRAILER_BYTES
    return min(position, member.stop)
