"""PNG files, as their pixels and a note from which the same file is rebuilt."""

import functools
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar, NamedTuple

import numpy as np

from kraft.errors import CorruptError
from kraft.formats.packed import Packed, Unpacked, family
from kraft.formats.png_header import Header
from kraft.formats.rasters import strips
from kraft.formats.regions import LONGEST, MAX_UNPACKED, Member, Parser, Recogniser
from kraft.models.piece import Bytes, Codec, Progress
from kraft.models.pixels.layouts import Layout
from kraft.support.wire import Fields, varints

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DATA, _END = b"IDAT", b"IEND"
_CHUNK_START, _FRAMING = struct.Struct(">I4s"), 12
_FIRST_PEEK = 1 << 14
_ZLIB_HEADER_BYTES, _ADLER_BYTES = 2, 4
_MAX_CHUNKS = 1 << 18
_GREATEST_RATIO = 1032
"""Deflate can do no better."""


class _Chunk(NamedTuple):
    kind: bytes
    length: int
    body: bytes
    """Empty for image data."""
    fault: int
    """The stored CRC, exclusive-or the right one."""


def _bounds(file: bytes | memoryview) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, and where its body starts and stops, as far as the end or `file`'s."""
    position, kind = len(_SIGNATURE), b""
    for _ in range(_MAX_CHUNKS):
        if kind == _END or position + _FRAMING > len(file):
            return
        length, kind = _CHUNK_START.unpack_from(file, position)
        yield kind, position + 8, position + 8 + length
        position += _FRAMING + length


def _crc(kind: bytes, body: bytes | memoryview) -> int:
    return zlib.crc32(body, zlib.crc32(kind))


def _split(file: memoryview) -> tuple[list[_Chunk], bytes]:
    """The chunks, and the image data that they hold."""
    chunks, data = [], []
    for kind, start, stop in _bounds(file):
        body = file[start:stop]
        fault = int.from_bytes(file[stop : stop + 4]) ^ _crc(kind, body)
        chunks.append(_Chunk(kind, len(body), b"" if kind == _DATA else bytes(body), fault))
        data += [body] * (kind == _DATA)
    return chunks, b"".join(data)


def _join(chunks: list[_Chunk], data: memoryview) -> Bytes:
    file = bytearray(_SIGNATURE)
    for kind, length, own, fault in chunks:
        body, data = (data[:length], data[length:]) if kind == _DATA else (memoryview(own), data)
        for part in _CHUNK_START.pack(length, kind), body, (_crc(kind, body) ^ fault).to_bytes(4):
            file += part
    return np.frombuffer(file, np.uint8)


def _write_chunks(chunks: list[_Chunk]) -> bytes:
    """Each run of equal chunks once, with its count."""
    runs = ((chunk, len(list(equal))) for chunk, equal in groupby(chunks))
    return b"".join(
        each.kind + varints(count, each.fault, each.length) + each.body for each, count in runs
    )


def _read_chunks(note: Fields, most: int) -> list[_Chunk]:
    chunks: list[_Chunk] = []
    while not chunks or chunks[-1].kind != _END:
        kind = bytes(note.take(4))
        count = note.number("number of chunks", 1, _MAX_CHUNKS - len(chunks))
        fault = note.number("fault of a CRC", 0, 2**32 - 1)
        length = note.number("length of a chunk", 0, most // count - _FRAMING)
        body = b"" if kind == _DATA else bytes(note.take(length))
        chunks += [_Chunk(kind, length, body, fault)] * count
        most -= count * (_FRAMING + length)
    return chunks


def _palette(chunks: list[_Chunk]) -> tuple[bytes, bytes]:
    """The colours and their opacities."""
    bodies = {chunk.kind: chunk.body for chunk in reversed(chunks)}
    return bodies.get(b"PLTE", b""), bodies.get(b"tRNS", b"")


def _without_adler(tail: bytes, filtered: Bytes) -> bytes:
    """Cancel the right checksum from the bytes after the deflate stream, or put it back."""
    right = zlib.adler32(filtered.data).to_bytes(_ADLER_BYTES)
    return bytes(a ^ b for a, b in zip(tail, right, strict=False)) + tail[_ADLER_BYTES:]


def _rasters(layout: Layout, member: Member) -> Parser[int]:
    yield from strips(member.start, layout)
    return member.stop


@dataclass(frozen=True)
class _Picture(Packed):
    codec: ClassVar[Codec] = Codec.PNG

    def unpack(self, data: Bytes, progress: Progress) -> Unpacked | None:
        from kraft.formats import png_rows
        from kraft.transforms.deflate import streams

        chunks, joined = _split(data.data)
        start, header = joined[:_ZLIB_HEADER_BYTES], Header.read(chunks[0].body)
        stream = np.frombuffer(joined, np.uint8)[len(start) :]
        if not header or not (inflated := streams.inflate(stream, header.filtered_size)):
            return None
        filtered, (stream, after) = inflated[0], np.split(stream, [inflated[1]])
        if not (unfiltered := png_rows.to_pixels(header, _palette(chunks), filtered)):
            return None
        window = 256 << min(start[0] >> 4, 7)
        if (record := streams.describe(stream, filtered, window, progress)) is None:
            return None
        (pixels, rows), tail = unfiltered, _without_adler(after.tobytes(), filtered)
        note = _write_chunks(chunks) + start + varints(len(tail)) + tail + rows

        # `describe` has verified the record, given these rows. This verifies the rest.
        def deflate(again: Bytes, _: memoryview) -> Bytes:
            return stream if np.array_equal(again, filtered) else stream[:0]

        if not np.array_equal(_rebuild(pixels, Fields(note), len(data), deflate), data):
            return None
        return Unpacked(pixels, note + record, functools.partial(_rasters, header.layout))


def _rebuild(
    pixels: Bytes, note: Fields, most: int, deflate: Callable[[Bytes, memoryview], Bytes]
) -> Bytes:
    from kraft.formats import png_rows

    chunks = _read_chunks(note, most)
    header = Header.read(chunks[0].body)
    if not header or header.layout.size != len(pixels):
        raise CorruptError("the header of a PNG file does not fit its pixels")
    start = note.take(_ZLIB_HEADER_BYTES)
    tail = bytes(note.sized("what follows a stream"))
    filtered = png_rows.from_pixels(header, _palette(chunks), pixels, note)
    data = b"".join([start, deflate(filtered, note.rest()).data, _without_adler(tail, filtered)])
    return _join(chunks, memoryview(data))


def repack(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    from kraft.transforms.deflate import streams

    return _rebuild(
        content, note, most, lambda rows, record: streams.rebuild(rows, record, most, progress)
    )


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    most, count = min(member.allowance.left(member.start), MAX_UNPACKED), _FIRST_PEEK
    start = yield from member.peek(member.start, 29)
    header = Header.read(start[16:]) if start[8:16] == _CHUNK_START.pack(13, b"IHDR") else None
    if not header or (size := max(header.filtered_size, header.layout.size)) > most:
        return member.start
    while True:
        file = yield from member.peek(member.start, count)
        *_others, (kind, _start, stop) = _bounds(file)
        if kind == _END and stop + 4 <= len(file):
            break
        if len(file) < count or count >= LONGEST or not kind.isalpha():
            return member.start
        count = min(max(4 * count, stop + 4 + _FRAMING), LONGEST)
    if header.filtered_size <= _GREATEST_RATIO * stop:
        member.allowance.spend(size)
        yield _Picture(member.start, member.start + stop + 4, size, member)
    return member.start + stop + 4


FAMILY = family(repack)
