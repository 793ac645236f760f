"""Where the encoder looks at an array, and what it measures there."""

import functools
import math

import numpy as np

from kraft.models.arrays import fitting
from kraft.models.arrays.bits import Mask, Values

_SHORTEST_PERIOD = 5


@functools.lru_cache(32)
def _fractions(count: int) -> Values:
    """Rising 32-bit fractions, one in each of `count` equal parts, in step with no row length."""
    index = np.arange(count)
    return ((index << 32) + (index * index * 0x9E3779B1 & 0xFFFFFFFF)) // count


def scatter(start: int, stop: int, count: int) -> Values:
    """`count` places spread over a range."""
    return start + (_fractions(count) * (stop - start) >> 32)


def scatter_between(missing: Mask, start: int, stop: int, count: int) -> Values:
    """`count` places whose values are not missing, or none if the range has nothing else."""
    places = scatter(start, stop, count)
    if not missing[places].any():
        return places
    places = scatter(start, stop, 4 * count)
    present = places[~missing[places]]
    if len(present) < count:
        present = start + np.flatnonzero(~missing[start:stop])
    return present[scatter(0, len(present), count)] if len(present) else present


def find_period(values: Values, longest: int) -> int:
    """The distance at which a series best repeats its steps, if a second sample bears it out."""
    longest = min(longest, len(values) // 4, max(len(values) // 32, longest // 5))
    if longest < 4 * _SHORTEST_PERIOD:
        return 0
    scores = np.zeros((2, longest - _SHORTEST_PERIOD + 1), np.int64)
    places = scatter(longest + 1, len(values), 256)
    for half in 0, 1:
        fitting.score_periods(scores[half], values, places[half::2].copy(), longest)
    check = scores[1] - scores[1].sum() // scores.shape[1]
    if check[np.argmin(scores[0])] >= -2 * np.abs(check).sum() // len(check):
        return 0
    # Multiples of a period score as well as it does, so take the shortest of the best.
    both = scores.sum(0)
    good = both <= (7 * both.min() + both.sum() // len(both)) // 8
    return longest - int(good.nonzero()[0][-1])


def common_step(integers: Values, earlier: Values) -> int:
    """The greatest step that divides most of the gaps between neighbours."""
    gaps = integers - earlier
    gaps = gaps[gaps != 0] if gaps.any() else integers - integers[0]
    gaps = gaps[:: len(gaps) // 128 + 1]
    if len(gaps) < 32:
        return int(np.gcd.reduce(gaps))
    steps = np.sort(np.gcd.reduce(gaps[: len(gaps) // 8 * 8].reshape(-1, 8), axis=1))
    step = int(steps[len(steps) // 2])
    return step if step > 1 and np.count_nonzero(gaps % step) * 8 < len(gaps) else 1


def entropy(counts: Values) -> float:
    """The bits of all the symbols that were counted."""
    used = counts[counts > 0]
    return float(used.sum() * math.log2(used.sum()) - (used * np.log2(used)).sum())
