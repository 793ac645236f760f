"""Choose which neighbours predict a value, and fit their weights by robust least squares.

The sums run in a fixed order, so the same array gets the same weights on every processor.
"""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

from kraft.jit import f64, inline, kernel, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import WIDTH, load, splat
from kraft.jit.moves import total
from kraft.models.arrays.bits import Values
from kraft.models.arrays.prediction import Stage

Reals = NDArray[np.float64]
Strides = tuple[int, ...]

MAX_AXES = 4
_AXIS_SPACING = (1.0, 1.01, 1.3, 2.1)  # outer axes are often time or depth, and less alike
_RIDGE = 1e-11


@functools.cache
def _nearest(axes: int, count: int) -> list[tuple[int, ...]]:
    """The steps back along each axis, innermost first, to the `count` nearest earlier points."""
    radius = (count, 5, 3, 2)[axes - 1]
    points = itertools.product(range(-radius, radius + 1), repeat=axes)
    earlier = [point for point in points if point[::-1] > (0,) * axes]
    return sorted(
        earlier, key=lambda point: sum(_AXIS_SPACING[a] * step**2 for a, step in enumerate(point))
    )[:count]


@functools.lru_cache(256)
def stencil(strides: Strides, taps: int, count: int) -> tuple[int, ...]:
    """The rising distances to the neighbours in an array of `count` values, starting with 1."""
    distances = {
        sum(step * stride for step, stride in zip(point, strides, strict=True))
        for point in _nearest(len(strides), taps)
    }
    return tuple(sorted({1} | {each for each in distances if 0 < each < 0.6 * count}))


@inline
def _dot(a: Reals, b: Reals) -> float:
    sums = splat(0.0)
    for first in range(0, len(a), WIDTH):
        sums += load(a, first) * load(b, first)
    return total(sums)  # type: ignore[no-any-return]


@inline
def _factor(lower: Reals, rows: Reals, confidence: Reals, scratch: Reals) -> None:
    """The Cholesky factor of the weighted products of `rows`, the last of which is the target."""
    for row in range(len(rows)):
        for index in range(len(confidence)):
            scratch[index] = rows[row, index] * confidence[index]
        for column in range(row + 1):
            product = rest = _dot(scratch, rows[column])
            for inner in range(column):
                rest -= lower[row, inner] * lower[column, inner]
            if column < row:
                lower[row, column] = rest / lower[column, column]
            else:
                lower[row, row] = math.sqrt(max(rest, 0.0) + product * _RIDGE + 1e-30)


@inline
def _solve(weights: Reals, lower: Reals, used: int) -> None:
    """The best weights for the first `used` rows."""
    for row in range(used - 1, -1, -1):
        rest = lower[len(lower) - 1, row]
        for later in range(row + 1, used):
            rest -= lower[later, row] * weights[later]
        weights[row] = rest / lower[row, row]


@inline
def _reweigh(confidence: Reals, errors: Reals) -> None:
    """An error costs its logarithm, so large ones must count for little."""
    lengths = 0
    for index in range(len(errors)):
        lengths += bit_length(u64(min(abs(errors[index]), 2.0**60)))
    typical = f64(1 << lengths // len(errors))
    for index in range(len(errors)):
        confidence[index] = 1.0 / (errors[index] * errors[index] + typical * typical)


@kernel
def _fit(
    weights: Reals,
    sizes: Values,
    patches: Values,
    centre: int,
    rounds: int,
    work: Reals,
    lower: Reals,
) -> float:
    """Fit `weights[k]` on the first `sizes[k]` neighbours. Return the largest step in the sample.

    The rows are the last value less the centre, then each other neighbour less the last value.
    """
    taps, largest = len(patches) - 1, 0.0
    rows, confidence, errors = work[: taps + 1], work[taps + 1], work[taps + 2]
    for index in range(len(confidence)):
        rows[0, index] = patches[1, index] - centre
        rows[taps, index] = patches[0, index] - patches[1, index]
        errors[index] = abs(rows[taps, index])
        largest = max(largest, errors[index])
    for tap in range(1, taps):
        for index in range(len(confidence)):
            rows[tap, index] = patches[tap + 1, index] - patches[1, index]
            errors[index] += abs(rows[tap, index]) / taps
    for _ in range(rounds):
        _reweigh(confidence, errors)
        _factor(lower, rows, confidence, errors)
        for stage in range(len(sizes)):
            _solve(weights[stage], lower, sizes[stage])
        for index in range(len(confidence)):
            errors[index] = rows[taps, index]
        for tap in range(taps):
            weight = weights[len(sizes) - 1, tap]
            for index in range(len(confidence)):
                errors[index] -= weight * rows[tap, index]
    return largest


def fit_stages(
    patches: Values, distances: tuple[int, ...], sizes: list[int], centre: int, rounds: int
) -> list[Stage]:
    """A stage for each of the rising `sizes`, on that many of the nearest neighbours.

    `patches` has a column for each sample, a multiple of sixteen: the value, then its neighbours.
    """
    taps = len(distances)
    weights = np.zeros((len(sizes), taps))
    work, lower = np.empty((taps + 3, patches.shape[1])), np.empty((taps + 1, taps + 1))
    largest = _fit(weights, np.array(sizes), patches, centre, rounds, work, lower)
    length = int(largest).bit_length()
    shift = max(min(length + 4, 20, 61 - length), 0)
    whole = np.rint(np.clip(np.nan_to_num(weights), -1024, 1024) * (1 << shift)).astype(np.int64)
    whole[:, 0] -= whole[:, 1:].sum(1)
    return [
        Stage(
            distances[size - 1], tuple(t for t in zip(distances, row, strict=True) if t[1]), shift
        )
        for size, row in zip(sizes, whole.tolist(), strict=True)
    ]


@kernel
def score_periods(scores: Values, values: Values, places: Values, longest: int) -> None:
    """Add up how unlike the steps at `places` are to those `longest - k` before, for each k."""
    for place in places:
        step = values[place] - values[place - 1]
        earlier = values[place - longest - 1 :]
        for index in range(len(scores)):
            scores[index] += bit_length(abs(earlier[index + 1] - earlier[index] - step))
