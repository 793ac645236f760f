"""The distributions whose intervals are one line of arithmetic."""

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import (
    OK,
    Batch,
    Intervals,
    pack,
    peek,
    read_status,
    stream_at,
    stream_count,
    take,
)
from kraft.coders.distribution import (
    Distribution,
    Floats,
    Int32s,
    Shape,
    as_floats,
    element,
    parameter,
    range_from,
    spread,
)
from kraft.coders.inputs import Values, as_reals
from kraft.coders.steps import PRECISION, TOTAL
from kraft.errors import DistributionError
from kraft.jit import f64, i64, inline, kernel
from kraft.jit.lanes import select

MAX_UNIFORM = 1 << 31


@inline
def _bit_interval(probability: float, bit: bool) -> tuple[int, int]:
    ones = 1 + i64(f64(probability) * (TOTAL - 2))
    return select(bit, TOTAL - ones, 0), select(bit, ones, TOTAL - ones)


@kernel
def _bit_intervals(intervals: Intervals, bits: Int32s, probabilities: Floats) -> int:
    for position, bit in enumerate(bits):
        if not 0 <= bit <= 1:
            return position
        intervals[position, 0] = pack(*_bit_interval(element(probabilities, position), bit == 1))
    return OK


@kernel
def _read_bits(batch: Batch, bits: Int32s, probabilities: Floats) -> int:
    for number in range(stream_count(batch)):
        stream, begin, end = stream_at(batch, number, len(bits))
        for position in range(begin, end):
            probability = element(probabilities, position)
            bits[position] = bit = peek(stream) >= _bit_interval(probability, True)[0]
            take(stream, *_bit_interval(probability, bit))
    return read_status(batch)


class Bernoulli(Distribution):
    """The symbol 1 with the given probability, and 0 otherwise."""

    def __init__(self, probability: Values) -> None:
        self._probability = parameter(probability, "probability", 0.0, 1.0, "from 0 to 1")
        self.shape, self.low, self.high = self._probability.shape, 0, 1
        self._unrounded = as_floats(probability, "probability").astype(np.float64)

    def _log_weights(self) -> NDArray[np.float64]:
        return np.log2(np.stack([1 - self._unrounded, self._unrounded], -1), dtype=np.float64)

    def _fill(self, intervals: Intervals, symbols: Int32s, layout: Shape) -> int:
        return _bit_intervals(intervals, symbols, spread(self._probability, layout))

    def _read(self, batch: Batch, symbols: Int32s, layout: Shape) -> int:
        return _read_bits(batch, symbols, spread(self._probability, layout))


@inline
def _even_interval(choices: int, choice: int) -> tuple[int, int]:
    # Rounding up makes `slot * choices >> 32` the inverse. Written so, it stays within int64.
    start = ((choice << PRECISION) - 1) // choices + 1
    return start, ((choice << PRECISION) + (TOTAL - 1)) // choices + 1 - start


@kernel
def _even_intervals(
    intervals: Intervals, symbols: Int32s, sizes: NDArray[np.int64], low: int
) -> int:
    for position, symbol in enumerate(symbols):
        if not 0 <= symbol - low < element(sizes, position):
            return position
        intervals[position, 0] = pack(*_even_interval(element(sizes, position), symbol - low))
    return OK


@kernel
def _read_even(batch: Batch, symbols: Int32s, sizes: NDArray[np.int64], low: int) -> int:
    for number in range(stream_count(batch)):
        stream, begin, end = stream_at(batch, number, len(symbols))
        for position in range(begin, end):
            choice = peek(stream) * element(sizes, position) >> PRECISION
            symbols[position] = low + choice
            take(stream, *_even_interval(element(sizes, position), choice))
    return read_status(batch)


class Uniform(Distribution):
    """`size` equally likely symbols from `low` on. The size, up to 2**31, may be an array."""

    def __init__(self, size: Values, *, low: int = 0) -> None:
        sizes = as_reals(size, "size")
        if type(size) is int:
            sound, largest = 1 <= size <= MAX_UNIFORM, size
        else:
            wide = sizes.astype(np.float64)
            sound = bool(((wide >= 1) & (wide <= MAX_UNIFORM) & (wide == np.rint(wide))).all())
            largest = int(wide.max(initial=1)) if sound else 0
        if not sound:
            raise DistributionError(f"the size must be a whole number from 1 to {MAX_UNIFORM}")
        self._sizes = sizes.astype(np.int64)
        self.shape, self._ragged = sizes.shape, sizes.size > 1
        self.low, self.high = range_from(low, largest, MAX_UNIFORM)

    def _fill(self, intervals: Intervals, symbols: Int32s, layout: Shape) -> int:
        return _even_intervals(intervals, symbols, spread(self._sizes, layout), self.low)

    def _read(self, batch: Batch, symbols: Int32s, layout: Shape) -> int:
        return _read_even(batch, symbols, spread(self._sizes, layout), self.low)
