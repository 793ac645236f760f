"""Regions that hold pixels, for every format that has them."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kraft.formats.numbers import Numbers, grids
from kraft.formats.regions import LONGEST, Job, Member, Parser
from kraft.models import fields, zstd
from kraft.models.arrays.shapes import Shape
from kraft.models.piece import Bytes, Codec, Piece
from kraft.models.pixels.layouts import MAX_CHANNELS, MAX_PIXELS, Layout, Sample
from kraft.models.spans import gaps_between, joined, size_of, stored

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


@dataclass(frozen=True)
class _Padded(Raster):
    """Each row is followed by `padding` bytes, which are set apart."""

    padding: int
    may_hold_images: ClassVar[bool] = False

    @property
    def axes(self) -> Shape:
        return 0, sum(self._widths())

    @property
    def unit(self) -> int:
        return 1

    def _widths(self) -> tuple[int, int]:
        return self.layout.size // self.layout.height, self.padding

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        alike = defaultdict(list)
        fast = job.pixel_effort == NO_PIXEL_MODEL
        for each in cls.worth_arrays(regions, job.level) if fast else regions:
            alike[each._widths()].append(each)
        for widths, own in alike.items():
            spans = [(each.start, each.stop) for each in own]
            rows = fields.rearranged(joined(data, spans), widths, weave=False)
            padding = fields.spans_of(len(rows), widths)[1:]
            payload = zstd.encode(joined(rows, padding), 3, job.progress)
            pieces = _covering(
                rows, [each.layout for each in own], job, Piece(Codec.ZSTD, padding, payload)
            )
            yield Piece(Codec.FIELDS, spans, fields.pack(widths, pieces))


@dataclass(frozen=True)
class _Scattered(Raster):
    """Planes or tiles, which are put in the order of an image so that they predict each other."""

    steps: tuple[tuple[list[int], bool], ...]
    """For each rearrangement, the widths of its fields and whether it weaves them."""
    may_hold_images: ClassVar[bool] = False

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        fast = job.pixel_effort == NO_PIXEL_MODEL
        for each in cls.worth_arrays(regions, job.level) if fast else regions:
            pixels = data[each.start : each.stop]
            for widths, weave in each.steps:
                pixels = fields.rearranged(pixels, widths, weave=weave)
            pieces = _covering(pixels, [each.layout], job)
            for widths, weave in reversed(each.steps):
                payload = fields.pack(widths, pieces, woven=weave)
                pieces = [Piece(Codec.FIELDS, [(0, len(pixels))], payload)]
            yield dataclasses.replace(pieces[0], spans=[(each.start, each.stop)])


def _covering(data: Bytes, layouts: list[Layout], job: Job, *others: Piece) -> list[Piece]:
    """Pieces for all of `data`, which starts with some images. `others` hold what follows them."""
    starts = itertools.accumulate((each.size for each in layouts), initial=0)
    rasters = [raster for each in zip(starts, layouts, strict=False) for raster in strips(*each)]
    pieces = [*Raster.encode_all(rasters, data, job), *others]
    if rest := gaps_between(pieces, len(data)):
        pieces.append(stored(data, rest))
        job.progress(size_of(rest))
    return pieces


def row_bytes(width: int, channels: int, bits: int) -> int:
    """Rows start at whole bytes. At least 1, so that it can divide."""
    return max(-(-width * channels * bits // 8), 1)


def strips(start: int, layout: Layout, padding: int = 0) -> Iterator[Raster]:
    """The regions of an image at `start`, of nearly equal height. None if a row is too long."""
    row = dataclasses.replace(layout, height=1).size + padding
    if not layout.size or layout.width > MAX_PIXELS or row > LONGEST:
        return
    most = max(min(_STRIP_BYTES // row, MAX_PIXELS // layout.width), 1)
    count = -(-layout.height // most)
    for index in range(count):
        top, bottom = layout.height * index // count, layout.height * (index + 1) // count
        own = dataclasses.replace(layout, height=bottom - top)
        span = start + top * row, start + bottom * row
        yield _Padded(*span, own, padding) if padding else Raster(*span, own)


def _tiled(start: int, tall: Layout, tile_height: int, across: int) -> Iterator[Raster]:
    """The regions of tiles that lie below each other in `tall`, and `across` abreast in the image.

    Taking rows of tiles apart leaves whole columns of them, whose rows are then woven together.
    """
    row = tall.size // tall.height
    tile = row * tile_height
    across = min(across, fields.MAX_FIELDS, _STRIP_BYTES // tile)
    bands = tall.size // (across * tile) if across > 1 else 0
    steps = ([tile] * across, False), ([row] * across, True)
    count = -(-bands * across * tile // _STRIP_BYTES)
    for index in range(count):
        top, bottom = bands * index // count, bands * (index + 1) // count
        height = (bottom - top) * tile_height
        own = dataclasses.replace(tall, height=height, width=across * tall.width)
        yield _Scattered(start, start := start + own.size, own, steps)
    if rest := tall.height - bands * across * tile_height:
        yield from strips(start, dataclasses.replace(tall, height=rest))


def image(
    member: Member,
    start: int,
    shape: tuple[int, int, int],
    bits: int,
    letters: str = "<u",
    *,
    padding: int = 0,
    blue_first: bool = False,
    planar: bool = False,
    tiles: tuple[int, int] = (0, 0),
) -> Parser[int]:
    """The regions of as many rows as `member` holds, and their end, or 0 if there are none.

    A sample has `bits`, and NumPy's `letters` for its order and kind.
    The planes of a `planar` image that no region can hold are taken as one tall image. So are
    `tiles`, which come with their height and with how many of them make a row.
    """
    height, width, channels = shape
    if planar and channels > 1:
        size = height * width * channels * bits // 8
        layout = bits in (8, 16) and layout_of(np.dtype(f"{letters[0]}u{bits // 8}"), shape)
        if layout and 0 < size <= min(LONGEST, member.stop - start):
            yield _Scattered(start, start + size, layout, (([bits // 8] * channels, True),))
            return start + size
        shape = height, width, channels = height * channels, width, 1
    row = row_bytes(width, channels, bits)
    if min(*shape, bits) <= 0 or row > _STRIP_BYTES or start + row + padding > member.stop:
        return 0
    height = min(height, (member.stop - start) // (row + padding))
    if bits * channels == 1:
        yield from strips(start, Layout(height, 8 * row, 1, Sample.BIT), padding)
        return start + height * (row + padding)
    whole = bits in (16, 32, 64) or (bits == 8 and letters[1] != "f")
    dtype = np.dtype(f"{letters}{bits // 8}" if whole else "u1")
    shape = (height, width, channels) if whole else (height, row, 1)
    if not (layout := layout_of(dtype, shape)):
        yield from grids(start, dtype, shape)
    elif min(tiles) > 0:
        yield from _tiled(start, layout, *tiles)
    else:
        yield from strips(start, dataclasses.replace(layout, blue_first=blue_first), padding)
    return start + height * (row + padding)
