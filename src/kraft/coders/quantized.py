"""Continuous distributions, rounded to the integers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.batch_steps import Batch, Intervals
from kraft.coders.curve_steps import Curves, Weights, curve_intervals, normalise, read_by_curves
from kraft.coders.curves import GAUSSIAN, LAPLACE, LOGISTIC
from kraft.coders.densities import log_bins
from kraft.coders.distribution import (
    MAX_FLOAT,
    Distribution,
    Floats,
    Int32s,
    Shape,
    checked_range,
    common_shape,
    parameter,
    spread,
)
from kraft.coders.inputs import Values
from kraft.errors import DistributionError

_LEAST_POSITIVE = float(np.finfo(np.float64).tiny)


class Quantized(Distribution):
    """A symbol has the probability within half a unit of it. `low` and `high` get the tails too.

    `mean` and `scale` are numbers, or arrays that broadcast together.
    """

    _kinds: NDArray[np.int64]

    def __init__(self, mean: Values, scale: Values, low: int, high: int) -> None:
        self.low, self.high = checked_range(low, high)
        self.mean = parameter(mean, "mean", -MAX_FLOAT, MAX_FLOAT, "a finite float32")
        self.scale = parameter(scale, "scale", _LEAST_POSITIVE, MAX_FLOAT, "positive and finite")
        self.shape = common_shape(self.mean.shape, self.scale.shape)

    def _curves(self, layout: Shape) -> tuple[Curves, Weights]:
        means, scales = spread(self.mean, layout), spread(self.scale, layout)
        return (self._kinds, means, scales, self.low, self.high), None

    def _log_weights(self) -> NDArray[np.float64]:
        return log_bins(self._kinds[0], self.mean, self.scale, self.low, self.high) / math.log(2)

    def _fill(self, intervals: Intervals, symbols: Int32s, layout: Shape) -> int:
        return curve_intervals(intervals, symbols, *self._curves(layout))

    def _read(self, batch: Batch, symbols: Int32s, layout: Shape) -> int:
        return read_by_curves(batch, symbols, *self._curves(layout))


class QuantizedGaussian(Quantized):
    """The normal distribution on the integers `low` to `high`. `scale` is its deviation."""

    _kinds = np.array([GAUSSIAN], np.int64)


class QuantizedLaplace(Quantized):
    """The density exp(-|x - mean| / scale) / (2 scale), on the integers `low` to `high`."""

    _kinds = np.array([LAPLACE], np.int64)


class QuantizedLogistic(Quantized):
    """The distribution function sigmoid((x - mean) / scale), on the integers `low` to `high`."""

    _kinds = np.array([LOGISTIC], np.int64)


class Mixture(Quantized):
    """A weighted sum of quantised Gaussian, Laplace and logistic distributions over one range.

    `components` is a list of them, or one whose last axis runs over the components. So does the
    last axis of `weights`, which need not add up to one.
    """

    def __init__(self, weights: Values, components: Quantized | Sequence[Quantized]) -> None:
        given = parameter(weights, "weight", 0.0, MAX_FLOAT, "finite and not negative")
        self._kinds, self.mean, self.scale, (self.low, self.high) = _joined(components)
        if given.shape[-1:] != self._kinds.shape or not len(self._kinds):
            raise DistributionError(
                f"weights of shape {given.shape} do not end in the {len(self._kinds)} components"
            )
        self.weights = np.empty(given.shape)
        if not normalise(self.weights.ravel(), given.ravel(), len(self._kinds)):
            raise DistributionError("the weights are all zero: one at least must be positive")
        self.shape = common_shape(given.shape, self.mean.shape, self.scale.shape)[:-1]
        self._given_weights = given

    def _log_weights(self) -> NDArray[np.float64]:
        weights, means, scales = np.broadcast_arrays(self._given_weights, self.mean, self.scale)
        terms = [
            np.log2(weights[..., part, None], dtype=np.float64)
            + log_bins(kind, means[..., part], scales[..., part], self.low, self.high) / math.log(2)
            for part, kind in enumerate(self._kinds)
        ]
        return np.asarray(np.logaddexp2.reduce(terms))

    def _curves(self, layout: Shape) -> tuple[Curves, Weights]:
        def runs(values: NDArray[Any]) -> NDArray[Any]:
            shape = self._kinds.shape if values.ndim <= 1 else (*layout, len(self._kinds))
            if values.shape != shape:
                values = np.broadcast_to(values, shape).copy()
            return values.ravel()

        curves = self._kinds, runs(self.mean), runs(self.scale), self.low, self.high
        return curves, runs(self.weights)


def _joined(
    components: Quantized | Sequence[Quantized],
) -> tuple[NDArray[np.int64], Floats, Floats, tuple[int, int]]:
    """The kinds, means and scales with components along the last axis, and their range."""
    parts = list(components) if isinstance(components, Sequence) else [components]
    if not parts or any(
        not isinstance(each, Quantized) or isinstance(each, Mixture) for each in parts
    ):
        raise DistributionError("the components must be quantised Gaussian, Laplace or logistic")
    ranges = {(each.low, each.high) for each in parts}
    if len(ranges) > 1:
        raise DistributionError(f"the components must share one range, but have {sorted(ranges)}")
    if isinstance(components, Quantized):
        kinds = components._kinds.repeat(components.shape[-1] if components.shape else 1)
        return kinds, components.mean, components.scale, ranges.pop()
    shape = common_shape(*(each.shape for each in parts))
    means = np.stack([np.broadcast_to(each.mean, shape) for each in parts], -1)
    scales = np.stack([np.broadcast_to(each.scale, shape) for each in parts], -1)
    return np.concatenate([each._kinds for each in parts]), means, scales, ranges.pop()
