"""Read the marker segments of a JPEG file: its frame, its scans and the tables that they use."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kraft.models.jpeg.strips import MAX_COMPONENTS, MAX_SAMPLING
from kraft.models.spans import Span

Data = bytes | memoryview

SIGNATURE = b"\xff\xd8\xff"
MAX_SCANS, MAX_SEGMENTS = 64, 4096
FEWEST_CODED_BYTES = 256
"""Scans with fewer bytes in all are not worth opening."""
_BASELINE, _EXTENDED, _PROGRESSIVE, _HUFFMAN_TABLES = 0xC0, 0xC1, 0xC2, 0xC4
_END, _SCAN, _QUANTISERS, _RESTART_INTERVAL = 0xD9, 0xDA, 0xDB, 0xDD
_METADATA = {*range(0xE0, 0xF0), 0xFE}
# A stuffed zero, a restart marker and a fill byte do not end a scan.
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")
_FRAME = struct.Struct(">BHHB")
_GREATEST_SHIFT = 13


class Sampling(NamedTuple):
    across: int
    down: int


@dataclass(frozen=True)
class Frame:
    progressive: bool
    height: int
    width: int
    samplings: tuple[Sampling, ...]
    names: bytes
    quantiser_slots: bytes

    @property
    def columns(self) -> int:
        return -(-self.width // (8 * max(each.across for each in self.samplings)))

    @property
    def rows(self) -> int:
        return -(-self.height // (8 * max(each.down for each in self.samplings)))

    @property
    def block_counts(self) -> list[int]:
        """For each component, with the blocks that fill up the MCUs at the edges."""
        return [self.columns * self.rows * across * down for across, down in self.samplings]


class Scan(NamedTuple):
    components: tuple[int, ...]
    tables: tuple[bytes, ...]
    """The definitions of each component's DC and AC table. A missing one is empty."""
    first: int
    last: int
    """With `first`, the spectral selection."""
    refines: bool
    shift: int
    restart_interval: int
    start: int
    stop: int
    """With `start`, of its entropy-coded data."""


@dataclass
class Structure:
    """What a file holds, as far as it makes sense.

    Attributes:
        metadata: the bodies of the application segments and comments that come before all else.
        quantisers_at: where the table in each slot lies, when the first scan starts.
        stop: the end of the last scan, or of the image if that is marked.
        cut: whether more data could have changed all this.
    """

    frame: Frame | None = None
    scans: list[Scan] = field(default_factory=list)
    metadata: list[Span] = field(default_factory=list)
    quantisers_at: dict[int, int] = field(default_factory=dict)
    stop: int = 0
    cut: bool = False


def _read_frame(body: bytes, progressive: bool) -> Frame | None:
    if len(body) < _FRAME.size:
        return None
    (bits, height, width, count), rest = _FRAME.unpack_from(body), body[_FRAME.size :]
    samplings = tuple(Sampling(*divmod(each, 16)) for each in rest[1::3])
    valid = bits == 8 and height and width and 0 < count <= MAX_COMPONENTS
    if not valid or len(rest) != 3 * count:
        return None
    if not all(0 < factor <= MAX_SAMPLING for each in samplings for factor in each):
        return None
    samplings = samplings if count > 1 else (Sampling(1, 1),)
    return Frame(progressive, height, width, samplings, rest[::3], rest[2::3])


def _huffman_tables(body: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while (stop := position + 17 + sum(body[position + 1 : position + 17])) <= len(body):
        yield body[position], body[position + 1 : stop]
        position = stop


def _quantiser_tables(body: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Each table's slot and place. The place of a 16-bit table is of no use, so it is left out."""
    position = 0
    while position + 65 <= len(body):
        if not (wide := body[position] > 15):
            yield body[position], start + position + 1
        position += 65 + 64 * wide


def _read_scan(
    body: bytes, frame: Frame, tables: dict[int, bytes], interval: int, span: Span
) -> Scan | None:
    if len(body) < 6 or len(body) != 4 + 2 * body[0]:
        return None
    components = tuple(frame.names.find(name) for name in body[1:-3:2])
    if min(components) < 0 or len(set(components)) < len(components):
        return None
    slots = [slot for each in body[2:-3:2] for slot in (each >> 4, 16 + (each & 15))]
    # Decoders ignore these in a sequential scan, so some encoders leave them at zero.
    first, last, shifts = body[-3:] if frame.progressive else (0, 63, 0)
    alone = len(components) == 1 if first else last == 0
    if frame.progressive and not (alone and first <= last < 64 and shifts & 15 <= _GREATEST_SHIFT):
        return None
    own = tuple(tables.get(slot, b"") for slot in slots)
    return Scan(components, own, first, last, shifts > 15, shifts & 15, interval, *span)


def _next_marker(data: Data, position: int) -> int:
    return found.start() if (found := _MARKER.search(data, position)) else len(data)


def read_structure(data: Data) -> Structure:
    """`data` starts at a marker. Bytes between segments are skipped, as decoders do."""
    found, tables, interval = Structure(), dict[int, bytes](), 0
    position = 2 * (data[:2] == SIGNATURE[:2])
    for index in range(MAX_SEGMENTS):
        position = _next_marker(data, position)
        marker, start = data[position + 1] if position < len(data) else None, position + 4
        stop = position + 2 + int.from_bytes(data[position + 2 : start], "big")
        if marker == _END:
            found.stop = position + 2
            break
        found.cut = max(start, stop) > len(data)
        if found.cut or stop < start:
            break
        body, position = b"" if marker in _METADATA else bytes(data[start:stop]), stop
        if marker in _METADATA:
            found.metadata += [(start, stop)] * (index == len(found.metadata))
        elif marker == _HUFFMAN_TABLES:
            tables.update(_huffman_tables(body))
        elif marker == _QUANTISERS:
            found.quantisers_at.update(() if found.scans else _quantiser_tables(body, start))
        elif marker == _RESTART_INTERVAL:
            interval = int.from_bytes(body[:2], "big")
        elif marker in (_BASELINE, _EXTENDED, _PROGRESSIVE) and not found.frame:
            if not (frame := _read_frame(body, marker == _PROGRESSIVE)):
                break
            found.frame = frame
        elif marker == _SCAN and found.frame and len(found.scans) < MAX_SCANS:
            span = stop, _next_marker(data, stop)
            if not (scan := _read_scan(body, found.frame, tables, interval, span)):
                break
            found.scans.append(scan)
            position = found.stop = scan.stop
        else:
            break
    return found
