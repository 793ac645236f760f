"""A PNG file's chunks and zlib wrapper, taken apart and put together."""

import functools
import struct
import zlib
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields, varints
from kraft.transforms.png.header import Header
from kraft.transforms.transform import Transform

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DATA, END = b"IDAT", b"IEND"
CHUNK_START, FRAMING = struct.Struct(">I4s"), 12
_ZLIB_HEADER_BYTES, _ADLER_BYTES = 2, 4
_MAX_CHUNKS = 1 << 18


class _Chunk(NamedTuple):
    kind: bytes
    length: int
    body: bytes
    """Empty for image data."""
    fault: int
    """The stored CRC, exclusive-or the right one."""


def chunk_bounds(file: bytes | memoryview) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, and where its body starts and stops, as far as the end or `file`'s."""
    position, kind = len(_SIGNATURE), b""
    for _ in range(_MAX_CHUNKS):
        if kind == END or position + FRAMING > len(file):
            return
        length, kind = CHUNK_START.unpack_from(file, position)
        yield kind, position + 8, position + 8 + length
        position += FRAMING + length


def _crc(kind: bytes, body: bytes | memoryview) -> int:
    return zlib.crc32(body, zlib.crc32(kind))


def _split(file: memoryview) -> tuple[list[_Chunk], bytes]:
    """The chunks, and the image data that they hold."""
    chunks, data = [], []
    for kind, start, stop in chunk_bounds(file):
        body = file[start:stop]
        fault = int.from_bytes(file[stop : stop + 4]) ^ _crc(kind, body)
        chunks.append(_Chunk(kind, len(body), b"" if kind == _DATA else bytes(body), fault))
        data += [body] * (kind == _DATA)
    return chunks, b"".join(data)


def _join(chunks: list[_Chunk], data: memoryview) -> Bytes:
    file = bytearray(_SIGNATURE)
    for kind, length, own, fault in chunks:
        body, data = (data[:length], data[length:]) if kind == _DATA else (memoryview(own), data)
        for part in CHUNK_START.pack(length, kind), body, (_crc(kind, body) ^ fault).to_bytes(4):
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
    while not chunks or chunks[-1].kind != END:
        kind = bytes(note.take(4))
        count = note.number("number of chunks", 1, _MAX_CHUNKS - len(chunks))
        fault = note.number("fault of a CRC", 0, 2**32 - 1)
        length = note.number("length of a chunk", 0, most // count - FRAMING)
        body = b"" if kind == _DATA else bytes(note.take(length))
        chunks += [_Chunk(kind, length, body, fault)] * count
        most -= count * (FRAMING + length)
    return chunks


def _palette(chunks: list[_Chunk]) -> tuple[bytes, bytes]:
    """The colours and their opacities."""
    bodies = {chunk.kind: chunk.body for chunk in reversed(chunks)}
    return bodies.get(b"PLTE", b""), bodies.get(b"tRNS", b"")


def _without_adler(tail: bytes, filtered: Bytes) -> bytes:
    """Cancel the right checksum from the bytes after the deflate stream, or put it back."""
    right = zlib.adler32(filtered.data).to_bytes(_ADLER_BYTES)
    return bytes(a ^ b for a, b in zip(tail, right, strict=False)) + tail[_ADLER_BYTES:]


def _split_file(data: Bytes, _: None, progress: Progress) -> tuple[Bytes, bytes] | None:
    from kraft.transforms.deflate import reconstruction
    from kraft.transforms.png import rows as png_rows

    chunks, joined = _split(data.data)
    start, header = joined[:_ZLIB_HEADER_BYTES], Header.read(chunks[0].body)
    stream = np.frombuffer(joined, np.uint8)[len(start) :]
    if not header or not (inflated := reconstruction.inflate(stream, header.filtered_size)):
        return None
    filtered, (stream, after) = inflated[0], np.split(stream, [inflated[1]])
    if not (unfiltered := png_rows.to_pixels(header, _palette(chunks), filtered)):
        return None
    window = 256 << min(start[0] >> 4, 7)
    if (record := reconstruction.describe(stream, filtered, window, progress)) is None:
        return None
    (pixels, rows), tail = unfiltered, _without_adler(after.tobytes(), filtered)
    note = _write_chunks(chunks) + start + varints(len(tail)) + tail + rows

    # `describe` has verified the record, given these rows. This verifies the rest.
    def deflate(again: Bytes, _: memoryview) -> Bytes:
        return stream if np.array_equal(again, filtered) else stream[:0]

    if not np.array_equal(_rebuild(pixels, Fields(note), len(data), deflate), data):
        return None
    return pixels, note + record


def _rebuild(
    pixels: Bytes, note: Fields, most: int, deflate: Callable[[Bytes, memoryview], Bytes]
) -> Bytes:
    from kraft.transforms.png import rows as png_rows

    chunks = _read_chunks(note, most)
    header = Header.read(chunks[0].body)
    if not header or header.layout.size != len(pixels):
        raise CorruptError("the header of a PNG file does not fit its pixels")
    start = note.take(_ZLIB_HEADER_BYTES)
    tail = bytes(note.sized("what follows a stream"))
    filtered = png_rows.from_pixels(header, _palette(chunks), pixels, note)
    data = b"".join([start, deflate(filtered, note.rest()).data, _without_adler(tail, filtered)])
    return _join(chunks, memoryview(data))


def _join_file(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    from kraft.transforms.deflate import reconstruction

    deflate = functools.partial(reconstruction.rebuild, most=most, progress=progress)
    return _rebuild(content, note, most, deflate)


TRANSFORM = Transform("PNG", "file", _split_file, _join_file, holds_files=False)
