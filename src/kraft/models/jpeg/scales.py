"""Predict how large each coefficient is, as a weighted sum of the sizes around it.

Lanes are places in the block, so all 64 are predicted at once, and trained at once. The weights
follow the exponentiated gradient (Kivinen and Warmuth, 1997) of a geometric distribution.
"""

import numpy as np

from kraft.jit import Array, Record, f32, i64, inline, u64
from kraft.jit.lanes import Vector, convert, load, splat, store
from kraft.jit.moves import total
from kraft.models.jpeg import dct
from kraft.models.jpeg.recipe import Recipe
from kraft.models.jpeg.window import FIRST_GUIDE, SECOND_GUIDE, TINY, Around
from kraft.models.mixing.network import nudge
from kraft.models.pixels.vectors import magnitude

SOURCES = 12
_LEAST_WEIGHT, _GREATEST_WEIGHT, _STEEPEST = 2.0**-14, 8.0, 4.0

WEIGHTS = np.dtype(
    [
        *[("near", "f4", SOURCES * 64), ("own", "f4", 64 * 64), ("edge", "f4", 64 * 16)],
        *[("blocks", "i8"), ("spare", "i8", 7)],
    ]
)
SCALES = np.dtype(
    [
        ("sources", "f4", SOURCES * 64),
        ("taps", "f4", 64 * 16),
        *[(name, "f4", 64) for name in ("sums", "extras", "errors", "sizes", "steps")],
        ("places", "u1", 64),
        ("count", "i8"),
        *[(name, "f4") for name in ("rate", "scale_rate", "scale_boost", "scale_blocks")],
        *[(name, "f4") for name in ("least_step", "softness", "value_share", "wide_share")],
        ("spare", "f4", 6),
    ],
    align=True,
)

_CLOSENESS = np.where(dct.DISTANCES, 4096 // (1 + dct.DISTANCES) ** 2, 0)
_BLUR = (_CLOSENESS / _CLOSENESS.sum(0)).astype(np.float32).ravel()
_AFTER = np.repeat(np.array([0, 1], np.float32), 64)
"""From `63 - k` on, it has ones at the places after `k`."""


def configure(scales: Record, weights: Record, recipe: Recipe) -> None:
    for name in "scale_rate", "scale_boost", "least_step":
        scales[name] = getattr(recipe, name) / 4096
    for name in "softness", "value_share", "wide_share":
        scales[name] = getattr(recipe, name) / 256
    scales["scale_blocks"] = recipe.scale_blocks
    weights["near"], weights["edge"] = recipe.near_weight / 4096, recipe.edge_weight / 4096
    weights["near"][:, :64] /= 8
    weights["own"] = (recipe.own_weight / 256 / (1 + dct.DISTANCES) ** 2).ravel()


@inline
def _source(scales: Record, weights: Record, index: int, first: int, sizes: Vector) -> Vector:
    store(scales.sources, 64 * index + first, sizes)
    return sizes * load(weights.near, 64 * index + first)


@inline
def _guide(window: Record, at: int) -> Vector:
    return magnitude(convert(load(window.values, at), f32))


@inline
def begin(scales: Record, weights: Record, window: Record, around: Around) -> None:
    """Sum what the other blocks say."""
    own, above, left, above_left, above_right = around
    activity = splat(f32(0))
    for at in range(0, 64, 16):
        activity += _guide(window, FIRST_GUIDE + at) * 0.125 + _guide(window, SECOND_GUIDE + at)
    activity = splat(total(activity) * f32(1 / 256))
    for at in range(0, 64, 16):
        sums = _source(scales, weights, 0, at, load(window.quantisers, at))
        sums += _source(scales, weights, 1, at, load(above.sizes, at))
        sums += _source(scales, weights, 2, at, load(left.sizes, at))
        corners = load(above_left.sizes, at) + load(above_right.sizes, at)
        sums += _source(scales, weights, 3, at, corners * 0.5)
        sums += _source(scales, weights, 4, at, load(above.blurred, at))
        sums += _source(scales, weights, 5, at, load(left.blurred, at))
        corners = load(above_left.blurred, at) + load(above_right.blurred, at)
        sums += _source(scales, weights, 6, at, corners * 0.5)
        wide = (load(left.wide, at) + load(above_right.wide, at)) * 0.5
        sums += _source(scales, weights, 7, at, wide)
        sums += _source(scales, weights, 8, at, _guide(window, FIRST_GUIDE + at) * 0.125)
        sums += _source(scales, weights, 9, at, _guide(window, SECOND_GUIDE + at))
        sums += _source(scales, weights, 10, at, load(own.sizes, at))
        sums += _source(scales, weights, 11, at, activity)
        store(scales.sums, at, sums)
        store(scales.extras, at, splat(f32(0)))
        store(scales.errors, at, splat(f32(0)))
        store(scales.sizes, at, splat(f32(0)))
    age = f32(1) + f32(weights.blocks) / scales.scale_blocks
    scales.count, scales.rate = 0, scales.scale_rate + scales.scale_boost / age
    weights.blocks += 1


@inline
def predict(scales: Record, weights: Record, k: int, taps: Vector) -> float:
    """The expected error at place `k`, given also the sizes of what predicts its mean."""
    store(scales.taps, 16 * k, magnitude(taps))
    extra = total(magnitude(taps) * load(weights.edge, 16 * k))
    scales.extras[u64(k)] = extra
    return scales.sums[u64(k)] + extra  # type: ignore[no-any-return]


@inline
def still_to_come(scales: Record, window: Record, k: int) -> float:
    """The expected errors after place `k`, in steps of their quantisers."""
    rest = splat(f32(0))
    for at in range(0, 64, 16):
        rest += load(scales.sums, at) * (load(window.reciprocals, at) * load(_AFTER, 63 - k + at))
    return total(rest)  # type: ignore[no-any-return]


@inline
def _gradient(scales: Record, errors: Vector, sums: Vector, quantisers: Vector) -> Vector:
    excess = min(errors - sums, (sums + quantisers * scales.softness) * _STEEPEST)
    return excess * scales.rate / ((sums + quantisers * scales.softness) * sums)


@inline
def _train(scales: Record, weights: Array, at: int, step: Vector) -> None:
    old = load(weights, at)
    new = old + (old + scales.least_step) * step
    store(weights, at, min(max(new, _LEAST_WEIGHT), _GREATEST_WEIGHT))


@inline
def observe(scales: Record, weights: Record, k: int, error: float, value: float) -> None:
    """Note the error and the value at place `k`, which raise the scales of the places after it."""
    scales.errors[u64(k)] = error
    size = error + (abs(value) - error) * (scales.value_share if k else f32(0))
    scales.sizes[u64(k)], scales.places[u64(scales.count)] = size, k
    scales.count += size > 0
    for at in range(0, 64, 16):
        nudge(scales.sums, at, load(weights.own, 64 * k + at) * load(_AFTER, 63 - k + at) * size)


@inline
def end(scales: Record, weights: Record, window: Record, own: Record, length: int) -> None:
    """Learn from all 64 places, and leave the block's sizes to its neighbours."""
    for at in range(0, 64, 16):
        predicted = load(scales.sums, at) + load(scales.extras, at)
        step = _gradient(scales, load(scales.errors, at), predicted, load(window.quantisers, at))
        store(scales.steps, at, step)
        for source in range(0, 64 * SOURCES, 64):
            _train(scales, weights.near, source + at, step * load(scales.sources, source + at))
        blurred = splat(f32(0))
        for index in range(scales.count):
            k = i64(scales.places[u64(index)])
            size = scales.sizes[u64(k)]
            _train(scales, weights.own, 64 * k + at, step * size)
            blurred += load(_BLUR, 64 * k + at) * size
        sizes, wide = load(scales.sizes, at), load(scales.sources, 7 * 64 + at)
        store(own.sizes, at, sizes)
        store(own.blurred, at, blurred)
        store(own.wide, at, wide + (sizes - wide) * scales.wide_share + TINY)
    for k in range(min(length + 1, 64)):
        _train(scales, weights.edge, 16 * k, load(scales.taps, 16 * k) * scales.steps[u64(k)])
