"""Small copies of images and of their costs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.explanation.findings import Picture
from kraft.models.costs import Raster

MAX_PICTURES = 8
MAX_PIXELS = 800_000
"""For all the pictures of a page."""
_LONGEST_SIDE = 4096
_SMALLEST_STRIP, _MOST_STRIPS = 4_000_000, 16


def _means(values: NDArray[Any], step: int) -> NDArray[np.float32]:
    for axis in 0, 1:
        starts = np.arange(0, values.shape[axis], step)
        counts = np.diff(starts, append=values.shape[axis]).astype(np.float32)
        values = np.add.reduceat(values, starts, axis, np.float32)
        values /= counts.reshape(-1, *[1] * (values.ndim - axis - 1))
    return values


def shrunk(picture: Picture, most: int) -> Picture:
    """`picture` with about `most` pixels or fewer."""
    bits = picture.bits
    step = math.ceil(max(math.sqrt(bits.size / most), max(bits.shape) / _LONGEST_SIDE))
    if step == 1:
        return picture
    colours = _means(picture.colours, step).astype(np.uint8)
    return picture._replace(colours=colours, bits=_means(bits, step))


def _picture(name: str, raster: Raster) -> Picture:
    """Opacity is left out, and samples are stretched to fill eight bits."""
    height, width, channels = raster.samples.shape
    samples = raster.samples[..., : 3 if channels >= 3 else 1]
    low, high = int(samples.min()), int(samples.max())
    if raster.sample_bits == 8 and high > 127:
        low, high = 0, 255
    shades = (np.arange(high + 1) - low).clip(0) * 255 // max(high - low, 1)
    colours = shades.astype(np.uint8)[samples]
    return shrunk(Picture(name, width, height, colours, raster.bits), MAX_PIXELS)


def _continues(above: Picture, below: Picture) -> bool:
    same_scale = above.colours.shape[1:] == below.colours.shape[1:]
    return same_scale and (above.name, above.width) == (below.name, below.width)


class Gallery:
    """The largest pictures so far, in the order in which they came."""

    def __init__(self) -> None:
        self.pictures: list[Picture] = []
        self._strips = 0  # How many the last picture was made of, if more may follow.

    def add(self, name: str, raster: Raster, size: int) -> None:
        """A large image comes in strips, which are put back together."""
        kept, strips, self._strips = self.pictures, self._strips, 0
        areas = [each.width * each.height for each in kept]
        is_strip = size >= _SMALLEST_STRIP
        may_continue, is_full = is_strip and strips > 0, len(kept) == MAX_PICTURES
        if is_full and not may_continue and raster.bits.size <= min(areas):
            return
        picture = _picture(name, raster)
        if may_continue and strips < _MOST_STRIPS and _continues(kept[-1], picture):
            above, self._strips = kept.pop(), strips
            colours = np.concatenate([above.colours, picture.colours])
            bits = np.concatenate([above.bits, picture.bits])
            picture = Picture(name, above.width, above.height + picture.height, colours, bits)
        elif is_full:
            del kept[areas.index(min(areas))]
        kept.append(picture)
        self._strips += is_strip
