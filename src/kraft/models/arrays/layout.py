"""Cut the records of an array into columns of words, each of which is modelled alone."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kraft.models.arrays.fitting import MAX_AXES, Strides
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

MAX_COLUMNS = 1 << 12


@dataclass(frozen=True)
class Column:
    """`repeats` integers of type `word` in each record. They are coded one plane after another."""

    word: np.dtype[Any]
    repeats: int = 1
    is_float: bool = False

    @property
    def size(self) -> int:
        return self.word.itemsize * self.repeats

    def planes(self, records: Bytes, offset: int) -> NDArray[Any]:
        """A view, of shape (repeats, records), of this column in a row of bytes for each record."""
        return records[:, offset : offset + self.size].view(self.word).T

    def to_bytes(self) -> bytes:
        big = self.word.str[0] == ">"
        return varints(self.word.itemsize.bit_length() - 1 + 4 * big, self.repeats)

    @classmethod
    def read(cls, fields: Fields, most: int) -> Self:
        big, power = divmod(fields.choice("type of column", range(8)), 4)
        return cls(
            np.dtype(f"{'<>'[big]}u{1 << power}"), fields.number("width of a column", 1, most)
        )


def _bytes(count: int) -> list[Column]:
    return [Column(np.dtype("u1"), count)] if count else []


def columns_of(dtype: np.dtype[Any]) -> list[Column]:
    """Columns that cover a record in order, with its padding."""
    order = dtype.str[0]
    if dtype.subdtype:
        inner, repeats = columns_of(dtype.base), math.prod(dtype.shape)
        if len(inner) == 1:
            return [Column(inner[0].word, inner[0].repeats * repeats, inner[0].is_float)]
        return inner * repeats if len(inner) * repeats <= MAX_COLUMNS else _bytes(dtype.itemsize)
    if dtype.fields:
        columns, end = [], 0
        for field, offset, *_ in sorted(dtype.fields.values(), key=lambda each: each[1]):
            if offset >= end and field.itemsize:
                columns += _bytes(offset - end) + columns_of(field)
                end = offset + field.itemsize
        columns += _bytes(dtype.itemsize - end)
        return columns if len(columns) <= MAX_COLUMNS else _bytes(dtype.itemsize)
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return [Column(np.dtype(f"{order}i{dtype.itemsize // 2}"), 1, True)] * 2
    if dtype.kind in "biufmM" and dtype.itemsize <= 8:
        word = np.dtype(f"{order}{'u' if dtype.kind in 'bu' else 'i'}{dtype.itemsize}")
        return [Column(word, 1, dtype.kind == "f")]
    if dtype.kind == "U":
        return [Column(np.dtype(f"{order}u4"), dtype.itemsize // 4)]
    return _bytes(dtype.itemsize)


def strides_of(shape: tuple[int, ...]) -> Strides:
    """The distances between neighbours along the innermost axes that have any."""
    lengths = [length for length in reversed(shape) if length > 1][:MAX_AXES]
    return tuple(math.prod(lengths[:axis]) for axis in range(max(len(lengths), 1)))
