"""Cut the records of an array into columns of words, each of which is modelled alone."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kraft.models.arrays.bits import Values
from kraft.models.arrays.fitting import MAX_AXES, Strides
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

MAX_COLUMNS = 1 << 12
_SHORT = 8


@dataclass(frozen=True)
class Column:
    """`repeats` integers of type `word` in each record. They are coded one plane after another."""

    word: np.dtype[Any]
    repeats: int = 1
    is_float: bool = False
    short: bool = False
    """Whether a record has only the low three of a word's four bytes, as in 24-bit sound."""

    @classmethod
    def of(cls, order: str, kind: str, width: int, repeats: int = 1) -> Self:
        """`order` and `kind` are NumPy's letters."""
        word = np.dtype(f"{order}{'u' if kind == 'u' else 'i'}{width + (width == 3)}")
        return cls(word, repeats, kind == "f", width == 3)

    @property
    def size(self) -> int:
        return (self.word.itemsize - self.short) * self.repeats

    def _planes(self, records: Bytes, offset: int) -> NDArray[Any]:
        """A view by plane and record. For short words, first by byte, from the lowest."""
        own = records[:, offset : offset + self.size]
        if not self.short:
            return own.view(self.word).T
        return own.reshape(-1, self.repeats, 3).T[:: -1 if self.word.str[0] == ">" else 1]

    def take(self, records: Bytes, offset: int) -> Values:
        """This column's integers, plane after plane, from a row of bytes for each record."""
        planes = self._planes(records, offset)
        if self.short:
            low, middle, high = planes
            planes = high.view(np.int8).astype(np.int32) << 16 | middle.astype(np.int32) << 8 | low
        return planes.astype(np.int64, order="C").ravel()

    def put(self, records: Bytes, offset: int, values: Values) -> None:
        """The inverse of `take`."""
        target, planes = self._planes(records, offset), values.reshape(self.repeats, -1)
        if self.short:
            for index, own in enumerate(target):
                own[:] = planes.view(np.uint8)[:, index::8]
        else:
            np.copyto(target, planes, casting="unsafe")

    def to_bytes(self) -> bytes:
        big = self.word.str[0] == ">"
        kind = _SHORT + big if self.short else self.word.itemsize.bit_length() - 1 + 4 * big
        return varints(kind, self.repeats)

    @classmethod
    def read(cls, fields: Fields, most: int) -> Self:
        kind = fields.choice("type of column", range(_SHORT + 2))
        big, width = (kind - _SHORT, 3) if kind >= _SHORT else (kind // 4, 1 << kind % 4)
        return cls.of("<>"[big], "u", width, fields.number("width of a column", 1, most))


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
