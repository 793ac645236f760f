"""The gzip format of RFC 1952, whose members make one file."""

import dataclasses

from kraft.formats import deflated
from kraft.formats.regions import Member, Parser, Recogniser
from kraft.transforms.deflate.streams import Check

_SIGNATURE = b"\x1f\x8b\x08"
_FLAGS, _FIXED_BYTES = 3, 10
_HAS_CHECK, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_HEADER_PEEKS = 1 << 12, 1 << 18
_LATER = deflated.Wrapper(Check.GZIP)
_FIRST = _LATER._replace(takes_check=False)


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
    member = dataclasses.replace(member, name=member.name.removesuffix(".gz"))
    position, series = member.start, deflated.Series()
    while length := (yield from _read_header(member, position)):
        # A file of one member needs no run, which only pays for many checks.
        wrapper = _FIRST if position == member.start else _LATER
        stream = member.at(position + length)
        position, ended = yield from deflated.parse(stream, recognise, wrapper, series)
        if not ended:
            break
    return min(position, member.stop)
