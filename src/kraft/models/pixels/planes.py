"""From a raster's bytes to the planes that the model codes, and back.

Channels that are constant or that repeat another get no plane. Where few of the possible values
occur, as in 8-bit data widened to 16, the planes hold each value's rank among those that do.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.number_lists import pack_numbers, unpack_numbers
from kraft.models.piece import Bytes
from kraft.models.pixels.layouts import MAX_CHANNELS, Layout
from kraft.support.wire import Fields, varints

Samples = NDArray[Any]
"""Unsigned integers, by row, column and channel."""

_CONSTANT = MAX_CHANNELS
_FROM_RGB, _FROM_BGR = (1, 0, 2, 3), (1, 2, 0, 3)
"""Green is coded first, and then red."""
_FEWEST_FOR_RANKS = 1 << 12
_BITS_PER_LEVEL, _LEAST_GAIN = 4, 0.25


@dataclass(frozen=True)
class Reduction:
    sources: tuple[int, ...]
    """For each channel, its plane, or its constant value plus `_CONSTANT`."""
    top: int
    """The greatest value that a plane may hold."""
    levels: bytes = b""
    """The packed gaps between the values that occur, if the planes hold ranks."""

    @property
    def planes(self) -> int:
        return max((each + 1 for each in self.sources if each < _CONSTANT), default=0)

    def to_bytes(self) -> bytes:
        return varints(*self.sources, 2 * self.top + bool(self.levels)) + self.levels

    @classmethod
    def read(cls, fields: Fields, layout: Layout) -> "Reduction":
        most = (1 << layout.sample.bits) - 1
        sources = tuple(
            fields.number("source of a channel", 0, _CONSTANT + most)
            for _ in range(layout.channels)
        )
        top, ranked = divmod(fields.number("greatest sample", 0, 2 * most + 1), 2)
        levels = fields.sized("a table") if ranked else b""
        return cls(sources, top, varints(len(levels)) + levels if ranked else b"")

    @functools.cached_property
    def _values(self) -> Samples:
        gaps = unpack_numbers(Fields(self.levels), self.top + 1, 1 << 16, wide=True)
        return (np.cumsum(gaps) - 1).astype(np.uint16)

    def suits(self, layout: Layout) -> bool:
        """A raster has no more levels than samples, which bounds the time that they take."""
        values = 1 << layout.sample.bits
        return (
            len(self.sources) == layout.channels
            and max(self.top, max(self.sources) - _CONSTANT) < values
            and not (self.levels and self.top >= layout.pixels * layout.channels)
        )

    def restore(self, planes: Samples, samples: Samples) -> None:
        if self.levels:
            planes = self._values.astype(samples.dtype)[np.minimum(planes, self.top)]
        for channel, source in enumerate(self.sources):
            samples[..., channel] = (
                planes[..., source] if source < _CONSTANT else source - _CONSTANT
            )


def _equal(first: Samples, second: Samples) -> bool:
    """The middle row settles most cases."""
    middle = len(first) // 2
    return np.array_equal(first[middle], second[middle]) and np.array_equal(first, second)


def _sources(samples: Samples, order: tuple[int, ...]) -> tuple[tuple[int, ...], list[int]]:
    """Each channel's source, and the channels that get planes."""
    channels = samples.shape[2]
    sources, kept = [0] * channels, list[int]()
    for channel in order[:channels] if channels >= 3 else range(channels):
        own = samples[..., channel]
        if _equal(own, np.broadcast_to(own[0, 0], own.shape)):
            sources[channel] = _CONSTANT + int(own[0, 0])
            continue
        twins = (plane for plane, other in enumerate(kept) if _equal(own, samples[..., other]))
        sources[channel] = next(twins, len(kept))
        kept += [channel] * (sources[channel] == len(kept))
    return tuple(sources), kept


def _sparse_levels(planes: Samples) -> NDArray[np.intp] | None:
    """The values that occur, if closing their gaps saves more than listing them costs."""
    if planes.size < _FEWEST_FOR_RANKS:
        return None
    flat, counts = planes.ravel("K"), np.zeros(1 << 8 * planes.itemsize, np.int64)
    for start in range(0, len(flat), 1 << 18):
        counts += np.bincount(flat[start : start + (1 << 18)], minlength=len(counts))
    levels = np.flatnonzero(counts)
    gaps = np.pad(np.diff(levels), 1, "edge")
    # Whole bits, so that the choice is the same on every machine.
    saved = counts[levels] @ (np.frexp(np.minimum(gaps[:-1], gaps[1:]))[1] - 1)
    worthwhile = saved > _BITS_PER_LEVEL * len(levels) + _LEAST_GAIN * planes.size
    return levels if worthwhile and 3 * len(levels) <= 2 * (levels[-1] - levels[0] + 1) else None


def reduce(samples: Samples, blue_first: bool = False) -> tuple[Reduction, Samples]:
    sources, kept = _sources(samples, _FROM_BGR if blue_first else _FROM_RGB)
    planes = samples[..., kept]
    if (levels := _sparse_levels(planes)) is None:
        return Reduction(sources, (1 << int(planes.max(initial=0)).bit_length()) - 1), planes
    ranks = np.zeros(levels[-1] + 1, planes.dtype)
    ranks[levels] = np.arange(len(levels))
    packed = pack_numbers(np.diff(levels, prepend=-1), wide=True)
    return Reduction(sources, len(levels) - 1, packed), ranks[planes]


def read_samples(layout: Layout, data: Bytes) -> Samples:
    if layout.sample.bits == 1:
        return np.unpackbits(data).reshape(layout.shape)
    values = data.view(layout.sample.dtype).reshape(layout.shape)
    return values ^ layout.sample.sign if layout.sample.sign else values


def write_samples(layout: Layout, samples: Samples) -> Bytes:
    if layout.sample.bits == 1:
        return np.packbits(samples)
    return (samples ^ layout.sample.sign).astype(layout.sample.dtype).reshape(-1).view(np.uint8)
