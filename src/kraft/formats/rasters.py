"""Regions that hold pixels, for every format that has them."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kraft.formats.numbers import Numbers
from kraft.formats.regions import LONGEST, Job
from kraft.models.arrays.shapes import Shape
from kraft.models.piece import Bytes, Codec, Piece
from kraft.models.pixels.layouts import MAX_CHANNELS, MAX_PIXELS, Layout, Sample
from kraft.models.spans import size_of, stored

NO_PIXEL_MODEL = -1
"""The effort at which pixels go to the array model, which decodes far faster."""
# A strip is a task for a thread, and each learns anew.
_STRIP_BYTES = 8 << 20
_MODEL_MEMORY = 64 << 20
_SAMPLES = {
    "|b1": Sample.U8,
    "|u1": Sample.U8,
    "<u2": Sample.U16,
    ">u2": Sample.U16_BIG,
    "|i1": Sample.I8,
    "<i2": Sample.I16,
    ">i2": Sample.I16_BIG,
}


@dataclass(frozen=True)
class Raster(Numbers):
    layout: Layout
    reports_progress: ClassVar[bool] = True
    may_hold_images: ClassVar[bool] = True
    sees_repeats: ClassVar[bool] = True

    @property
    def dtype(self) -> "np.dtype[Any]":
        sample = self.layout.sample
        return np.dtype(sample.dtype.replace("u", "i") if sample.sign else sample.dtype)

    @property
    def axes(self) -> Shape:
        height, width, channels = self.layout.shape
        return height, width // 8 if self.layout.sample.bits == 1 else width, channels

    @property
    def unit(self) -> int:
        return self.dtype.itemsize * self.layout.channels

    def shortened(self, size: int) -> None:
        """Scattered pixels are no image."""

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        if job.pixel_effort == NO_PIXEL_MODEL:
            for piece in super().encode_all(regions, data, job):
                job.progress(size_of(piece.spans))
                yield piece
            return
        from kraft.models.pixels.selection import encode_rasters

        layouts = [each.layout for each in regions]
        contents = [data[each.start : each.stop] for each in regions]
        for indices, payload in encode_rasters(layouts, contents, job.pixel_effort, job.progress):
            spans = [(regions[each].start, regions[each].stop) for each in indices]
            yield Piece(Codec.PIXELS, spans, payload) if payload else stored(data, spans)

    def memory(self) -> int:
        return _MODEL_MEMORY + self.layout.pixels * (8 + 4 * self.layout.channels)


def layout_of(dtype: "np.dtype[Any]", shape: Shape) -> Layout | None:
    """For an array of two or three axes, if the pixel model takes it."""
    height, width, channels = (*shape, 1)[:3]
    if dtype.str not in _SAMPLES or channels > MAX_CHANNELS or not all(shape):
        return None
    return Layout(height, width, channels, _SAMPLES[dtype.str])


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
