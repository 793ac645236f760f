"""From symbols to counts, and from counts to a small number of slots.

The decoder of a long message apportions the slots again, so the method is part of the format.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import f64, i64, inline, kernel, u64

Counts = NDArray[np.int64]
Symbols = NDArray[np.integer]

COPIES = 4
_HALVINGS = 40


@inline
def _table_at(indexes: Symbols | None, position: int) -> int:
    if indexes is None:
        return u64(0)
    return u64(indexes[u64(position)])


@kernel
def count_into(counts: Counts, symbols: Symbols, indexes: Symbols | None, low: int = 0) -> None:
    """Add each symbol to `counts[any copy, table, symbol - low]`.

    The last column counts symbols out of range. Neighbours go to different copies, so that a run
    does not wait on one counter.
    """
    last_table, last_symbol = u64(counts.shape[1] - 1), u64(counts.shape[2] - 1)
    for first in range(0, len(symbols), COPIES):
        for copy in range(COPIES):
            if first + copy < len(symbols):
                table = min(_table_at(indexes, first + copy), last_table)
                counts[copy, table, min(u64(symbols[u64(first + copy)] - low), last_symbol)] += 1


@inline
def _share(count: int, rate: float) -> int:
    return max(i64(f64(count) * rate + 0.5), min(count, 1))


@inline
def _shared(counts: Counts, rate: float) -> int:
    used = 0
    for symbol in range(len(counts)):
        used += _share(counts[symbol], rate)
    return used


@kernel
def apportion(sizes: Counts, counts: Counts, slots: int) -> None:
    """Share `slots` among each row's symbols by Webster's method, with one at least if it occurs.

    Bisection finds the slots per count at which the rounded shares just fit, and the symbols that
    would round up next take what is left. Requires rows with 1 to `slots` positive counts.
    """
    for table in range(len(counts)):
        row, mass = counts[table], 0
        for count in row:
            mass += count
        fits, spills = 0.0, 2.0 * slots / mass
        for _ in range(_HALVINGS):
            rate = (fits + spills) / 2
            used = _shared(row, rate)
            fits, spills = (rate, spills) if used <= slots else (fits, rate)
            if used == slots:
                break
        left = slots - _shared(row, fits)
        for symbol in range(len(row)):
            size = _share(row[symbol], fits)
            extra = min(_share(row[symbol], spills) - size, left)
            sizes[table, symbol], left = size + extra, left - extra


def apportioned(counts: Counts, precision: int) -> Counts:
    """The sizes for an `InterleavedAns`, from rows of counts that are known to be sound."""
    apportion(sizes := np.empty_like(counts), counts, 1 << precision)
    return sizes
