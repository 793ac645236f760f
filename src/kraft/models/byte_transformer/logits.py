"""Between chances and base-2 logits, without a maths library."""

from kraft.jit import f32, i32, inline
from kraft.jit.lanes import Vector, convert, reinterpret, splat
from kraft.jit.moves import lane
from kraft.models.byte_transformer.arithmetic import exp2
from kraft.models.llm.constants import MANTISSA

_LARGEST = 16.0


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
def chance_of(logit: float) -> float:
    return f32(lane(1.0 / (exp2(clamped(splat(f32(-logit)))) + 1.0), 0))
