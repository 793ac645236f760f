"""The steps of `torch_backend.arithmetic` in SIMD vectors, with the same bits, and log-odds.

A row is `count` numbers from `start` on, and zeros follow it up to a multiple of sixteen.
"""

import math

from kraft.jit import Array, f32, f64, i16, i32, inline, outline
from kraft.jit.lanes import Vector, convert, load, reinterpret, splat, store
from kraft.jit.moves import lane, total
from kraft.jit.products import greatest, rounded
from kraft.models.transformer.shape import (
    BEND,
    LEVEL,
    MANTISSA,
    MIDDLE,
    NORM_LEVELS,
    SMALLEST_PEAK,
)

_LARGEST = 16.0


@inline
def exp2(exponents: Vector) -> Vector:
    bits = convert((min(max(exponents, -60.0), 60.0) + 127.0) * MANTISSA, i32)
    offset = convert(bits & MANTISSA - 1, f32) - MIDDLE * MANTISSA
    parabola = offset * offset + LEVEL * MANTISSA * MANTISSA
    return parabola * (BEND / MANTISSA / MANTISSA) * reinterpret(bits, f32)


@outline
def step_of(row: Array, start: int, count: int, levels: int) -> float:
    """The step at which a row just fills `levels`."""
    peaks = splat(f32(SMALLEST_PEAK))
    for index in range(start, start + count, 16):
        peaks = max(peaks, reinterpret(reinterpret(load(row, index), i32) & 0x7FFFFFFF, f32))
    return f32(greatest(peaks) * f32(1 / levels))


@outline
def make_whole(
    row: Array, start: int, count: int, levels: int, parts: int, out: Array, place: int
) -> float:
    """Write a row as whole numbers, `parts` to each of its `levels`, and return a level's step."""
    step = step_of(row, start, count, levels)
    for index in range(0, count, 16):
        whole = rounded(load(row, start + index) / step * f32(parts))
        store(out, place + index, convert(convert(whole, i32), i16))
    return step


@outline
def mean(row: Array, start: int, count: int) -> float:
    step, sums = step_of(row, start, count, NORM_LEVELS), splat(f64(0))
    for index in range(start, start + count, 16):
        sums += convert(rounded(load(row, index) / step), f64)
    return f32(f32(total(sums)) * f32(1 / count) * step)


@outline
def root_mean_square(row: Array, start: int, count: int, epsilon: float) -> float:
    step, squares = step_of(row, start, count, NORM_LEVELS), splat(f64(0))
    for index in range(start, start + count, 16):
        whole = rounded(load(row, index) / step)
        squares += convert(whole * whole, f64)
    return f32(math.sqrt(f32(total(squares)) * f32(1 / count) * step * step + epsilon))


@inline
def clamped(numbers: Vector) -> Vector:
    """No logit or weight goes further, so nothing overflows or sinks to a subnormal."""
    return min(max(numbers, -_LARGEST), _LARGEST)


@inline
def _log2(numbers: Vector) -> Vector:
    """Within 0.008. A float's bits are a linear logarithm, which a parabola corrects."""
    bits = reinterpret(numbers, i32)
    fraction = convert(bits & MANTISSA - 1, f32) * (1 / MANTISSA)
    return convert((bits >> 23) - 127, f32) + (fraction + fraction * (1.0 - fraction) * 0.34375)


@inline
def log_odds(one: float, zero: float) -> float:
    return f32(lane(_log2(splat(f32(one))) - _log2(splat(f32(zero))), 0))


@inline
def sigmoid(logit: float) -> float:
    return f32(lane(1.0 / (exp2(clamped(splat(f32(-logit)))) + 1.0), 0))
