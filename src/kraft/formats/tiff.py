"""TIFF and BigTIFF pages that are not compressed, in strips or tiles.

A page's directory often follows its pixels. A parser cannot go back, so it takes one window that
holds both.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.formats.rasters import image, row_bytes
from kraft.formats.regions import LONGEST, Member, Parser, Recogniser

_WIDTH, _BITS, _COMPRESSION, _SAMPLES, _PLANAR, _KIND = _FORM = 256, 258, 259, 277, 284, 339
_TILE_WIDTH, _TILE_HEIGHT = 322, 323
_STRIPS, _TILES = (273, 279), (324, 325)
_WANTED = {*_FORM, _TILE_WIDTH, _TILE_HEIGHT, *_STRIPS, *_TILES}
_INTEGERS = {1: "u1", 3: "u2", 4: "u4", 16: "u8"}
_KINDS = {2: "i", 3: "f"}
_FIRST_WINDOW, _MOST_ENTRIES, _SMALLEST_RUN = 1 << 14, 1 << 10, 64
# A file may have its windows and directories read this many times over, which keeps time linear.
_REREADS = 8


class _OutsideWindowError(Exception):
    """Its argument is where the bytes that were wanted end, or 0 if no window could have them."""


class _Run(NamedTuple):
    """Strips or tiles that lie end to end."""

    start: int
    size: int
    width: int
    channels: int
    bits: int
    kind: str
    planar: bool
    tiles: tuple[int, int]

    def regions(self, member: Member, order: str) -> Parser[int]:
        height = self.size // row_bytes(self.width, self.channels, self.bits)
        start, shape = member.start + self.start, (height, self.width, self.channels)
        return image(
            member, start, shape, self.bits, order + self.kind, planar=self.planar, tiles=self.tiles
        )


@dataclass
class _Window:
    """The bytes of a file from its offset `start` on."""

    data: bytes
    start: int
    order: str
    word: str
    """The letter of an offset: `I`, or `Q` in BigTIFF."""
    read: int = 0

    def take(self, offset: int, size: int) -> bytes:
        if offset + size > self.start + len(self.data):
            raise _OutsideWindowError(offset + size)
        self.read += size
        if offset < self.start or self.read > _REREADS * len(self.data):
            raise _OutsideWindowError(0)
        return self.data[offset - self.start : offset - self.start + size]

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(self.order + layout, self.take(offset, struct.calcsize("<" + layout)))

    def directory(self, offset: int) -> tuple[dict[int, NDArray[np.int64]], int]:
        """The integer tags that say where pixels lie, and the offset of the next directory."""
        width, counter = (4, "H") if self.word == "I" else (8, "Q")
        (count,), tags = self.unpack(counter, offset), {}
        if count > _MOST_ENTRIES:
            raise _OutsideWindowError(0)
        offset += struct.calcsize(counter)
        for _ in range(count):
            tag, kind, length, far = self.unpack(f"HH2{self.word}", offset)
            offset += 4 + 2 * width
            if tag in _WANTED and kind in _INTEGERS and length:
                dtype = np.dtype(self.order + _INTEGERS[kind])
                size = length * dtype.itemsize
                values = self.take(far if size > width else offset - width, size)
                tags[tag] = np.frombuffer(values, dtype).astype(np.int64)
        return tags, self.unpack(self.word, offset)[0]


def _runs(tags: dict[int, NDArray[np.int64]]) -> Iterator[_Run]:
    def number(tag: int) -> int:
        return int(tags[tag][0]) if tag in tags else 1

    tiled = _TILE_WIDTH in tags
    starts, sizes = (tags.get(tag, np.empty(0, np.int64)) for tag in (_TILES if tiled else _STRIPS))
    if number(_COMPRESSION) != 1 or not 0 < len(starts) == len(sizes):
        return
    width = number(_TILE_WIDTH if tiled else _WIDTH)
    tiles = number(_TILE_HEIGHT) * tiled, -(-number(_WIDTH) // (width or 1))
    planar, kind = number(_PLANAR) != 1, _KINDS.get(number(_KIND), "u")
    firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1] + sizes[:-1]))
    totals = np.add.reduceat(sizes, firsts)
    # Planes that do not follow each other are images of their own.
    channels = 1 if planar and len(firsts) > 1 else number(_SAMPLES)
    large = totals >= _SMALLEST_RUN
    for start, size in zip(starts[firsts[large]].tolist(), totals[large].tolist(), strict=True):
        yield _Run(start, size, width, channels, number(_BITS), kind, planar, tiles)


def _pages(window: _Window, offset: int) -> tuple[list[_Run], int, int]:
    """The runs of the pages that `window` holds, the next directory, and how far that reaches."""
    runs: list[_Run] = []
    try:
        while offset:
            tags, offset = window.directory(offset)
            runs += _runs(tags)
    except _OutsideWindowError as outside:
        return runs, offset, outside.args[0]
    return runs, 0, 0


def _with_stack(run: _Run, directory: int) -> _Run:
    """ImageJ and tifffile put a stack's other pages after its first, and their directories last."""
    size = directory - run.start
    return run if run.planar or size < run.size or size % run.size else run._replace(size=size)


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    header = (yield from member.peek(member.start, 16)).ljust(16, b"\0")
    order, big = "<" if header[:2] == b"II" else ">", b"+" in header[2:4]
    (offset,) = struct.unpack_from(order + ("8xQ" if big else "4xI"), header)
    position, count, peeked = 0, _FIRST_WINDOW, 0
    while offset and peeked < _REREADS * (position + LONGEST):
        data = yield from member.peek(member.start + position, count)
        peeked += len(data)
        runs, offset, wanted = _pages(_Window(data, position, order, "Q" if big else "I"), offset)
        before = position
        for run in [_with_stack(runs[0], offset)] if len(runs) == 1 else sorted(runs):
            if run.start >= position:
                end = yield from run.regions(member, order)
                position = max(end - member.start, position)
        if not 0 < wanted - position <= LONGEST or (position == before and len(data) < count):
            break
        count = min(2 * (wanted - position) + _FIRST_WINDOW, LONGEST)
    return member.start + position
