"""Tensors in any format, cut into slabs of whole rows."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kraft.formats.numbers import REACH, Numbers
from kraft.formats.regions import Job, Named, Parser
from kraft.formats.tensors import TIE_WINDOW, Tensor
from kraft.models.arrays.shapes import Shape
from kraft.models.piece import Bytes, Piece


@dataclass(frozen=True)
class Slab(Numbers):
    """The rows of a tensor from its byte at `offset` on. Equal tensors have equal slabs."""

    tensor: Tensor
    offset: int
    columns: int
    duplicates_within: int
    finds_own_base = True

    @property
    def dtype(self) -> "np.dtype[Any]":
        return self.tensor.word_type

    @property
    def axes(self) -> Shape:
        return 0, self.columns or 1

    @staticmethod
    def full_size(tensor: Tensor) -> int:
        return tensor.slab_size()

    def shortened(self, size: int) -> Self:
        return dataclasses.replace(
            self, stop=self.start + size, columns=self.tensor.columns_in(size)
        )

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        from kraft.models.tensors.selection import Rows, encode_rows

        def rows(slab: Slab) -> Rows:
            size = slab.stop - slab.start
            known = job.counterpart(slab.tensor, slab.offset, size) if job.counterpart else None
            return Rows((slab.start, slab.stop), slab.tensor.element, slab.columns, known)

        return encode_rows(map(rows, regions), data, job.level)

    def memory(self) -> int:
        return 32 * (self.stop - self.start) // self.tensor.element.width

    def reach(self) -> int:
        return self.duplicates_within

    def likeness(self) -> tuple[object, ...]:
        return type(self), self.tensor.dtype, self.columns


def slabs(tensor: Tensor, reach: int = TIE_WINDOW, kind: type[Slab] = Slab) -> Parser[None]:
    """An empty tensor has one too, so that it can be listed."""
    yield Named(tensor.start, tensor.stop, tensor.name)
    step = kind.full_size(tensor)
    for offset in range(0, tensor.size or 1, step):
        size = min(step, tensor.size - offset)
        start = tensor.start + offset
        ahead = max(reach, min(tensor.size - offset - size, REACH))
        yield kind(start, start + size, tensor, offset, tensor.columns_in(size), ahead)
