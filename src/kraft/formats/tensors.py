"""Where a tensor lies in a file of any format, and how it is seen as rows."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kraft.models.tensors.elements import BYTE, ELEMENTS, Element

TIE_WINDOW = 128 << 20
"""How far apart equal tensors are found, unless their size is rare."""

_SLAB = 4 << 20
_SHORTEST_ROW = 64
_ROW_OF_A_VECTOR = 1 << 10
# An embedding has up to three duplicates, and no other tensor has its size.
_RARE = 4
_FARTHEST = 1 << 62
_MOST_AXES = 64
_KINDS = {"F16": "f", "F32": "f", "F64": "f", "C64": "c", "C128": "c"}
_WORD_TYPES = {
    name: np.dtype(f"<{_KINDS.get(name, 'i' if name[0] == 'I' else 'u')}{element.width}")
    for name, element in ELEMENTS.items()
}
_BYTE_TYPE = _WORD_TYPES["U8"]


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    start: int
    size: int
    axes: tuple[int, ...] = ()
    """The order of the axes in memory, slowest first, if it is not the usual one."""
    numpy_type: "np.dtype[Any] | None" = None
    editable: bool = False
    """Whether its file stays sound when its values change, having no checksum of them."""

    @property
    def stop(self) -> int:
        return self.start + self.size

    @property
    def element(self) -> Element:
        return ELEMENTS.get(self.dtype, BYTE)

    @property
    def word_type(self) -> "np.dtype[Any]":
        """A NumPy type as wide as an element, and of its kind if NumPy has one."""
        return (
            _WORD_TYPES.get(self.dtype, _BYTE_TYPE) if self.numpy_type is None else self.numpy_type
        )

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The axes that are longer than 1, in their order in memory."""
        shape = [self.shape[axis] for axis in self.axes] or self.shape
        return tuple(length for length in shape if length != 1)

    def columns(self) -> int:
        """The length of a row if it is seen as a matrix, or 0 if it is better seen as a vector."""
        columns = 1
        for length in reversed(self.stored_shape[1:] if self.dtype in ELEMENTS else ()):
            if columns < _SHORTEST_ROW:
                columns *= length
        return columns if 1 < columns <= _SLAB // self.element.width else 0

    def columns_in(self, size: int) -> int:
        """The length of a row for `size` of its bytes. Even a vector's scale may drift."""
        count, columns = size // self.element.width, self.columns()
        if columns and not count % columns:
            return columns
        columns = math.gcd(count, _ROW_OF_A_VECTOR)
        return columns if columns >= _SHORTEST_ROW else count

    def slab_size(self) -> int:
        """It depends on the row alone, so a grown vocabulary leaves earlier slabs as they are."""
        row = self.element.width * (self.columns() or _ROW_OF_A_VECTOR)
        return _SLAB // row * row

    def moved(self, distance: int) -> Self:
        return dataclasses.replace(self, start=self.start + distance)


def are_sizes(values: Sequence[object]) -> bool:
    """Whether untrusted values can be a shape, strides or offsets."""
    return len(values) <= _MOST_AXES and all(
        type(each) is int and 0 <= each < 1 << 63 for each in values
    )


def is_shape(values: Sequence[Any], width: int = 16) -> bool:
    """Whether NumPy can make an array of this shape, which even an empty one may rule out."""
    return are_sizes(values) and math.prod(filter(None, [*values, width])) < 1 << 63


def tie_reaches(tensors: list[Tensor], depth: int) -> Iterator[int]:
    """For each tensor of a file, in order, how far ahead one that may equal it lies."""
    alike = defaultdict(list)
    for tensor in tensors:
        alike[tensor.dtype, tensor.size].append(tensor)
    for tensor in tensors:
        group = alike[tensor.dtype, tensor.size]
        distance = group[-1].start - tensor.start
        # In an archive, the next file may be another version of the same model.
        near = TIE_WINDOW if depth else min(distance, TIE_WINDOW)
        yield max(near, min(distance, _FARTHEST)) if len(group) <= _RARE else near
