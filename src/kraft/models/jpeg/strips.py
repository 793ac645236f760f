"""A strip is some rows of an image's coefficients: what the transform gives and the model codes."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

MAX_COMPONENTS, MAX_SAMPLING, MAX_SIDE = 4, 4, 8192
LONGEST_HEADER = 16 + 65 * MAX_COMPONENTS
_SAME_QUANTISERS = 16


class Component(NamedTuple):
    across: int
    down: int
    """With `across`, its blocks in a minimum coded unit (MCU)."""
    quantisers: bytes
    """In zigzag order. They guide the model, and need not be exact."""


@dataclass(frozen=True)
class Header:
    columns: int
    rows: int
    """With `columns`, in MCUs."""
    components: tuple[Component, ...]
    value_count: int

    @property
    def block_counts(self) -> list[int]:
        return [self.columns * self.rows * each.across * each.down for each in self.components]

    @property
    def block_count(self) -> int:
        return sum(self.block_counts)

    @property
    def widest(self) -> int:
        """The most blocks in a row."""
        return self.columns * max(each.across for each in self.components)

    @property
    def strip_size(self) -> int:
        return len(self.to_bytes()) + self.block_count + 2 * self.value_count

    def to_bytes(self, before: "Header | None" = None) -> bytes:
        """Components that equal those `before` are left out."""
        components = () if before and before.components == self.components else self.components
        stored, last = varints(self.columns, self.rows, self.value_count, len(components)), b""
        for across, down, quantisers in components:
            same, last = quantisers == last, quantisers
            stored += varints(_SAME_QUANTISERS * same + 4 * (across - 1) + down - 1)
            stored += b"" if same else quantisers
        return stored

    @classmethod
    def read(cls, fields: Fields, before: "Header | None" = None) -> Self:
        columns = fields.number("width of a strip", 1, MAX_SIDE)
        rows = fields.number("height of a strip", 1, MAX_SIDE)
        value_count = fields.number("number of coefficients", 1, 1 << 28)
        components: list[Component] = []
        for _ in range(fields.number("number of components", int(not before), MAX_COMPONENTS)):
            form = fields.number("sampling", 0, _SAME_QUANTISERS * (1 + bool(components)) - 1)
            own = components[-1].quantisers if form & _SAME_QUANTISERS else bytes(fields.take(64))
            components.append(Component((form >> 2 & 3) + 1, (form & 3) + 1, own))
        found = before.components if before and not components else tuple(components)
        header = cls(columns, rows, found, value_count)
        if not header.block_count <= value_count <= 64 * header.block_count:
            raise CorruptError("the coefficients of a strip do not fit its blocks")
        return header


class Strip(NamedTuple):
    """Its blocks come component by component, and row by row."""

    header: Header
    lengths: Bytes
    """For each block, from 1 to 64: how many values it has before it ends in zeros."""
    values: NDArray[np.int16]
    """In zigzag order, and so starting with the DC coefficient itself."""

    def parts(self) -> list[Bytes]:
        header = np.frombuffer(self.header.to_bytes(), np.uint8)
        return [header, self.lengths, self.values.view(np.uint8)]

    def check(self) -> None:
        lengths = self.lengths
        if not 1 <= lengths.min() <= lengths.max() <= 64 or lengths.sum() != len(self.values):
            raise CorruptError("the blocks of a strip do not fit its coefficients")


def read_strips(data: Bytes, most: int) -> list[Strip]:
    """From one to `most` strips. Their arrays are views, and their values may be unaligned."""
    fields, strips = Fields(data.data), list[Strip]()
    while len(strips) < most:
        header = Header.read(fields)
        lengths = np.frombuffer(fields.take(header.block_count), np.uint8)
        values = np.frombuffer(fields.take(2 * header.value_count), np.int16)
        strips.append(Strip(header, lengths, values))
        strips[-1].check()
        if not fields.remaining:
            return strips
    raise CorruptError("there are too many strips")
