"""Tar archives: v7, ustar, GNU and pax. Headers and padding stay plain bytes."""

import re

from kraft.formats.recognise import is_tar_header
from kraft.formats.regions import Member, Named, Parser, Recogniser

_RECORD = 512
_NAME, _SIZE, _KIND = slice(0, 100), slice(124, 136), 156
_MAGIC, _PREFIX = slice(257, 263), slice(345, 500)
_FILES, _WITHOUT_DATA = b"0\x007", b"123456"
_PAX, _LONG_NAME, _LONG_LINK, _SPARSE = b"xLKS"
# Where a sparse file's header, and each record of extents after it, says that another follows.
_HEADER_GOES_ON, _EXTENTS_GO_ON = 482, 504
_PAX_FIELD = re.compile(rb"^\d+ (size(?==\d{1,19}$)|path)=(.*)$", re.MULTILINE)
_LONGEST_PAX = 1 << 16
_MOST_PADDING = 64 * _RECORD


def _number(field: bytes) -> int | None:
    """Octal digits, none for zero, or the big-endian form that GNU tar uses from 8 GiB on."""
    if field[:1] == b"\x80":
        return int.from_bytes(field[1:], "big")
    digits = re.fullmatch(rb" *+([0-7]*+)[ \0]*", field)
    return int(digits[1] or b"0", 8) if digits else None


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _name(header: bytes) -> bytes:
    prefix = _text(header[_PREFIX]) if header[_MAGIC] == b"ustar\0" else b""
    return prefix + b"/" * bool(prefix) + _text(header[_NAME])


def _after_extents(member: Member, header: bytes, position: int) -> Parser[int]:
    goes_on = header[_KIND] == _SPARSE and header[_HEADER_GOES_ON]
    while goes_on:
        record = yield from member.peek(position, _RECORD)
        goes_on, position = len(record) == _RECORD and record[_EXTENTS_GO_ON], position + _RECORD
    return position


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    position, given = member.start, dict[bytes, bytes]()
    while is_tar_header(header := (yield from member.peek(position, _RECORD))):
        kind, size = header[_KIND], _number(header[_SIZE])
        if kind not in (_PAX, _LONG_NAME, _LONG_LINK):
            size = int(given[b"size"]) if b"size" in given else size
            name, given = (given.get(b"path") or _name(header)).decode(errors="replace"), {}
        if (size := 0 if kind in _WITHOUT_DATA else size) is None:
            return position
        start = yield from _after_extents(member, header, position + _RECORD)
        if kind in _FILES or kind == _SPARSE:
            file = member.inner(start, start + size, name)
            yield Named(file.start, file.stop, name)
            yield from recognise(file)
        elif kind in (_PAX, _LONG_NAME):
            text = yield from member.peek(start, min(size, _LONGEST_PAX))
            given |= dict(_PAX_FIELD.findall(text)) if kind == _PAX else {b"path": _text(text)}
        position = start + size + -size % _RECORD
    end = position + _MOST_PADDING
    while header == bytes(_RECORD) and (position := position + _RECORD) < end:
        header = yield from member.peek(position, _RECORD)
    return position
