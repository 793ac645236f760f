"""Zip archives, read from their local headers, since a pipe shows the directory too late."""

import dataclasses
import struct
from typing import NamedTuple

from kraft.formats import deflated
from kraft.formats.pytorch import Storages
from kraft.formats.regions import UNKNOWN_END, Member, Named, Parser, Recogniser

STORED, _DEFLATED = 0, 8

_HEADER = struct.Struct("<4s2xHH8xIIHH")
_USUAL_HEADER = 256
_SIGNATURE, _DESCRIPTOR = b"PK\x03\x04", b"PK\x07\x08"
_ENCRYPTED, _SIZE_FOLLOWS = 1, 8
_ZIP64_FIELD, _ZIP64_SIZE = 1, 0xFFFFFFFF
# The longer comes first, since its last size may spell a signature.
_DESCRIPTOR_LENGTHS = 24, 16
# The records after the members: the fixed bytes of each, and the lengths of what follows them.
_DIRECTORY = {
    b"PK\x01\x02": struct.Struct("<28xHHH12x"),
    b"PK\x06\x06": struct.Struct("<4xQ"),
    b"PK\x06\x07": struct.Struct("<20x"),
    b"PK\x05\x06": struct.Struct("<20xH"),
}
_LONGEST_FIXED = max(each.size for each in _DIRECTORY.values())
_SEARCH_STEP = 1 << 16


class Entry(NamedTuple):
    content: Member
    """Without an end of its own, if the size follows the data."""
    method: int
    flags: int


def _zip64_size(extra: bytes) -> int | None:
    """The stored size, which follows the original size in the Zip64 field."""
    position = 0
    while position + 20 <= len(extra):
        kind, length, _, size = struct.unpack_from("<HHQQ", extra, position)
        if kind == _ZIP64_FIELD:
            return int(size)
        position += 4 + length
    return None


def read_entry(archive: Member, position: int) -> Parser[Entry | None]:
    header = yield from archive.peek(position, _USUAL_HEADER)
    if len(header) < _HEADER.size or not header.startswith(_SIGNATURE):
        return None
    _, flags, method, size, _, name_length, extra_length = _HEADER.unpack_from(header)
    if (length := _HEADER.size + name_length + extra_length) > _USUAL_HEADER:
        header = yield from archive.peek(position, length)
    rest = header[_HEADER.size : length]
    if flags & _SIZE_FOLLOWS:
        size = UNKNOWN_END
    elif size == _ZIP64_SIZE and (size := _zip64_size(rest[name_length:])) is None:
        return None
    start = position + length
    name = rest[:name_length].decode(errors="replace")
    return Entry(archive.inner(start, start + size, name), method, flags)


def _find_descriptor(archive: Member, start: int, position: int) -> Parser[tuple[int, int]]:
    """Where the record that ends the data at `start` starts and stops, from `position` on."""
    overlap, step = max(_DESCRIPTOR_LENGTHS) + len(_SIGNATURE), _USUAL_HEADER
    while window := (yield from archive.peek(position, step + overlap)):
        at = -1
        while 0 <= (at := window.find(_DESCRIPTOR, at + 1)) < step:
            size = int.from_bytes(window[at + 8 : at + 12], "little")
            if size == (position + at - start) & 0xFFFFFFFF:
                for length in _DESCRIPTOR_LENGTHS:
                    if window.startswith((_SIGNATURE, *_DIRECTORY), at + length):
                        return position + at, position + at + length
        position, step = position + step, _SEARCH_STEP
    return position, position


def _after_directory(archive: Member, position: int) -> Parser[int]:
    while True:
        record = yield from archive.peek(position, _LONGEST_FIXED)
        if not (fixed := _DIRECTORY.get(record[:4])) or len(record) < fixed.size:
            return position
        position += fixed.size + sum(fixed.unpack_from(record))


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    position, storages = member.start, Storages()
    while entry := (yield from read_entry(member, position)):
        content, position = entry.content, entry.content.start
        if entry.method == STORED and not entry.flags & _ENCRYPTED:
            parse_content = storages.parse if storages.knows(content) else recognise
            mark = _DESCRIPTOR if entry.flags & _SIZE_FOLLOWS else b""
            position = yield from parse_content(dataclasses.replace(content, end_mark=mark))
        elif entry.method == _DEFLATED and not entry.flags & _ENCRYPTED:
            position, _ = yield from deflated.parse(content, recognise)
        if entry.flags & _SIZE_FOLLOWS:
            stop, position = yield from _find_descriptor(member, content.start, position)
        else:
            stop = position = content.stop
        yield Named(content.start, min(stop, member.stop), content.name)
    return (yield from _after_directory(member, position))
