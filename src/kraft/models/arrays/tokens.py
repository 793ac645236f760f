"""A residual as a token, which is entropy coded, and low bits, which are stored as they are.

The token holds the sign, the bit length and `detail` bits after the leading one, like a tiny float.
With a detail of 2, the numbers 0 to 7 are their own tokens, 8 and 9 share token 8, and so on.
A negative number takes the complement of the token of its complement.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import f32, i32, i64, inline, kernel, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import Vector, convert, reinterpret, select
from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.entropy import TABLE_BITS, bits_and_variety
from kraft.models.piece import Bytes

Tokens = NDArray[np.int16]

MAX_DETAIL = 14
WIDEST_GENERAL_DETAIL = 6  # more serves only residuals that are known to be small
SKIP = -(1 << 15)  # stands for a missing value, and pads the last lane


@inline
def _token(residual: int, detail: int) -> tuple[int, int]:
    """The token, and the number of low bits that it leaves out."""
    sign = residual >> 63
    width = max(bit_length(residual ^ sign) - detail - 1, 0)
    return (width << detail) + ((residual ^ sign) >> width) ^ sign, width


@kernel
def split(
    tokens: Tokens, widths: Bytes, residuals: Values, missing: Mask, detail: int
) -> tuple[int, int]:
    """Fill in each residual's token and width. Return the lowest token and the highest."""
    lowest, highest = -SKIP, SKIP
    for index in range(len(residuals)):
        token, width = _token(residuals[index], detail)
        absent = missing[index]
        tokens[index], widths[index] = select(absent, SKIP, token), select(absent, 0, width)
        lowest = min(lowest, select(absent, -SKIP, token))
        highest = max(highest, select(absent, SKIP, token))
    return lowest, highest


@kernel
def join(residuals: Values, widths: Bytes, tokens: Tokens, detail: int) -> None:
    """The inverse of `split`, with zeros for the low bits and for missing values."""
    for index in range(len(residuals)):
        token = select(tokens[index] == SKIP, i64(0), i64(tokens[index]))
        sign = token >> 63
        width = max(((token ^ sign) >> detail) - 1, 0)
        residuals[index] = ((token ^ sign) - (width << detail) ^ sign) << width
        widths[index] = width


def token_limit(detail: int) -> int:
    """Tokens lie from minus this limit to one below it."""
    return min(64 - detail << detail, -SKIP - 1)


@inline
def magnitude(token: Vector, detail: int) -> Vector:
    """The least residual that has the absolute value of `token` as its token, in float32."""
    token = max(token, 0 - token)
    width = max((token >> detail) - 1, 0)
    return reinterpret(
        reinterpret(convert(token - (width << detail), f32), i32) + (width << 23), f32
    )


@inline
def sample_cost(sample: Values, detail: int, count: int, counts: NDArray[np.int32]) -> float:
    """As `estimate`. `counts` has a zero for each token, and is left so."""
    middle, plain = len(counts) // 2, 0
    lowest = highest = middle
    for residual in sample:
        token, width = _token(residual, detail)
        counts[u64(middle + token)] += 1
        lowest, highest = min(lowest, middle + token), max(highest, middle + token)
        plain += width
    bits, used = bits_and_variety(counts[lowest : highest + 1])
    counts[lowest : highest + 1] = 0
    # A histogram flatters the sample it was taken from, by about a bit for each token.
    return (plain + bits + used) / len(sample) + used * TABLE_BITS / count


@kernel
def _estimate(sample: Values, detail: int, count: int, counts: NDArray[np.int32]) -> float:
    return sample_cost(sample, detail, count, counts)


def no_counts(detail: int) -> NDArray[np.int32]:
    return np.zeros(2 * token_limit(detail), np.int32)


def estimate(sample: Values, detail: int, count: int) -> float:
    """The bits each that `count` residuals like `sample` would cost without contexts."""
    return _estimate(sample, detail, count, no_counts(detail))
