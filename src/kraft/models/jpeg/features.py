"""What the mixer's keys and the refiner see of a coefficient's surroundings."""

from typing import NamedTuple

import numpy as np

from kraft.jit import Array, Record, f32, i32, i64, inline, u8, u64
from kraft.jit.lanes import Vector, convert, load, reinterpret, select, splat, store, with_lane
from kraft.jit.moves import gather, lane_numbers
from kraft.models.jpeg import curves, dct, scales
from kraft.models.jpeg.recipe import Feature, Recipe
from kraft.models.jpeg.window import ABOVE, NOTHING
from kraft.models.mixing.keys import scramble
from kraft.models.pixels.vectors import clamp, log2, magnitude, root, shuffler

_INSIDE, _INSIDE_SIZES = int(Feature.INSIDE), int(Feature.INSIDE_SIZES)
_PLACE, _SHAPE, _HISTORY = int(Feature.PLACE), int(Feature.SHAPE), int(Feature.HISTORY)
_PLACES = np.arange(64) | (dct.V + dct.U) << 8 | dct.V << 16 | dct.U << 24

TRAIL = np.dtype(
    [
        *[(name, "i8") for name in ("zeros", "nonzeros", "history", "sees_neighbours")],
        *[(name, "f4") for name in ("seen", "expected", "fading")],
    ],
    align=True,
)
"""How the block has gone so far. `seen` and `expected` are fading sums of errors and of scales."""


class Forecast(NamedTuple):
    """For the coefficient at `place`, in steps of its quantiser."""

    place: int
    mean: float
    scale: float
    rest: float
    """The sum of the scales of the places after it."""


def _neighbours() -> Array:
    """For each place, where sixteen values that are known by then lie in the window."""
    table: list[int] = []
    for k, (v, u) in enumerate(zip(dct.V.tolist(), dct.U.tolist(), strict=True)):
        near = [(v - 1, u), (v, u - 1), (v - 1, u - 1), (v - 2, u), (v, u - 2), (v, 0), (0, u)]
        places = [*(dct.PLACES.get(each, k) for each in near), k - 1]
        table += [each if 0 <= each < k else NOTHING for each in places]
        table += [*range(ABOVE + k, NOTHING, 64), *[NOTHING] * 4]
    return np.array(table, np.int32)


_NEIGHBOURS = _neighbours()
_lower_halves = shuffler([*range(8), *range(16, 24)])


def configure(trail: Record, recipe: Recipe) -> None:
    trail["fading"] = 1 - recipe.surprise_fading / 256
    used = {term.feature for key in recipe.mixer.all_keys() for term in key}
    trail["sees_neighbours"] = any(each < Feature.PLACE for each in used)


@inline
def begin(trail: Record) -> None:
    trail.zeros, trail.nonzeros, trail.history, trail.seen, trail.expected = 0, 0, 0, 1, 1


@inline
def observe(trail: Record, forecast: Forecast, value: int, error: float) -> None:
    share, value = f32(1) / (forecast.scale + f32(1)), value * (forecast.place > 0)
    trail.seen = error * share + (trail.seen * trail.fading + f32(0.0625))
    trail.expected = forecast.scale * share + (trail.expected * trail.fading + f32(0.0625))
    trail.zeros = (trail.zeros + 1) * (forecast.place > 0) * (value == 0)
    trail.nonzeros += value != 0
    trail.history = scramble(trail.history + value + 65536)


@inline
def _near(window: Record, k: int) -> Vector:
    return convert(gather(window.values, load(_NEIGHBOURS, 16 * k)), f32)


@inline
def _describe_neighbours(features: Array, steps: Vector) -> None:
    sizes = convert(min(magnitude(steps), 127.0) + 0.5, i32)
    store(features, _INSIDE, reinterpret(convert(select(steps < 0.0, 0 - sizes, sizes), u8), u64))
    lengths = max((reinterpret(convert(sizes, f32), i32) >> 23) - 126, 0)
    signs = select(sizes > 0, select(steps < 0.0, splat(i32(32)), 16), 0)
    store(features, _INSIDE_SIZES, reinterpret(convert(lengths | signs, u8), u64))


@inline
def describe(features: Array, trail: Record, window: Record, forecast: Forecast, lean: int) -> None:
    k, mean, scale, rest = forecast
    if trail.sees_neighbours:
        _describe_neighbours(features, _near(window, k) * window.reciprocals[u64(k)])
    progress = min(trail.zeros, 3) | (trail.zeros > 0) << 8 | trail.nonzeros << 16
    features[_PLACE], features[_HISTORY] = _PLACES[u64(k)] | progress << 32, trail.history
    level = curves.level_of(scale)
    surprise = min(max(curves.level_of(trail.seen) - curves.level_of(trail.expected) + 8, 0), 15)
    shape = level | curves.level_of(rest) << 8 | surprise << 16 | lean << 24
    features[_SHAPE] = shape | (i64(mean + mean) & 255) << 32


@inline
def set_inputs(
    inputs: Array, trail: Record, window: Record, sizes: Record, forecast: Forecast, taps: Vector
) -> None:
    """Give the refiner its inputs, most of which are ratios to the scale."""
    k, mean, scale, rest = forecast
    step, unit = window.reciprocals[u64(k)], f32(1) / (scale + f32(0.125))
    sources = splat(sizes.extras[u64(k)] * f32(4))
    for index in range(scales.SOURCES):
        sources = with_lane(sources, index, sizes.sources[u64(64 * index + k)])
    sources = with_lane(with_lane(sources * step, 13, rest * f32(0.0625)), 14, abs(mean) * f32(4))
    ratios = with_lane((sources + 0.125) * unit, 15, trail.seen / trail.expected)
    store(inputs, 0, clamp(log2(ratios), 4.0))
    near, taps = _near(window, k) * step, taps * step
    signed = with_lane(select(lane_numbers() < 8, near, taps), 15, mean * f32(4)) * unit
    store(inputs, 16, signed / root(signed * signed + 1.0))
    logarithms = log2((magnitude(_lower_halves(near, taps)) + 0.25) * unit) * 0.5
    store(inputs, 32, clamp(with_lane(logarithms, 2, f32(min(trail.zeros, 2))), 4.0))
