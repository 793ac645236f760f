"""Find where a PNG file ends, and whether its pixels may be unpacked."""

import functools

from kraft.formats.packed import Packed
from kraft.formats.rasters import strips
from kraft.formats.regions import LONGEST, MAX_UNPACKED, Member, Parser, Recogniser
from kraft.models.piece import Codec
from kraft.models.pixels.layouts import Layout
from kraft.transforms.png.header import Header
from kraft.transforms.png.transform import CHUNK_START, END, FRAMING, chunk_bounds

_FIRST_PEEK = 1 << 14
_GREATEST_RATIO = 1032
"""Deflate can do no better."""


def _rasters(layout: Layout, member: Member) -> Parser[int]:
    yield from strips(member.start, layout)
    return member.stop


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    most, count = min(member.allowance.left(member.start), MAX_UNPACKED), _FIRST_PEEK
    start = yield from member.peek(member.start, 29)
    header = Header.read(start[16:]) if start[8:16] == CHUNK_START.pack(13, b"IHDR") else None
    if not header or (size := max(header.filtered_size, header.layout.size)) > most:
        return member.start
    while True:
        file = yield from member.peek(member.start, count)
        *_others, (kind, _start, stop) = chunk_bounds(file)
        if kind == END and stop + 4 <= len(file):
            break
        if len(file) < count or count >= LONGEST or not kind.isalpha():
            return member.start
        count = min(max(4 * count, stop + 4 + FRAMING), LONGEST)
    if header.filtered_size <= _GREATEST_RATIO * stop:
        member.allowance.spend(size)
        pixels = functools.partial(_rasters, header.layout)
        yield Packed(member.start, member.start + stop + 4, Codec.PNG, None, size, member, pixels)
    return member.start + stop + 4
