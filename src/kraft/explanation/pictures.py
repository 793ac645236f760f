"""Small copies of images and of their costs, and the PNG files that show them."""

import math
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.explanation.findings import Picture
from kraft.models.costs import Raster
from kraft.models.piece import Bytes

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
        self._strips = 0

    def add(self, name: str, raster: Raster, size: int) -> None:
        """A large image comes in strips, which are put back together."""
        kept, strips, self._strips = self.pictures, self._strips, 0
        areas = [each.width * each.height for each in kept]
        is_strip = size >= _SMALLEST_STRIP
        if (
            len(kept) == MAX_PICTURES
            and raster.bits.size <= min(areas)
            and not (strips and is_strip)
        ):
            return
        picture = _picture(name, raster)
        if is_strip and 0 < strips < _MOST_STRIPS and _continues(kept[-1], picture):
            above, self._strips = kept.pop(), strips
            colours = np.concatenate([above.colours, picture.colours])
            bits = np.concatenate([above.bits, picture.bits])
            picture = Picture(name, above.width, above.height + picture.height, colours, bits)
        elif len(kept) == MAX_PICTURES:
            del kept[areas.index(min(areas))]
        kept.append(picture)
        self._strips += is_strip


def as_png(pixels: Bytes, palette: bytes = b"") -> bytes:
    """A file for pixels of shape (height, width, 1 or 3), each row as its change from the last."""
    height, width, channels = pixels.shape
    rows = np.diff(pixels.reshape(height, -1), axis=0, prepend=np.uint8(0))
    colour_type = 3 if palette else channels - 1
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, 8, colour_type),
        **({b"PLTE": palette} if palette else {}),
        b"IDAT": zlib.compress(np.insert(rows, 0, 2, axis=1).tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
        for kind, body in chunks.items()
    )
