"""Windows bitmaps that are not compressed. Each row is padded to a multiple of four bytes."""

import struct

from kraft.formats.rasters import image, row_bytes
from kraft.formats.regions import Member, Parser, Recogniser

_CORE, _INFO = struct.Struct("<10xI4xHH2xH"), struct.Struct("<10xI4xii2xHI")
_CORE_SIZE = b"\x0c\0\0\0"
_PLAIN_OR_BIT_FIELDS = 0, 3, 6


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    header = (yield from member.peek(member.start, _INFO.size)).ljust(_INFO.size, b"\0")
    core = header[14:18] == _CORE_SIZE
    offset, width, height, depth, *compression = (_CORE if core else _INFO).unpack_from(header)
    if depth not in (1, 2, 4, 8, 16, 24, 32) or not set(compression) <= set(_PLAIN_OR_BIT_FIELDS):
        return member.start
    channels, row = max(depth // 8, 1), row_bytes(width, 1, depth)
    shape = abs(height), width, channels
    end = yield from image(
        member, member.start + offset, shape, min(depth, 8), padding=-row % 4, blue_first=True
    )
    return end or member.start
