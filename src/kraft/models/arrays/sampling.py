"""Where the encoder looks at an array, and what it measures there."""

import functools
import math

import numpy as np

from kraft.jit import kernel, u64
from kraft.models.arrays import fitting
from kraft.models.arrays.bits import Mask, Values

_SHORTEST_PERIOD = 5
_GROUP = 8


@functools.lru_cache(32)
def _fractions(count: int) -> Values:
    """Rising 32-bit fractions, one in each of `count` equal parts, in step with no row length."""
    index = np.arange(count)
    return ((index << 32) + (index * index * 0x9E3779B1 & 0xFFFFFFFF)) // count


def scatter(start: int, stop: int, count: int) -> Values:
    """`count` places spread over a range."""
    return start + (_fractions(count) * (stop - start) >> 32)


@kernel
def _scatter_present(
    places: Values, present: Values, fractions: Values, missing: Mask, start: int, stop: int
) -> bool:
    """As `scatter`, without those missing. Return whether enough are left to fill `places`."""
    found = 0
    for fraction in fractions:
        present[u64(found)] = place = start + (fraction * (stop - start) >> 32)
        found += not missing[u64(place)]
    for index in range(len(places)):
        places[index] = present[u64(index * found) // u64(len(places))]
    return found >= len(places)


def scatter_between(missing: Mask, start: int, stop: int, count: int) -> Values:
    """`count` places whose values are not missing, or none if the range has nothing else."""
    places = np.empty(count, np.int64)
    for tries in count, 4 * count, 32 * count:
        present = np.empty(tries, np.int64)
        if _scatter_present(places, present, _fractions(tries), missing, start, stop):
            return places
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


@kernel
def _common_step(integers: Values, earlier: Values, gaps: Values, steps: Values) -> int:
    count = 0
    for index in range(len(integers)):
        gaps[count] = integers[index] - earlier[index]
        count += gaps[count] != 0
    for index in range(0 if count else len(integers)):
        gaps[count] = integers[index] - integers[0]
        count += gaps[count] != 0
    every = count // (_GROUP * len(steps)) + 1
    groups = count // every // _GROUP if count >= 4 * _GROUP else 1
    for group in range(groups):
        step = 0
        for index in range(group * _GROUP, (group + 1) * _GROUP if groups > 1 else count):
            step = math.gcd(step, gaps[index * every]) if step != 1 else 1
        while group and steps[group - 1] > step:
            steps[group], group = steps[group - 1], group - 1
        steps[group] = step
    step, misses = steps[groups // 2], 0
    for index in range(0, count if step > 1 else 0, every):
        misses += gaps[index] % step != 0
    return step if step > 1 and misses * 8 * every < count else 1


def common_step(integers: Values, earlier: Values) -> int:
    """The greatest step that divides most gaps between neighbours: the median of groups' gcds."""
    return _common_step(integers, earlier, np.empty_like(integers), np.empty(16, np.int64))
