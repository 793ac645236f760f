"""The header of a PNG file, and the geometry of the rows that follow from it."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kraft.models.pixels.layouts import Layout, Sample

PALETTE = 3
# Each row takes some memory, which only rows of this many bytes make up for.
_NARROW, _MOST_NARROW_ROWS = 24, 1 << 16
_FIELDS = struct.Struct(">IIBBBBB")
# For each colour type, its channels and the depths that it allows.
_COLOUR_TYPES = {
    0: (1, (1, 2, 4, 8, 16)),
    2: (3, (8, 16)),
    PALETTE: (1, (1, 2, 4, 8)),
    4: (2, (8, 16)),
    6: (4, (8, 16)),
}
# The first row and column of each pass of Adam7, and its steps down and across.
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)


class Pass(NamedTuple):
    pixels: tuple[slice, slice]
    height: int
    width: int
    row_bytes: int


@dataclass(frozen=True)
class Header:
    layout: Layout
    """Of the pixels, with a byte for each sample of fewer than 8 bits."""
    depth: int
    colour_type: int
    interlaced: bool

    @classmethod
    def read(cls, body: bytes) -> "Header | None":
        if len(body) != _FIELDS.size:
            return None
        width, height, depth, colour_type, compression, filtering, interlace = _FIELDS.unpack(body)
        channels, depths = _COLOUR_TYPES.get(colour_type, (0, ()))
        if depth not in depths or compression or filtering or interlace > 1 or not width * height:
            return None
        layout = Layout(height, width, channels, Sample.U16_BIG if depth == 16 else Sample.U8)
        if height > max(_MOST_NARROW_ROWS, layout.size // _NARROW):
            return None
        return cls(layout, depth, colour_type, bool(interlace))

    @property
    def pixel_bytes(self) -> int:
        """How far back the filters look for the byte to the left."""
        return max(self.layout.channels * self.depth // 8, 1)

    @property
    def filtered_size(self) -> int:
        return sum(each.height * (each.row_bytes + 1) for each in self.passes())

    def passes(self) -> Iterator[Pass]:
        for top, left, down, across in _ADAM7 if self.interlaced else [(0, 0, 1, 1)]:
            height = len(range(top, self.layout.height, down))
            width = len(range(left, self.layout.width, across))
            if height and width:
                row_bytes = -(-width * self.layout.channels * self.depth // 8)
                pixels = slice(top, None, down), slice(left, None, across)
                yield Pass(pixels, height, width, row_bytes)
