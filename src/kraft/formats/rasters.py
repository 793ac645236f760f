"""Regions that hold pixels, for every format that has them."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from kraft.formats.regions import LONGEST, Job, Region
from kraft.models.piece import Bytes, Codec, Piece
from kraft.models.pixels.layouts import MAX_PIXELS, Layout
from kraft.models.spans import stored

# A strip is a task for a thread, and each learns anew.
_STRIP_BYTES = 8 << 20
_REACH = 64 << 20
_MODEL_MEMORY = 64 << 20


@dataclass(frozen=True)
class Raster(Region):
    layout: Layout
    reports_progress: ClassVar[bool] = True
    may_hold_images: ClassVar[bool] = True

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        from kraft.models.pixels.selection import encode_rasters

        layouts = [each.layout for each in regions]
        contents = [data[each.start : each.stop] for each in regions]
        for indices, payload in encode_rasters(layouts, contents, job.pixel_effort, job.progress):
            spans = [(regions[each].start, regions[each].stop) for each in indices]
            yield Piece(Codec.PIXELS, spans, payload) if payload else stored(data, spans)

    def memory(self) -> int:
        return _MODEL_MEMORY + self.layout.pixels * (8 + 4 * self.layout.channels)

    def reach(self) -> int:
        """Sets of images have duplicates. Strips of one large image hardly do."""
        return _REACH if 2 * self.layout.size <= _STRIP_BYTES else 0


def strips(start: int, layout: Layout) -> Iterator[Raster]:
    """The regions of an image at `start`, of nearly equal height. None if a row is too long."""
    row = dataclasses.replace(layout, height=1).size
    if not layout.size or layout.width > MAX_PIXELS or row > LONGEST:
        return
    most = max(min(_STRIP_BYTES // row, MAX_PIXELS // layout.width), 1)
    count = -(-layout.height // most)
    for index in range(count):
        top, bottom = layout.height * index // count, layout.height * (index + 1) // count
        yield Raster(
            start + top * row,
            start + bottom * row,
            dataclasses.replace(layout, height=bottom - top),
        )
