"""Rotary position embeddings (RoPE; Su et al., 2021), without a maths library.

An angle is a whole number of 2**-40 turns, so it wraps round exactly and never loses precision.
"""

from decimal import Context, Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

TURN_BITS = 40
_TAU = 6.283185307179586
_TERMS = 14


def turn_rates(base: float, head_size: int) -> list[Fraction]:
    """The turns per token of each pair of channels. `decimal` rounds `ln` and `exp` correctly."""
    digits = Context(prec=30, rounding="ROUND_HALF_EVEN")
    decay = digits.divide(digits.ln(Decimal(base)), head_size // 2)
    radians = [digits.exp(digits.multiply(decay, -pair)) for pair in range(head_size // 2)]
    return [Fraction(each) / Fraction(_TAU) for each in radians]


def whole_angles(turns: list[Fraction]) -> NDArray[np.int64]:
    return np.array([round(each * (1 << TURN_BITS)) for each in turns], np.int64)


def _series(squares: NDArray[np.float64], first_power: int) -> NDArray[np.float64]:
    """Taylor's series for cos x (power 0) or for sin x / x (power 1), by Horner's rule."""
    total = np.ones_like(squares)
    for power in range(2 * _TERMS + first_power, first_power, -2):
        total = 1.0 - total * squares / float(power * (power - 1))
    return total


def rotation_table(angles: NDArray[np.int64], positions: NDArray[np.int64]) -> NDArray[np.float32]:
    """(2, positions, head size): the factor of each channel, then that of its partner."""
    phases = np.outer(positions.astype(np.uint64), angles.astype(np.uint64))
    radians = (phases << np.uint64(64 - TURN_BITS)).view(np.int64) * (_TAU * 2.0**-64)
    cos, sin = _series(radians * radians, 0), _series(radians * radians, 1) * radians
    return np.array([np.hstack([cos, cos]), np.hstack([-sin, sin])], np.float32)
