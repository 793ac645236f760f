"""A scale for each element of a matrix: that of its row times that of its column.

Scales are logarithms, in whole steps. They are read off a float's bits, which is close enough and
the same on every processor.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kraft.coders.number_lists import pack_numbers, unpack_numbers
from kraft.errors import CorruptError
from kraft.jit import f32, kernel
from kraft.jit.lanes import WIDTH, splat
from kraft.jit.moves import load_padded, store_clipped, total
from kraft.models.tensors.conversions import Floats
from kraft.support.wire import Fields, varints

Levels = NDArray[np.int16]

_STEP_BITS = 21  # four steps to an octave
_HIGHEST_LEVEL = 62
_HIGHEST_TOTAL = 1 << 10
_TINY, _HUGE = np.float32(2.0**-110), np.float32(2.0**110)
# A level costs about 4 bits, and saves 0.04 bits an element for each squared step that it explains.
_SQUARED_STEPS_WORTH_A_LEVEL = 100


def _steps(sizes: Floats) -> NDArray[np.int32]:
    bits = np.clip(sizes, _TINY, _HUGE).astype(np.float32).view(np.int32)
    steps: NDArray[np.int32] = bits + (1 << _STEP_BITS - 1) >> _STEP_BITS
    return steps


def factors(levels: NDArray[Any]) -> Floats:
    """2**(level / 4), with straight lines between the powers of two. Requires |level| < 500."""
    result: Floats = ((levels.astype(np.int32) << _STEP_BITS) + (127 << 23)).view(np.float32)
    return result


def _shares(levels: Levels, count: int) -> Floats:
    """The weights for a mean of `count` sizes from which their levels are taken out."""
    return np.full(count, 1 / count, np.float32) / factors(levels)


@kernel
def _weigh_columns(means: Floats, sizes: Floats, shares: Floats) -> None:
    for row in range(len(sizes)):
        sums = splat(f32(0))
        for first in range(0, len(shares), WIDTH):
            sums += load_padded(sizes[row], first, 0) * load_padded(shares, first, 0)
        means[row] = total(sums)


@kernel
def _weigh_rows(means: Floats, sizes: Floats, shares: Floats) -> None:
    for row in range(len(sizes)):
        for first in range(0, len(means), WIDTH):
            weighted = load_padded(sizes[row], first, 0) * shares[row]
            store_clipped(means, first, load_padded(means, first, 0) + weighted)


def _levels(sizes: Floats, elements_each: int) -> Levels:
    """Levels for the mean sizes of rows or columns, or just one if they would not pay."""
    steps = _steps(sizes)
    levels = np.maximum(steps - steps.max() + _HIGHEST_LEVEL, 1).astype(np.int64)
    spread = len(levels) * int((levels**2).sum()) - int(levels.sum()) ** 2
    if spread * elements_each < _SQUARED_STEPS_WORTH_A_LEVEL * len(levels) ** 2:
        return np.ones(1, np.int16)
    result: Levels = (levels - levels.min() + 1).astype(np.int16)
    return result


@dataclass(frozen=True)
class Scales:
    """The scale at [r, c] is `common + rows[r] + columns[c]`. A list of one level serves all."""

    shape: tuple[int, int]
    rows: Levels
    columns: Levels
    common: int

    @classmethod
    def fit(cls, sizes: Floats, rounds: int = 1) -> Self:
        """Scales that follow the mean of finite `sizes`, as four times a float32's exponent."""
        height, width = sizes.shape
        columns, row_means = np.ones(1, np.int16), np.empty(height, np.float32)
        for _ in range(rounds):
            _weigh_columns(row_means, sizes, _shares(columns, width))
            rows, means = _levels(row_means, width), np.zeros(width, np.float32)
            _weigh_rows(means, sizes, _shares(rows, height))
            columns = _levels(means, height)
        common = int(_steps((means / factors(columns)).mean(keepdims=True))[0])
        return cls((height, width), rows, columns, common)

    def pack(self) -> bytes:
        stored = varints(self.shape[1], self.common)
        for levels in self.rows, self.columns:
            stored += b"\1" + pack_numbers(levels, wide=False) if len(levels) > 1 else b"\0"
        return stored

    @classmethod
    def read(cls, fields: Fields, count: int) -> Self:
        width = fields.number("number of columns", 1, count)
        common = fields.number("common scale", 0, _HIGHEST_TOTAL)
        if count % width:
            raise CorruptError("the rows of a tensor do not fill its piece")
        rows, columns = (
            unpack_numbers(fields, length, _HIGHEST_LEVEL, wide=False).astype(np.int16)
            if fields.choice("kind of scales", range(2))
            else np.ones(1, np.int16)
            for length in (count // width, width)
        )
        return cls((count // width, width), rows, columns, common)

    def fill(self, out: Levels, offset: int = 0) -> None:
        """Write each element's scale, less `offset`, in the order of the rows."""
        rows = np.broadcast_to(self.rows + (self.common - offset), self.shape[0])
        np.add(rows[:, None], self.columns, out=out.reshape(self.shape))
