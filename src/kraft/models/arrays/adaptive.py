"""Backward-adaptive linear prediction, for sound: the decoder fits the weights too.

Every few samples, each channel's weights are solved anew from a fading, weighted covariance of the
samples so far. The floats follow a fixed order, which docs/format/arrays.md specifies.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kraft.errors import CorruptError
from kraft.jit import f64, i64, inline, kernel, u64
from kraft.jit.lanes import WIDTH, load, splat, store
from kraft.jit.moves import total
from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.fitting import Reals
from kraft.support.parameters import bounded, read_numbers, write_numbers
from kraft.support.wire import Fields

_SLICE = 1 << 16
_LARGEST = 2.0**40
_ERROR_RATE = 0.25
# Added to each covariance, so that silence never fades one to a subnormal number.
_FLOOR = 2.0**-60


@inline
def _dot(a: Reals, a_first: int, b: Reals, b_first: int, size: int) -> float:
    sums = splat(0.0)
    for lane in range(0, size, WIDTH):
        sums += load(a, a_first + lane) * load(b, b_first + lane)
    return total(sums)  # type: ignore[no-any-return]


@inline
def _accumulate(
    covariance: Reals, series: Reals, last: int, channels: int, confidence: Reals, keep: float
) -> None:
    """Add the windows of the latest samples of a channel. That of its newest starts at `last`."""
    size, first = len(covariance), last - (len(confidence) - 1) * channels
    for row in range(0, size, 2):
        for lane in range(row // WIDTH * WIDTH, size, WIDTH):
            upper = load(covariance, row * size + lane) * keep + _FLOOR
            lower = load(covariance, (row + 1) * size + lane) * keep + _FLOOR
            for index in range(len(confidence)):
                start = first + index * channels
                window = load(series, start + lane)
                upper += window * (series[u64(start + row)] * confidence[index])
                lower += window * (series[u64(start + row + 1)] * confidence[index])
            store(covariance, row * size + lane, upper)
            store(covariance, (row + 1) * size + lane, lower)


@inline
def _solve(weights: Reals, covariance: Reals, work: Reals, ridge: float) -> None:
    """Gaussian elimination of the upper triangle, whose last column is the sample to predict."""
    size = len(weights)
    for place in range(0, size * size, WIDTH):
        store(work, place, load(covariance, place))
    for pivot in range(size - 1):
        diagonal = work[pivot, pivot] if work[pivot, pivot] > 0 else 0.0
        inverse = 1.0 / (diagonal + covariance[pivot, pivot] * 2.0**-40 + ridge)
        for row in range(pivot + 1, size - 1):
            factor = work[u64(pivot), u64(row)] * inverse
            for lane in range(row // WIDTH * WIDTH, size, WIDTH):
                change = load(work, pivot * size + lane) * factor
                store(work, row * size + lane, load(work, row * size + lane) - change)
        weights[pivot] = inverse
    for row in range(size - 2, -1, -1):
        weights[row] = weight = work[u64(row), u64(size - 1)] * weights[row]
        for above in range(row):
            work[u64(above), u64(size - 1)] -= work[u64(above), u64(row)] * weight


@kernel
def _run(
    planes: Values,
    first: int,
    stop: int,
    decoding: bool,
    series: Reals,
    weights: Reals,
    covariances: Reals,
    work: Reals,
    confidences: Reals,
    errors: Reals,
    keep: float,
    ridge: float,
) -> None:
    """Turn values into residuals or back. `series` has the interleaved values, after zeros."""
    (channels, size), interval = weights.shape, confidences.shape[1]
    for time in range(first, stop):
        phase = time % interval
        for channel in range(channels):
            start = time * channels + channel
            estimate = _dot(series, start, weights, channel * size, size)
            guess = i64(np.floor(estimate + 0.5)) if abs(estimate) < _LARGEST else 0
            given = planes[channel, time]
            value, residual = (given + guess, given) if decoding else (given, given - guess)
            planes[channel, time] = value if decoding else residual
            series[u64(start + size - 1)] = f64(value)
            # An error costs its logarithm, so the samples of a loud moment count for less.
            errors[channel] += (abs(f64(residual)) + 0.5 - errors[channel]) * _ERROR_RATE
            confidences[channel, phase] = 1.0 / (errors[channel] * errors[channel])
            if phase == interval - 1:
                _accumulate(
                    covariances[channel], series, start, channels, confidences[channel], keep
                )
                _solve(weights[channel], covariances[channel], work, ridge)


@dataclass(frozen=True)
class Adaptive:
    """The values are `channels` planes of equal length, which are predicted in turn."""

    channels: int = bounded(1, 1, 4)
    vectors: int = bounded(3, 1, 4)
    """A window has sixteen times as many values, the last of which is predicted."""
    interval: int = bounded(128, 16, 1024)
    """The samples of a channel from one fit to the next."""
    fading: int = bounded(260, 1, 1023)
    """What the covariance loses at each fit, in 1,024ths."""
    ridge: int = bounded(2, 1, 65535)
    """How strongly weights are drawn to zero, in 256ths."""

    @property
    def taps(self) -> int:
        return WIDTH * self.vectors - 1

    def to_bytes(self) -> bytes:
        return write_numbers(self, Adaptive())

    @classmethod
    def read(cls, fields: Fields, missing: Mask) -> Self:
        predictor = read_numbers(fields, cls())
        if len(missing) % predictor.channels or missing.any():
            raise CorruptError("an array's channels differ in length")
        return predictor

    def run(self, values: Values, *, decoding: bool) -> None:
        """Replace `values` by their residuals, or the reverse."""
        planes, size = values.reshape(self.channels, -1), WIDTH * self.vectors
        weights = np.zeros((self.channels, size))
        weights[:, size - 1 - self.channels] = 1
        state = (
            np.zeros(len(values) + size),
            weights,
            np.zeros((self.channels, size, size)),
            np.zeros((size, size)),
            np.zeros((self.channels, self.interval)),
            np.ones(self.channels),
            1 - self.fading / 1024,
            self.ridge / 256,
        )
        for first in range(0, planes.shape[1], _SLICE):
            _run(planes, first, min(first + _SLICE, planes.shape[1]), decoding, *state)
