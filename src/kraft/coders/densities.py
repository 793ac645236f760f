"""The Gaussian, Laplace and logistic densities, as logarithms that stay exact far into the tails.

They serve measures and fits. They use the maths library, so they must never feed a coder.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kraft.coders.curves import GAUSSIAN, LAPLACE, Reals

_ERFC_REACH = 35.0  # erfc underflows near 38 deviations. From here the series is within 1e-10.
_NARROW = 1e-6  # A bin with less of its tail is lost to cancellation, but its density is flat.


def log_density(kind: int, z: Reals) -> Reals:
    """The natural logarithm of the standard density."""
    if kind == GAUSSIAN:
        return -(z * z + math.log(2 * math.pi)) / 2
    return -abs(z) - math.log(2) if kind == LAPLACE else -z - 2 * np.logaddexp(0, -z)


def _log_tail(kind: int, z: Reals) -> Reals:
    """The natural logarithm of the probability above `z`."""
    size = abs(z)
    if kind == GAUSSIAN:
        near = np.log(np.vectorize(math.erfc, [float])(size / math.sqrt(2)) / 2)
        mills_ratio = np.polyval([-15, 3, -1, 1], size**-2) / size
        smaller = np.where(size < _ERFC_REACH, near, log_density(kind, size) + np.log(mills_ratio))
    else:
        smaller = log_density(kind, size) if kind == LAPLACE else -np.logaddexp(0, size)
    return np.where(z < 0, np.log1p(-np.exp(smaller)), smaller)


def log_bins(
    kind: int, mean: NDArray[np.floating], scale: NDArray[np.floating], low: int, high: int
) -> Reals:
    """The natural logarithm of each symbol's probability, along a new last axis."""
    edges = np.concatenate([[-np.inf], np.arange(low, high) + 0.5, [np.inf]])
    width = 1 / np.maximum(scale[..., None].astype(np.float64), 2.0**-150)
    z = (edges - mean[..., None]) * width
    # By symmetry each bin is taken on the upper side, where its tail is small and so precise.
    near, far = np.maximum(z[..., :-1], -z[..., 1:]), np.maximum(z[..., 1:], -z[..., :-1])
    with np.errstate(all="ignore"):
        tail = _log_tail(kind, near)
        share = -np.expm1(_log_tail(kind, far) - tail)
        flat = log_density(kind, (near + far) / 2) + np.log(width)
        return np.where(share > _NARROW, tail + np.log(share), flat)
