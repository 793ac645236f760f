"""The numbers in the transformer's arithmetic, which its PyTorch and Numba executors share."""

import math

BYTE_LEVELS = 127
LIMB = 128
"""A fine activation is two bytes: `high + low / LIMB`."""

SMALLEST_PEAK = 2.0**-40
NORM_LEVELS = 1 << 16
LOG2_E = 1.4426950408889634

MANTISSA = 1 << 23
# 2**f / (1 + f) is within 0.4% of BEND * ((f - MIDDLE)**2 + LEVEL) for f from 0 to 1.
BEND, MIDDLE, LEVEL = 0.23046875, 0.48828125, 4.0859375

WEIGHT_BITS = 24.0
SHARES = 120_000
"""Attention is dealt out in so many shares. Even if all round up, they weigh bytes to < 2**24."""


def query_levels(head_size: int) -> int:
    """The largest whole number in a query, so that float32 holds its product with a key."""
    return min((1 << 24) // (BYTE_LEVELS * head_size), 2047)


def sharpness(head_size: int) -> float:
    """From the product of a query and a key to a base-2 score."""
    return LOG2_E / math.sqrt(head_size)
