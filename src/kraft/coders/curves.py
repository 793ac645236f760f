"""The standard Gaussian, Laplace and logistic distribution functions, as tables.

A curve is a piecewise linear CDF: 4,096 straight pieces between whole numbers of slots, so it
never falls, whatever the rounding. The tables come from `+ - * /` alone, and so are the same on
every machine. They are part of the format.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.coders.steps import TOTAL

Reals = NDArray[np.float64]

GAUSSIAN, LAPLACE, LOGISTIC = range(3)
CELLS = 4096
CELLS_PER_SCALE = np.array([256.0, 64.0, 64.0])
"""The curves reach 8, 32 and 32 scales from the mean. Less than a slot lies beyond."""

_ROOT_OF_TWO_PI = 2.5066282746310002


def _exp(x: Reals) -> Reals:
    """e**x for x from 0 to 32: Taylor's series at x / 64, squared six times."""
    result = np.ones_like(x)
    for term in range(18, 0, -1):
        result = 1 + result * x / (64 * term)
    for _ in range(6):
        result = result * result
    return result


def _gaussian_tail(z: Reals) -> Reals:
    """One half, less the density times z + z**3 / 3 + z**5 / (3 * 5) + ..."""
    series = np.ones_like(z)
    for odd in range(241, 1, -2):
        series = 1 + series * (z * z) / odd
    return 0.5 - z * series / (_ROOT_OF_TWO_PI * _exp(z * z / 2))


def _knots() -> Reals:
    z = np.arange(CELLS // 2 + 1) / CELLS_PER_SCALE[:, None]
    tails = [_gaussian_tail(z[GAUSSIAN]), 0.5 / _exp(z[LAPLACE]), 1 / (1 + _exp(z[LOGISTIC]))]
    slots = np.floor(np.array(tails) * TOTAL + 0.5)
    return np.hstack([slots[:, :0:-1], TOTAL - slots, np.full((len(slots), 1), TOTAL)])


KNOTS = _knots()
"""The slots below each end of a cell. The last is repeated."""

QUANTILES = np.array(
    [
        np.interp((np.arange(CELLS) + 0.5) * (TOTAL / CELLS), knots, np.arange(CELLS + 2.0))
        for knots in KNOTS
    ]
)
"""About how many scales from the mean each 4,096th of the slots lies. It only speeds a search."""
QUANTILES = (QUANTILES - CELLS // 2) / CELLS_PER_SCALE[:, None]
