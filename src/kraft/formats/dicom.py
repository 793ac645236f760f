"""DICOM files (PS3.10) whose pixels are not compressed: tagged elements, and then Pixel Data.

Older files, and the deflated part of newer ones, have only the elements, without the preamble.
"""

import struct

from kraft.formats import deflated
from kraft.formats.rasters import image, row_bytes
from kraft.formats.regions import Member, Parser, Recogniser

_PREAMBLE, _MOST_ELEMENTS = 132, 1 << 18
_META, _DELIMITERS, _ITEM = 0x0002, 0xFFFE, 0xE000
_SYNTAX, _PIXELS = (0x0002, 0x0010), (0x7FE0, 0x0010)
_IMPLICIT, _BIG, _DEFLATED = b"1.2.840.10008.1.2", b"1.2.840.10008.1.2.2", b"1.2.840.10008.1.2.1.99"
_IMAGE = 0x0028
_SAMPLES, _PLANAR, _ROWS, _COLUMNS, _BITS, _SIGNED = 0x0002, 0x0006, 0x0010, 0x0011, 0x0100, 0x0103
_COLOURS, _HALF_CHROMA = 0x0004, b"_422"
_WITH_LONG_LENGTH = b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split()
_UNDEFINED = 0xFFFFFFFF
_PEEK = 12 + 64


def _element(data: bytes, order: str, explicit: bool) -> tuple[tuple[int, int], int, int]:
    """The tag, and the lengths of the head and the value."""
    group, number, kind, short, long = struct.unpack_from(f"{order}HH2sHI", data)
    # The items of an element of unknown type are implicit in any file.
    if not explicit or group == _DELIMITERS or not (kind.isalpha() and kind.isupper()):
        return (group, number), 8, struct.unpack_from(f"{order}I", data, 4)[0]
    return ((group, number), 12, long) if kind in _WITH_LONG_LENGTH else ((group, number), 8, short)


def _pixels(
    member: Member, start: int, size: int, values: dict[int, bytes], order: str
) -> Parser[int]:
    """Frames are one tall image, unless each has planes."""
    numbers = {tag: struct.unpack(f"{order}H", x)[0] for tag, x in values.items() if len(x) == 2}
    channels, width = numbers.get(_SAMPLES, 1), numbers.get(_COLUMNS, 0)
    bits = numbers.get(_BITS, 0)
    if _HALF_CHROMA in values.get(_COLOURS, b""):  # Two pixels share their two samples of colour.
        channels, width = 4, width // 2
    rows, planar = size // row_bytes(width, channels, bits), bool(numbers.get(_PLANAR))
    height, end = (planar and numbers.get(_ROWS)) or rows, start
    letters = order + ("i" if numbers.get(_SIGNED) else "u")
    for _ in range(min(rows // (height or 1), _MOST_ELEMENTS)):
        shape, start = (height, width, channels), end
        if not (end := (yield from image(member, start, shape, bits, letters, planar=planar))):
            return start
    return end


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    has_preamble = (yield from member.peek(member.start, _PREAMBLE)).endswith(b"DICM")
    position, depth = member.start + _PREAMBLE * has_preamble, 0
    syntax, values = b"", dict[int, bytes]()
    for _ in range(_MOST_ELEMENTS):
        data = yield from member.peek(position, _PEEK)
        meta = data[:2] == _META.to_bytes(2, "little") and not depth
        if syntax == _DEFLATED and not meta:
            return (yield from deflated.parse(member.at(position), recognise))[0]
        if len(data) < 12 or not any(data[:2]):  # No file has a group 0, but padding does.
            break
        order = ">" if syntax == _BIG and not meta else "<"
        tag, head, length = _element(data, order, meta or syntax != _IMPLICIT)
        if tag == _PIXELS and not depth:
            if length == _UNDEFINED:
                break
            return (yield from _pixels(member, position + head, length, values, order))
        if tag == _SYNTAX:
            syntax = data[head : head + length].rstrip(b"\0 ")
        elif tag[0] == _IMAGE and not depth:
            values[tag[1]] = data[head : head + length]
        # What has no length is entered, and a delimiter ends it. An icon's tags lie inside.
        depth += (length == _UNDEFINED) - (tag[0] == _DELIMITERS and tag[1] != _ITEM)
        position += head + (0 if length == _UNDEFINED else length)
    return position
