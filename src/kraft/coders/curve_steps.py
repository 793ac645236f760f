"""Coding by one curve or by a mixture of curves, cut into bins one unit wide."""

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
from kraft.coders.curves import CELLS, CELLS_PER_SCALE, KNOTS, QUANTILES
from kraft.coders.distribution import Floats, Int32s
from kraft.coders.steps import TOTAL
from kraft.jit import f64, i64, inline, kernel, u64

Curves = tuple[NDArray[np.int64], Floats, Floats, int, int]
"""The kind of each component, the means, the scales, `low` and `high`."""

Weights = NDArray[np.float64] | None
"""Like means and scales, they are flat: a run of components for each symbol, or one run for all."""

_TINY = 2.0**-100  # Scales and weights are raised to this: some processors flush subnormals.


@kernel
def normalise(shares: NDArray[np.float64], weights: Floats, parts: int) -> bool:
    """Divide each run of weights by its sum, and return whether every run had one."""
    for first in range(0, len(weights), parts):
        mass = 0.0
        for index in range(first, first + parts):
            shares[u64(index)] = max(f64(weights[u64(index)]), _TINY)
            mass += shares[u64(index)]
        if mass <= parts * _TINY:
            return False
        for index in range(first, first + parts):
            shares[u64(index)] /= mass
    return True


@inline
def _at(values: NDArray[np.floating], position: int, part: int, parts: int) -> float:
    return f64(values[u64(min(position * parts, len(values) - parts) + part)])


@inline
def _clamped(value: float, most: int) -> float:
    value = value if value > 0 else 0.0
    return value if value < most else f64(most)


@inline
def _below(curves: Curves, position: int, part: int, parts: int, edge: float) -> float:
    """The slots of one component that lie below `edge`. No step lets it fall as `edge` rises."""
    kinds, means, scales, _, _ = curves
    kind = u64(kinds[u64(part)])
    stretch = CELLS_PER_SCALE[kind] / max(_at(scales, position, part, parts), _TINY)
    place = (edge - _at(means, position, part, parts)) * stretch + CELLS // 2
    place = _clamped(place, CELLS)
    cell = i64(place)
    left = KNOTS[kind, u64(cell)]
    return f64(left + (place - cell) * (KNOTS[kind, u64(cell + 1)] - left))


@inline
def _start(curves: Curves, weights: Weights, position: int, symbol: int) -> int:
    """The first slot of a symbol. Each has one slot of its own, and the edge bins get the tails."""
    kinds, _, _, low, high = curves
    if weights is None:
        mass = _below(curves, position, 0, 1, symbol - 0.5)
    else:
        mass = 0.0
        for part in range(len(kinds)):
            weight = _at(weights, position, part, len(kinds))
            mass += weight * _below(curves, position, part, len(kinds), symbol - 0.5)
    shared = TOTAL - (high - low + 1)
    start = min(i64(mass * (shared / TOTAL)), shared) + symbol - low
    return 0 if symbol == low else TOTAL if symbol > high else start


@kernel
def curve_intervals(intervals: Intervals, symbols: Int32s, curves: Curves, weights: Weights) -> int:
    _, _, _, low, high = curves
    for position in range(len(symbols)):
        symbol = i64(symbols[position])
        if not low <= symbol <= high:
            return position
        start = _start(curves, weights, position, symbol)
        intervals[position, 0] = pack(start, _start(curves, weights, position, symbol + 1) - start)
    return OK


@inline
def _guess(curves: Curves, weights: Weights, position: int, slot: int) -> int:
    """The symbol that would own `slot` if the heaviest component were alone."""
    kinds, means, scales, low, high = curves
    best, parts = 0, 1
    if weights is not None:
        parts = len(kinds)
        for part in range(1, parts):
            if _at(weights, position, part, parts) > _at(weights, position, best, parts):
                best = part
    z = QUANTILES[u64(kinds[u64(best)]), u64(slot) // u64(TOTAL // CELLS)]
    mean, scale = _at(means, position, best, parts), _at(scales, position, best, parts)
    return low + i64(_clamped(mean + (0.5 - low) + z * scale, high - low))


@inline
def _owner(curves: Curves, weights: Weights, position: int, slot: int) -> tuple[int, int, int]:
    """The symbol that owns `slot`, with its start and size: gallop from a guess, then bisect."""
    _, _, _, low, high = curves
    left = _guess(curves, weights, position, slot)
    right, stride = left + 1, 1
    start, end = _start(curves, weights, position, left), _start(curves, weights, position, right)
    while slot < start or slot >= end or right - left > 1:
        if slot < start:
            right, end, left = left, start, max(left - stride, low)
            probe = left
        elif slot >= end:
            left, start, right = right, end, min(right + stride, high + 1)
            probe = right
        else:
            probe = left + right >> 1
        found, stride = _start(curves, weights, position, probe), 2 * stride
        if probe == left or (probe != right and found <= slot):
            left, start = probe, found
        else:
            right, end = probe, found
    return left, start, end - start


@kernel
def read_by_curves(batch: Batch, symbols: Int32s, curves: Curves, weights: Weights) -> int:
    for number in range(stream_count(batch)):
        stream, begin, end = stream_at(batch, number, len(symbols))
        for position in range(begin, end):
            symbol, start, size = _owner(curves, weights, position, peek(stream))
            take(stream, start, size)
            symbols[u64(position)] = symbol
    return read_status(batch)
