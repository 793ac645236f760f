"""Linear prediction of each integer from those at fixed distances before it.

An axis is just a distance: in a grid 100 wide, the value above lies 100 back. All arithmetic wraps
at 64 bits, so any weights are reversible.
"""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from kraft.jit import inline, kernel, u64
from kraft.jit.lanes import WIDTH, Vector, load, select, splat, store
from kraft.jit.moves import count_true, lane, load_padded, running_total, store_clipped
from kraft.models.arrays.bits import Mask, Values, put, signed_number, signed_varints
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

MAX_TAPS = 64
MAX_STAGES = 1 << 10
MAX_SHIFT = 30
_UNROLLED = 8


@inline
def _weighted(values: Values, first: int, taps: Values, skipped: int, bias: int) -> Vector:
    """The sums over all but the first `skipped` taps, for sixteen values."""
    total = splat(bias)
    if first + WIDTH <= len(values):
        for tap in range(skipped, len(taps)):
            total += load(values, first - taps[u64(tap), 0]) * taps[u64(tap), 1]
    else:
        for tap in range(skipped, len(taps)):
            total += load_padded(values, first - taps[tap, 0], 0) * taps[tap, 1]
    return total


@inline
def _fill(previous: int, other: int) -> int:
    """A missing value is the mean of two neighbours, which cannot diverge across a wide gap."""
    return previous + (other - previous >> 1)


@kernel
def _fill_missing(values: Values, missing: Bytes, reach: int, centre: int) -> None:
    for first in range(0, len(values), WIDTH):
        if count_true(load_padded(missing, first, 0) > 0):
            previous = values[u64(first - 1)] if first else centre
            for index in range(first, min(first + WIDTH, len(values))):
                other = values[u64(index - reach)] if index >= reach > 1 else previous
                previous = select(missing[u64(index)], _fill(previous, other), values[u64(index)])
                values[u64(index)] = previous


@kernel
def _subtract(values: Values, start: int, taps: Values, bias: int, shift: int) -> None:
    """Turn values from `start` on into residuals, the last first, so that it works in place."""
    for first in range(start + (len(values) - start - 1) // WIDTH * WIDTH, start - 1, -WIDTH):
        change = _weighted(values, first, taps, 0, bias) >> shift
        guess = load_padded(values, first - 1, 0) + change
        store_clipped(values, first, load_padded(values, first, 0) - guess)


@inline
def _order(near: int, whole: bool, last_weight: int, second_weight: int) -> int:
    """Of the difference that the `near` taps take, or -1. `whole` weights are just these two."""
    if whole and (last_weight, second_weight) == (-1, 0):
        return 0
    if whole and (last_weight, second_weight) == (1, -1):
        return 2
    return -1 if near else 1


@kernel
def _add(
    values: Values,
    missing: Bytes,
    start: int,
    taps: Values,
    bias: int,
    shift: int,
    reach: int,
    scratch: Values,
) -> None:
    """The inverse of `_subtract`. Only taps nearer than a vector's width wait for each other.

    Without those, or with those of plain differences, sixteen values are running totals.
    `scratch` holds the sums of the far taps, and then the weights of the nearest, by distance.
    """
    unrolled = _UNROLLED if start >= _UNROLLED else 2
    near = held = 0
    for distance in range(WIDTH):
        scratch[WIDTH + distance] = 0
    for tap in range(len(taps)):
        near, held = near + (taps[tap, 0] < WIDTH), held + (taps[tap, 0] <= unrolled)
        if taps[tap, 0] <= unrolled:
            scratch[WIDTH + taps[tap, 0]] = taps[tap, 1]
    last_weight, second_weight = scratch[WIDTH + 1], scratch[WIDTH + 2]
    deep = held > 0 and taps[held - 1, 0] > 2
    last, second = values[start - 1], values[max(start - 2, 0)]
    order = _order(near, held == near and not deep and not shift, last_weight, second_weight)
    repeats = order == 1 and reach == 1  # A missing value is then a step of zero.
    for first in range(start, len(values), WIDTH):
        far = _weighted(values, first, taps, near, bias)
        absent = load_padded(missing, first, 0) > 0
        if order >= 0 and first + WIDTH <= len(values) and (repeats or not count_true(absent)):
            sums = select(absent, 0, load(values, first) + (far >> shift))
            if order == 2:
                sums = running_total(sums) + (last - second)
            if order:
                sums = running_total(sums) + last
            store(values, first, sums)
            last, second = lane(sums, WIDTH - 1), lane(sums, WIDTH - 2)
            continue
        store(scratch, 0, far)
        for index in range(first, min(first + WIDTH, len(values))):
            total = scratch[u64(index - first)] + second * second_weight
            if deep:
                for distance in range(_UNROLLED, 2, -1):
                    total += values[u64(index - distance)] * scratch[WIDTH + distance]
            tap = held
            while tap < near:
                total += values[u64(index - taps[u64(tap), 0])] * taps[u64(tap), 1]
                tap += 1
            value = values[u64(index)] + last + (total + last * last_weight >> shift)
            if missing[u64(index)]:
                value = _fill(last, values[u64(index - reach)] if index >= reach else last)
            values[u64(index)], last, second = value, value, last


@dataclass(frozen=True)
class Stage:
    """From `start` on, a value is the one before it plus a weighted sum of `taps`.

    Each tap is a distance and a weight in units of 2**-shift. Distances rise, up to `start`.
    """

    start: int
    taps: tuple[tuple[int, int], ...] = ()
    shift: int = 0

    def arguments(self, centre: int) -> tuple[int, Values, int, int]:
        bias = (1 << self.shift >> 1) - centre * sum(weight for _, weight in self.taps)
        wrapped = (bias + (1 << 63)) % (1 << 64) - (1 << 63)
        return self.start, self._matrix, wrapped, self.shift

    @functools.cached_property
    def _matrix(self) -> Values:
        return np.array(self.taps, np.int64).reshape(-1, 2)

    def to_bytes(self) -> bytes:
        stored, before = varints(self.start, self.shift, len(self.taps)), 0
        for distance, weight in self.taps:
            stored += varints(distance - before) + signed_varints(weight)
            before = distance
        return stored

    @classmethod
    def read(cls, fields: Fields, earliest: int, count: int) -> Self:
        start = fields.number("start of a predictor", earliest, count - 1)
        shift = fields.number("precision of a predictor", 0, MAX_SHIFT)
        taps, distance = [], 0
        for _ in range(fields.number("number of taps", 0, MAX_TAPS)):
            distance += fields.number("distance between taps", 1, start - distance)
            taps.append((distance, signed_number(fields, "weight")))
        return cls(start, tuple(taps), shift)


@dataclass(frozen=True)
class Predictor:
    """Values before the first stage are predicted as `centre`.

    Missing values are filled from the value before them and the one `reach` back.
    """

    centre: int
    stages: tuple[Stage, ...] = ()
    reach: int = 1

    def fill(self, values: Values, missing: Mask) -> None:
        if self.stages:
            put(values[: self.stages[0].start], missing, self.centre)
            _fill_missing(values, missing.view(np.uint8), self.reach, self.centre)

    def subtract(self, values: Values, missing: Mask) -> None:
        """Replace `values` by their residuals. Those of missing values mean nothing."""
        self.fill(values, missing)
        stop = len(values)
        for stage in reversed(self.stages):
            _subtract(values[:stop], *stage.arguments(self.centre))
            stop = stage.start
        values[:stop] -= self.centre

    def add(self, values: Values, missing: Mask) -> None:
        """Replace residuals, which are zero where `missing`, by their values."""
        stops = [stage.start for stage in self.stages] + [len(values)]
        if self.centre:
            values[: stops[0]] += self.centre
        scratch, flags = np.empty(2 * WIDTH, np.int64), missing.view(np.uint8)
        for stage, stop in zip(self.stages, stops[1:], strict=True):
            _add(values[:stop], flags, *stage.arguments(self.centre), self.reach, scratch)

    def to_bytes(self) -> bytes:
        head = signed_varints(self.centre) + varints(self.reach, len(self.stages))
        return head + b"".join(stage.to_bytes() for stage in self.stages)

    @classmethod
    def read(cls, fields: Fields, count: int) -> Self:
        centre = signed_number(fields, "centre")
        reach = fields.number("reach of a missing value", 1, count)
        stages: list[Stage] = []
        for _ in range(fields.number("number of predictors", 0, MAX_STAGES)):
            stages.append(Stage.read(fields, stages[-1].start + 1 if stages else 1, count))
        return cls(centre, tuple(stages), reach)
