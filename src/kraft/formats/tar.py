"""Tar archives: v7, ustar, GNU and pax. Headers and padding stay plain bytes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kraft.formats.recognise import is_tar_header
from kraft.formats.regions import Member, Named, Parser, Recogniser

RECORD = 512
TYPES = "file", "hardlink", "symlink", "character device", "block device", "directory", "fifo"
"""By the digits that stand for them in a header."""
LARGEST_NUMBER = (1 << 62) - 1

_NAME, _MODE, _SIZE, _TIME = slice(0, 100), slice(100, 108), slice(124, 136), slice(136, 148)
_KIND, _LINK, _MAGIC, _PREFIX = 156, slice(157, 257), slice(257, 263), slice(345, 500)
_SPARSE_SIZE = slice(483, 495)
_FILES, _WITHOUT_DATA = b"0\x007", b"123456"
_PAX, _LONG_NAME, _LONG_LINK, _SPARSE = b"xLKS"
_NO_MEMBERS = b"gVXMN"
"""Headers for a whole archive or a volume, and those of other tars' extensions."""
_TYPE_OF = dict(zip(b"0123456", TYPES, strict=True)) | {ord("D"): "directory"}
# Where a sparse file's header, and each record of extents after it, says that another follows.
_HEADER_GOES_ON, _EXTENTS_GO_ON = 482, 504
_OCTAL = re.compile(rb" *+([0-7]*+)[ \0]*")
_PAX_RECORD = re.compile(rb"(\d{1,7}) ([^=]{1,999})=")
_PAX_NUMBER = re.compile(rb"(-?\d{1,19})(?:\.\d*)?")
_LONGEST_PAX = 1 << 20
_MOST_PADDING = 64 * RECORD


class TarMember(NamedTuple):
    """An entry of a tar. Bytes of a name that are not UTF-8 become surrogates, as in `os`."""

    name: str
    type: str
    size: int
    mode: int
    mtime: int
    link: str
    offset: int
    """Where its first header starts in the tar."""


@dataclass
class Contents:
    """Takes the members that a parser finds.

    Attributes:
        end: where the last member ends, if the tar ends there too, and has no faults so far.
    """

    add: Callable[[TarMember], object]
    end: int | None = None


def text_of(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def bytes_of(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def _number(field: bytes) -> int | None:
    """Octal digits, none for zero, or the big-endian form that GNU tar uses from 8 GiB on."""
    if field[:1] == b"\x80":
        return int.from_bytes(field[1:], "big")
    digits = _OCTAL.fullmatch(field)
    return int(digits[1] or b"0", 8) if digits else None


def _pax_number(given: dict[bytes, bytes], key: bytes, otherwise: int | None) -> int | None:
    digits = _PAX_NUMBER.fullmatch(given[key]) if key in given else None
    return int(digits[1]) if digits else otherwise


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _name(header: bytes) -> bytes:
    prefix = _text(header[_PREFIX]) if header[_MAGIC] == b"ustar\0" else b""
    return prefix + b"/" * bool(prefix) + _text(header[_NAME])


def _pax_fields(text: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each record starts with its own length, since a value may hold line ends."""
    start = 0
    while (record := _PAX_RECORD.match(text, start)) and start + int(record[1]) > record.end():
        start += int(record[1])
        yield record[2], text[record.end() : start - 1]


def _described(header: bytes, given: dict[bytes, bytes], size: int, offset: int) -> TarMember:
    name = _text(given.get(b"GNU.sparse.name") or given.get(b"path") or _name(header))
    kind, link = _TYPE_OF.get(header[_KIND], "file"), b""
    if not header[_KIND] and name.endswith(b"/"):
        kind = "directory"
    elif kind.endswith("link"):
        link = _text(given.get(b"linkpath") or header[_LINK])
    full_size = _number(header[_SPARSE_SIZE]) if header[_KIND] == _SPARSE else size
    for key in b"GNU.sparse.size", b"GNU.sparse.realsize":
        full_size = _pax_number(given, key, full_size)
    time = header[_TIME]
    seconds = int.from_bytes(time, "big", signed=True) if time[0] == 0xFF else _number(time)
    return TarMember(
        text_of(name.rstrip(b"/") or name),
        kind,
        min(max(full_size or 0, 0), LARGEST_NUMBER) if kind == "file" else 0,
        (_number(header[_MODE]) or 0) & 0o7777,
        min(max(_pax_number(given, b"mtime", seconds) or 0, -LARGEST_NUMBER), LARGEST_NUMBER),
        text_of(link),
        offset,
    )


def _after_extents(member: Member, header: bytes, position: int) -> Parser[int]:
    goes_on = header[_KIND] == _SPARSE and header[_HEADER_GOES_ON]
    while goes_on:
        record = yield from member.peek(position, RECORD)
        goes_on, position = len(record) == RECORD and record[_EXTENTS_GO_ON], position + RECORD
    return position


def parse(member: Member, recognise: Recogniser, contents: Contents | None = None) -> Parser[int]:
    first = position = member.start  # `first` is the first of the next member's headers.
    given: dict[bytes, bytes] = {}
    while is_tar_header(header := (yield from member.peek(position, RECORD))):
        kind, size = header[_KIND], _number(header[_SIZE])
        extends = kind in (_PAX, _LONG_NAME, _LONG_LINK)
        if not extends:
            size = 0 if kind in _WITHOUT_DATA else _pax_number(given, b"size", size)
        if size is None or size < 0:
            return position
        start = yield from _after_extents(member, header, position + RECORD)
        position = start + size + -size % RECORD
        if extends:
            text = yield from member.peek(start, min(size, _LONGEST_PAX))
            key = b"path" if kind == _LONG_NAME else b"linkpath"
            given.update(_pax_fields(text) if kind == _PAX else {key: _text(text)})
            continue
        if contents and kind not in _NO_MEMBERS:
            contents.add(_described(header, given, size, first))
        if kind in _FILES or kind == _SPARSE:
            name = (given.get(b"path") or _name(header)).decode(errors="replace")
            file = member.inner(start, start + size, name)
            yield Named(file.start, file.stop, name)
            yield from recognise(file)
        first, given = position, {}
    if contents and first == position and header in (b"", bytes(RECORD)):
        contents.end = position
    end = position + _MOST_PADDING
    while header == bytes(RECORD) and (position := position + RECORD) < end:
        header = yield from member.peek(position, RECORD)
    return position


def parse_stream(stream: Member, recognise: Recogniser, contents: Contents) -> Parser[int]:
    """As `recognise` does, but tell `contents` of the tars that the stream starts with."""
    while is_tar_header((yield from stream.peek(stream.start, RECORD))):
        contents.end = None
        stream = stream.at((yield from parse(stream, recognise, contents)))
        if contents.end is None:
            break
    return (yield from recognise(stream))
