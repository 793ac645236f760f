"""Ways to round numbers of a common scale to few levels. A finer `step` costs more bits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.models.tensors.conversions import Floats
from kraft.support.wire import Fields, varints

Symbols = NDArray[np.uint16]

FARTHEST = (1 << 12) - 1
"""The most steps from zero to a level."""
_MOST_LEVELS = 2 * FARTHEST + 1
SMALLEST, _LARGEST = 2.0**-40, 2.0**40
_CELLS_PER_STEP = 16
_LLOYD_ROUNDS = 8
_STEEP = 1.0
# The squared error that a bit is worth at a high rate, where a step s gives an error of s**2 / 12.
_SQUARED_STEPS_PER_BIT = np.log(2) / 6


def check_range(numbers: Floats) -> Floats:
    """Refuse stored numbers whose products or sums could be subnormal or infinite."""
    sizes = np.abs(numbers[numbers.view("<u4") != 0])
    if not ((sizes >= SMALLEST) & (sizes <= _LARGEST)).all():
        raise CorruptError("a quantised tensor holds a level or a centre that is out of range")
    return numbers


@dataclass(frozen=True)
class Codebook:
    """Symbol `s` stands for `numbers[s]`, or for `(s - zero) * numbers[0]` if steps are even."""

    count: int
    zero: int | None
    numbers: Floats

    def levels(self, symbols: Symbols) -> Floats:
        """What each symbol stands for. One past the last gives some finite number."""
        if self.zero is None:
            return self.numbers.take(symbols, mode="clip")
        levels: Floats = np.subtract(symbols, self.zero, dtype=np.float32)
        levels *= self.numbers[0]
        return levels

    def pack(self) -> bytes:
        kind = 0 if self.zero is None else self.zero + 1
        return varints(self.count, kind) + self.numbers.astype("<f4").tobytes()

    @classmethod
    def read(cls, fields: Fields) -> Self:
        count = fields.number("number of levels", 1, _MOST_LEVELS)
        kind = fields.number("kind of codebook", 0, _MOST_LEVELS)
        numbers = check_range(np.frombuffer(fields.take(4 * (1 if kind else count)), "<f4"))
        return cls(count, kind - 1 if kind else None, numbers)


def _cells(values: Floats, step: float) -> tuple[NDArray[np.int32], int]:
    """Each value's nearest multiple of `step`, counted from the lowest, and the place of zero."""
    scaled = values * np.float32(1 / step)
    cells = np.rint(scaled, out=scaled).astype(np.int32)
    lowest = min(int(cells.min()), 0)
    cells -= lowest
    return cells, -lowest


def uniform(values: Floats, step: float) -> tuple[Codebook, Symbols]:
    """Even steps, which are close to the best for any smooth density once entropy is coded."""
    cells, zero = _cells(values, step)
    if step > _STEEP and (multiples := (cells - zero).astype(np.float32)).any():
        # The density falls across a wide cell, so its values lie nearer to zero than its middle.
        step = float((multiples * values).sum() / np.square(multiples).sum())
    codebook = Codebook(int(cells.max()) + 1, zero, np.array([step], np.float32))
    return codebook, cells.astype(np.uint16)


def kmeans(values: Floats, step: float) -> tuple[Codebook, Symbols]:
    """Lloyd's k-means on a histogram, where a level's distance includes the bits that it costs.

    This is Chou, Lookabaugh and Gray's entropy-constrained quantiser. Zero stays a level.
    """
    cells, zero = _cells(values, step / _CELLS_PER_STEP)
    counts = np.bincount(cells)
    places = (np.arange(len(counts)) - zero) / _CELLS_PER_STEP
    owners = np.rint(places - np.rint(places[0])).astype(np.intp)
    for turn in range(_LLOYD_ROUNDS + 1):
        members = np.bincount(owners, counts)
        used = members > 0
        owners = np.maximum(np.cumsum(used) - 1, 0)[owners]
        levels = np.bincount(owners, counts * places) / members[used]
        if zero < len(counts):
            levels[owners[zero]] = 0
        if turn < _LLOYD_ROUNDS:
            costs = -_SQUARED_STEPS_PER_BIT * np.log2(members[used])
            gaps = np.maximum(np.diff(levels), 1 / _CELLS_PER_STEP)
            borders = (levels[1:] + levels[:-1] + np.diff(costs) / gaps) / 2
            owners = np.searchsorted(np.maximum.accumulate(borders), places)
    numbers = np.where(np.abs(levels * step) < 2 * SMALLEST, 0, levels * step).astype(np.float32)
    return Codebook(len(numbers), None, numbers), owners.astype(np.uint16)[cells]


def logarithmic(values: Floats, step: float) -> tuple[Codebook, Symbols]:
    """Levels `step` octaves apart, and zero. No value moves by more than `step / 2` of itself.

    A positive float's bits, read as an integer, are close enough to its logarithm.
    Requires values that are +0 or positive, and span fewer than `_MOST_LEVELS` steps.
    """
    width = round(step * (1 << 23))
    cells = (values.view(np.int32) + width // 2) // width
    used = np.bincount(cells) > 0
    numbers = (np.flatnonzero(used) * width).astype(np.int32).view(np.float32)
    return Codebook(len(numbers), None, numbers), (np.cumsum(used) - 1).astype(np.uint16)[cells]


METHODS = {"uniform": uniform, "kmeans": kmeans}
