"""Find the length of a record or image row, and the size of a sample."""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import i16, kernel, readonly
from kraft.jit.lanes import convert, load, store
from kraft.models.piece import Bytes

_MAX_STRIDE = 8192
_PROBES, _PROBE_BYTES = 96, 16
_WIDTHS = np.array([1, 2, 3, 4])


@kernel
def _add_distances(data: Bytes, positions: NDArray[np.int64], costs: NDArray[np.int16]) -> None:
    """Add how unlike each position's byte is to those before it. The last cost is for lag 1."""
    for position in positions:
        for index in range(0, len(costs), 16):
            difference = convert(load(data, position - len(costs) + index), i16) - data[position]
            gap = max(difference, 0 - difference)
            # A concave cost, like the bits that the difference would take. At most 21.
            cost = min(gap, 1) * 5 + min(gap, 6) + min(gap >> 2, 10)
            store(costs, index, load(costs, index) + cost)


def find_layout(data: Bytes) -> tuple[int, int]:
    """The stride and the bytes in a sample. Data with no rows gets a stride of a few samples."""
    lags = min(len(data) // 8, _MAX_STRIDE) // 16 * 16
    if not lags:
        return 4, 1
    # Squares spread the probes over every column, which even steps would not.
    starts = lags + np.arange(_PROBES) ** 2 * 7919**2 % (len(data) - lags - _PROBE_BYTES)
    reversed_costs = np.zeros(lags, np.int16)
    _add_distances(
        readonly(data), (starts[:, None] + np.arange(_PROBE_BYTES)).ravel(), reversed_costs
    )
    costs = reversed_costs[::-1].astype(np.int64)
    width = int(_WIDTHS[np.argmin(costs[:4] * (20 + _WIDTHS))])
    # Nearby samples are always alike. A row shows as a dip after the cost has risen.
    plateau = np.maximum.accumulate(costs[width - 1 :: width]).repeat(width)
    dips = plateau[: lags - width] - costs[width - 1 : -1]
    if dips.max() * 16 < plateau[-1]:
        return 4 if width == 1 else 2 * width, width
    near_best = np.flatnonzero(dips * 10 >= dips.max() * 9)[0]
    return int(near_best + np.argmax(dips[near_best : near_best + 4 * width])) + width, width
