"""The steps from which the transformer is built. Each gives the same bits on every device.

Values are float32, and each operation is one IEEE `+ - * /`, a comparison or a rounding to an
integer. Whatever is summed is an integer first, so the order of the sum cannot matter.

PyTorch multiplies by the reciprocal when CUDA divides by a scalar, so a divisor is always a full
tensor. It may fuse `alpha=` into one rounding, so that is only used with powers of two.
"""

import functools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kraft.models.transformer.rope import rotation_table
from kraft.models.transformer.shape import (
    BEND,
    BYTE_LEVELS,
    LEVEL,
    LIMB,
    MANTISSA,
    MIDDLE,
    NORM_LEVELS,
    SMALLEST_PEAK,
)


@functools.cache
def scalar(value: float) -> Tensor:
    """`value` rounded to float32, or as int32. PyTorch takes it twice as fast as a number."""
    with torch.inference_mode(False):
        kind = torch.int32 if isinstance(value, int) else torch.float32
        return torch.tensor(value, dtype=kind, device="cpu")


def scaled_rows(values: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Each row divided by a step of its own, so that it just fills `levels`, and those steps."""
    steps = values.abs().amax(-1, keepdim=True).clamp_(min=SMALLEST_PEAK).mul_(scalar(1 / levels))
    return values / steps, steps


def rounded_rows(values: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Integers from `-levels` to `levels`, as floats, and the step of each row."""
    scaled, steps = scaled_rows(values, levels)
    return scaled.round_(), steps


def limbs(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows in 15 bits: int8 rows of high bytes, then as many of low bytes, and the steps."""
    scaled, steps = scaled_rows(rows, BYTE_LEVELS)
    high = scaled.round()
    low = scaled.sub_(high).mul_(scalar(float(LIMB))).round_()
    both = rows.new_empty((2, *rows.shape), dtype=torch.int8)
    both[0], both[1] = high, low
    return both.flatten(0, 1), steps


def integer_sum(values: Tensor) -> Tensor:
    """The sum of each row of whole numbers, which must stay below 2**53, rounded once."""
    return values.sum(-1, keepdim=True, dtype=torch.float64).float()


def mean(rows: Tensor) -> Tensor:
    whole, steps = rounded_rows(rows, NORM_LEVELS)
    return integer_sum(whole).mul_(scalar(1 / rows.shape[-1])).mul_(steps)


def root_mean_square(rows: Tensor, epsilon: float) -> Tensor:
    """The divisor of RMS normalisation, for each row."""
    whole, steps = rounded_rows(rows, NORM_LEVELS)
    average = integer_sum(whole.mul_(whole)).mul_(scalar(1 / rows.shape[-1]))
    square = average.mul_(steps).mul_(steps).add_(scalar(float(epsilon)))
    return square.double().sqrt_().float()  # In float32, PyTorch's root is not correctly rounded.


def exp2_(exponents: Tensor) -> Tensor:
    """Two to the power of each number, within 0.4%. It overwrites its argument.

    The bits of a float are a piecewise linear logarithm. A parabola in the mantissa corrects it.
    """
    clamped = exponents.clamp_(-60.0, 60.0).add_(scalar(127.0))
    bits = clamped.mul_(scalar(float(MANTISSA))).int()
    offset = exponents.copy_(bits & scalar(MANTISSA - 1)).sub_(scalar(MIDDLE * MANTISSA))
    parabola = offset.mul_(offset).add_(scalar(LEVEL * MANTISSA**2))
    return parabola.mul_(scalar(BEND / MANTISSA**2)).mul_(bits.view(torch.float32))


class Rotation:
    """Turns channel i with channel i + size / 2, for `count` tokens from position `first` on."""

    def __init__(
        self, angles: NDArray[np.int64], first: int, count: int, device: torch.device
    ) -> None:
        table = rotation_table(angles, np.arange(first, first + count))
        self._cos, self._sin = torch.from_numpy(table).to(device)

    def __call__(self, heads: Tensor) -> Tensor:
        """Rotate (..., count, size)."""
        partners = heads.roll(heads.shape[-1] // 2, -1)
        return partners.mul_(self._sin).add_(heads * self._cos)
