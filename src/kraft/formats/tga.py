"""Truevision TGA without run-length coding: 18 bytes, a remark, a palette, and the pixels."""

import struct

from kraft.formats.rasters import image
from kraft.formats.regions import Member, Parser, Recogniser

_HEADER = struct.Struct("<B4xHB4xHHBx")


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    header = (yield from member.peek(member.start, _HEADER.size)).ljust(_HEADER.size, b"\0")
    remark, colours, colour_bits, width, height, depth = _HEADER.unpack(header)
    start = member.start + _HEADER.size + remark + colours * -(-colour_bits // 8)
    shape = height, width, -(-depth // 8)
    return (yield from image(member, start, shape, 8, blue_first=True)) or member.start
