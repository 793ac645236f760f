"""Regions that hold numbers of one type: tensors, arrays, pixels and sound."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from kraft.formats.regions import Job, Region
from kraft.models.arrays.shapes import Shape, cut_evenly
from kraft.models.piece import Bytes, Codec, Piece, Progress, silenced

LARGEST_PART = 8 << 20
"""The parts of an array are large, since each starts its prediction anew."""
REACH = 64 << 20
"""How far back the numbers of a region are searched for repeats."""
_SMALLEST, _FEW = 1 << 10, 4


@dataclass(frozen=True)
class Numbers(Region):
    """Its model can lose to LZ77, so matches and the other models compete with it."""

    sees_repeats: ClassVar[bool] = False
    """Whether its own model finds those within a block."""

    @property
    def dtype(self) -> "np.dtype[Any]":
        raise NotImplementedError

    @property
    def axes(self) -> Shape:
        raise NotImplementedError

    @property
    def unit(self) -> int:
        """The bytes that a match must take or leave together."""
        return self.dtype.itemsize

    @property
    def row(self) -> int:
        """The bytes from one index of the first axis to the next."""
        return self.dtype.itemsize * math.prod(self.axes[1:])

    def shortened(self, size: int) -> Self | None:
        """The region for `size` bytes of whole units that matches have left, if it has one."""
        return dataclasses.replace(self, stop=self.start + size)

    def shape_of(self, size: int) -> Shape:
        """The shape of `size` of its bytes, with as many of the inner axes as they fill."""
        count, inner = size // self.dtype.itemsize, self.axes[1:]
        while count % math.prod(inner):
            inner = inner[1:]
        return count // math.prod(inner), *inner

    @classmethod
    def worth_arrays(cls, regions: Sequence[Self], level: int) -> list[Self]:
        """Those that are long enough for the array model. The others are left as plain bytes."""
        from kraft.models.arrays.choices import EFFORTS

        least = max(EFFORTS[level].least_bytes * (len(regions) > _FEW), _SMALLEST)
        return [each for each in regions if each.stop - each.start >= least]

    def as_array(self, values: Bytes, level: int, progress: Progress) -> bytes:
        """The array model's payload for some of its units."""
        from kraft.models.arrays.codec import encode

        array = values.view(self.dtype).reshape(self.shape_of(len(values)))
        return encode(array, level, silenced(progress))

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        for each in cls.worth_arrays(regions, job.level):
            payload = each.as_array(data[each.start : each.stop], job.level, job.progress)
            yield Piece(Codec.ARRAY, [(each.start, each.stop)], payload)

    def memory(self) -> int:
        return 16 * (self.stop - self.start)

    def reach(self) -> int:
        return REACH


@dataclass(frozen=True)
class _Grid(Numbers):
    number: "np.dtype[Any]"
    shape: Shape

    @property
    def dtype(self) -> "np.dtype[Any]":
        return self.number

    @property
    def axes(self) -> Shape:
        return self.shape


def grids(start: int, dtype: "np.dtype[Any]", shape: Shape) -> Iterator[Numbers]:
    """The regions of an array at `start`, for the array model. No axis may be empty."""
    for first, part in cut_evenly(shape, LARGEST_PART // dtype.itemsize):
        begin = start + first * dtype.itemsize
        yield _Grid(begin, begin + math.prod(part) * dtype.itemsize, dtype, part)
