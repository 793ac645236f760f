"""Binarise a sample as symbols, each of which picks one of sixteen bins of the range that is left.

Two bell curves with the predicted mean and scale give the mixer its guesses: Student's t with six
degrees of freedom, or a blend of it with heavier tails, and Student's t with two.
"""

import numpy as np

from kraft.jit import Array, Record, f32, i32, i64, inline, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import Vector, convert, load, select, splat, with_lane
from kraft.jit.moves import count_true, lane, lane_numbers, total
from kraft.models.pixels import bias_correction, stages
from kraft.models.pixels.recipe import Recipe, SampleFeature
from kraft.models.pixels.tables import Tables
from kraft.models.pixels.vectors import clamp, root, shuffler

_SHAPE, _CENTRE = int(SampleFeature.SHAPE), int(SampleFeature.CENTRE)
_QUANTILES = (
    np.array([0, -28, -19, -14, -10, -7, -4, -2, 0, 2, 4, 7, 10, 14, 19, 28], np.float32) / 8
)
_NARROWER = 2.25
"""The heavy curve is this much narrower, which gives the two similar middles."""
_FLOOR = 2.0**-20
"""This much mass is spread evenly, which covers the rounding in the far tails."""

BINS = np.dtype(
    [
        ("corrections", bias_correction.CORRECTIONS),
        *[(name, "f4") for name in ("bin_width", "tail", "far_tail")],
        ("absolute", "i8"),
    ],
    align=True,
)

Curve = tuple[float, float, int]
"""A mean, a scale, and the greatest value that a sample may have."""

_following = shuffler(range(1, 17))


def guess_count(recipe: Recipe) -> int:
    return 2 + bool(recipe.corrections)


def configure(bins: Record, recipe: Recipe) -> None:
    bias_correction.configure(bins["corrections"], recipe)
    bins["absolute"], bins["bin_width"] = recipe.absolute, recipe.bin_width / 256
    bins["tail"], bins["far_tail"] = recipe.tail / 512, recipe.far_tail * 3 / 2048


@inline
def _below(bins: Record, edges: Vector, curve: Curve, heavy: bool) -> Vector:
    """Twice the probability below each edge, less one. The range's ends take what lies beyond."""
    mean, scale, top = curve
    reach = f32(_NARROWER if heavy else 1.0) / scale
    tangent = (convert(edges, f32) - (mean + f32(0.5))) * reach
    # Student's distributions are polynomials in the sine of this angle.
    sine = tangent / root(tangent * tangent + 1.0)
    cosine2 = 1.0 - sine * sine
    below = sine if heavy else sine * ((cosine2 * bins.far_tail + bins.tail) * cosine2 + 1.0)
    return select(edges <= 0, -1.0, select(edges > top, 1.0, below))


@inline
def _masses(bins: Record, edges: Vector, high: int, curve: Curve, heavy: bool) -> Vector:
    below = _below(bins, edges, curve, heavy)
    whole = splat(f32(1)) if high > curve[2] else _below(bins, splat(i32(high)), curve, heavy)
    return max(_following(below, whole) - below, 0.0)


@inline
def _around(bins: Record, centre: int, scale: float) -> Vector:
    """Edges that widen with the scale and away from `centre`, but are at least 1 apart."""
    steps = lane_numbers() - 8
    scaled = convert(load(_QUANTILES, 0) * (scale * bins.bin_width), i32)
    edges = select(steps < 0, min(scaled, steps), max(scaled, steps)) + centre
    return with_lane(edges, 0, i32(0))


@inline
def _guess(
    bins: Record,
    stage: Record,
    table: Array,
    edges: Vector,
    ends: Vector,
    first: int,
    curve: Curve,
    confidence: int,
) -> None:
    """Offer the mixer each curve. Were all bins one wide, lane 0 would hold the value `first`."""
    low, high = i64(lane(edges, 0)), i64(lane(ends, 15))
    floors = convert(ends - edges, f32) * (f32(_FLOOR) / f32(high - low)) + 2.0**-48
    light = _masses(bins, edges, high, curve, False) + floors
    stages.guess(stage, 0, stages.logits(light), confidence)
    stages.guess(
        stage, 1, stages.logits(_masses(bins, edges, high, curve, True) + floors), confidence
    )
    if bins.corrections.count:
        single = (edges == lane_numbers() + first) & (ends == edges + 1)
        tilted = bias_correction.tilt(bins.corrections, table, light, first, single)
        stages.guess(stage, 2, stages.logits(tilted), confidence)


@inline
def binarise(
    bins: Record,
    stage: Record,
    tables: Tables,
    cursor: Record,
    channel: int,
    mean: float,
    scale: float,
) -> int:
    """Write a channel of the wanted colour or read it, and return its value."""
    value, curve = cursor.wanted >> 16 * channel & 0xFFFF, (mean, scale, cursor.top)
    centre, octave = i64(stage.features[_CENTRE]), i64(stage.features[_SHAPE] >> u64(3)) & 15
    slots, weights = tables.sample_slots, tables.sample_weights
    low, high, inner = 0, cursor.top + 1, 0
    while high - low > 1:
        if inner or bins.absolute:
            shift = max(bit_length(high - low - 1) - 4, 0)
            edges, first = (lane_numbers() << shift) + low, low
        else:
            edges, first = _around(bins, centre, scale), centre - 8
        edges = min(max(edges, low), high)
        ends, kind = _following(edges, splat(i32(high))), 2 * channel + inner
        _guess(bins, stage, tables.corrections, edges, ends, first, curve, 16 * kind + octave)
        way, salt = count_true(edges <= value) - 1, (low << 17 | high) * inner << 2 | channel
        way = stages.code(stage, slots, weights, cursor, tables.code, kind, salt, way)
        if bins.corrections.count:
            bias_correction.learn(bins.corrections, tables.corrections, way)
        low, high, inner = i64(lane(edges, way)), i64(lane(ends, way)), 1
    return min(low, i64(cursor.top))


@inline
def slopes(error: float, scale: float) -> tuple[float, float]:
    """How the log-likelihood of a sample grows with the mean, per scale, and with the log scale.

    They are averaged over sixteen points of the sample's own bin, which matters for small scales.
    """
    points = clamp((convert(lane_numbers(), f32) * (1 / 16) + (error - f32(15 / 32))) / scale, 32.0)
    closeness = 1.0 / (points * points + 1.0)
    density = closeness * closeness * (closeness * closeness)
    pull = density * closeness * points
    norm = f32(7) / total(density)
    return total(pull) * norm, total(pull * points) * norm - f32(1)
