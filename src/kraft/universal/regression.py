"""Two-part codes for real numbers that lie around a polynomial, with Gaussian noise.

In an orthonormal basis, every coefficient has the noise's deviation as its standard error, so one
step suits them all. The deviation has a relative error of about 1/√n, and is sent that finely.
"""

import math
from dataclasses import dataclass

import numpy as np

from kraft.coders.inputs import Values
from kraft.coders.quantized import QuantizedGaussian
from kraft.coders.range_coder import RangeDecoder
from kraft.errors import CorruptError, DistributionError
from kraft.universal.arithmetic import Reals, ordered_sum
from kraft.universal.channel import DECODING, Channel, Integers
from kraft.universal.classes import checked_int, require_memory
from kraft.universal.reals import LARGEST, RealCode, as_series, signed_bits, transmit_signed

MAX_DEGREE = 64
_LEAST_EXPONENT, _EXPONENTS = -8, 64
_STEP = 3.0  # deviations; near √12, where the cost of rounding balances the bits saved
# A deviation of more bits than this is flat over its lowest ones, which are sent as they are.
_SHAPED_BITS = 7
_REACHES = 4  # the values lie within 2**(6 k + 5) of their means, for k below this


def _basis(x: Reals, degree: int) -> Reals:
    """Orthonormal polynomials at `x`, by Arnoldi's method. They stop at the number of points."""
    require_memory(8 * len(x) * (degree + 4), "the polynomials", "choose a lower degree")
    low, high = x.min() / 2, x.max() / 2
    centred = (x / 2 - low) / (high - low) * 2 - 1 if high > low else np.zeros_like(x)
    rows = [np.full(len(x), 1 / math.sqrt(len(x)))]
    while len(rows) <= degree:
        row = rows[-1] * centred
        for earlier in [*rows[-2:], *rows]:
            row -= ordered_sum(row * earlier) * earlier
        norm = math.sqrt(ordered_sum(row * row))
        if norm < 1e-9:
            break
        rows.append(row / norm)
    return np.array(rows)


def _curve(basis: Reals, coefficients: list[float]) -> Reals:
    curve = np.zeros(basis.shape[1])
    for row, coefficient in zip(basis, coefficients, strict=True):
        curve += row * coefficient
    return curve


def _fractions(length: int) -> int:
    """How many deviations there are to choose from between one power of two and the next."""
    return math.isqrt(length) // 3 + 2


@dataclass(frozen=True)
class _Fit:
    """The first part. The deviation is (1 + fraction / fractions) * 2**(exponent - 8)."""

    exponent: int
    fraction: int
    multiples: list[int]


class _Noise:
    """The second part: `high` bits under a Gaussian, and `shift` low bits."""

    def __init__(self, fit: _Fit, basis: Reals) -> None:
        deviation = _deviation(fit.exponent, fit.fraction, basis.shape[1])
        self.curve = _curve(basis, [each * (_STEP * deviation) for each in fit.multiples])
        bounded = np.clip(self.curve, -2.0 * LARGEST, 2.0 * LARGEST)
        self.centres = np.rint(bounded).astype(np.int64)
        self.shift = max(fit.exponent + _LEAST_EXPONENT - _SHAPED_BITS, 0)
        unit = float(1 << self.shift)
        self._shape = (bounded - self.centres + 0.5) / unit - 0.5, deviation / unit

    def distribution(self, reach: int) -> QuantizedGaussian:
        bound = 1 << 6 * reach + 5
        return QuantizedGaussian(*self._shape, -bound, bound - 1)

    def reach(self, steps: Integers) -> int:
        largest = int(np.abs(steps - self.centres >> self.shift).max())
        return largest.bit_length() // 6

    def bits(self, steps: Integers) -> float:
        if (reach := self.reach(steps)) >= _REACHES:
            return math.inf
        high = steps - self.centres >> self.shift
        return self.distribution(reach).bits(high) + self.shift * len(steps)


def _deviation(exponent: int, fraction: int, length: int) -> float:
    return math.ldexp(1 + fraction / _fractions(length), exponent + _LEAST_EXPONENT)


def _nearest_fit(deviation: float, coefficients: list[float], length: int) -> _Fit:
    mantissa, exponent = math.frexp(max(deviation, 2.0**_LEAST_EXPONENT))
    carry, fraction = divmod(round((2 * mantissa - 1) * _fractions(length)), _fractions(length))
    exponent += carry - 1 - _LEAST_EXPONENT
    step = _STEP * _deviation(exponent, fraction, length)
    return _Fit(exponent, fraction, [round(each / step) for each in coefficients])


class Polynomial(RealCode):
    """Values that are a polynomial in `x` plus Gaussian noise. `x` defaults to 0, 1, 2 and so on.

    Both sides know `x`, so it costs nothing.
    """

    def __init__(self, degree: int, precision: float, x: Values = None) -> None:
        super().__init__(precision)
        self.degree = checked_int(degree, "degree", 0, MAX_DEGREE)
        self._x = None if x is None else as_series(x, "points x").copy()

    def fitted(self, values: Values) -> Reals:
        """The polynomial that the code sends for `values`, at each x."""
        steps = self._steps(values)
        if not len(steps):
            return np.zeros(0)
        basis = self._basis(len(steps))
        return _Noise(self._best(steps, basis)[0], basis).curve * self.precision

    def _basis(self, length: int) -> Reals:
        x = np.arange(length, dtype=np.float64) if self._x is None else self._x
        if len(x) != length:
            raise DistributionError(f"there are {len(x)} points x for {length} values")
        return _basis(x, self.degree)

    def _best(self, steps: Integers, basis: Reals) -> tuple[_Fit, float, float]:
        """The shortest of a few fits, with its two lengths."""
        rest, coefficients = steps.astype(np.float64), [0.0] * len(basis)
        for _ in range(2):  # The second pass removes the rounding of the first.
            for index, row in enumerate(basis):
                coefficients[index] += (change := float(ordered_sum(rest * row)))
                rest -= change * row
        variance = float(ordered_sum(rest * rest)) / max(len(steps) - len(basis), 1)
        deviations = [math.sqrt(variance)]
        if variance < 4:
            # Rounding adds about 1/12 to the variance, and may be all that there is.
            deviations += [math.sqrt(max(variance - 1 / 12, 0)), 0.01, 0.04, 0.1, 0.14, 0.2, 0.3]
        fixed = math.log2(_EXPONENTS * _fractions(len(steps)) * _REACHES)
        fits = [_nearest_fit(each, coefficients, len(steps)) for each in deviations]
        costs = [
            (fit, fixed + signed_bits(fit.multiples), _Noise(fit, basis).bits(steps))
            for fit in fits
        ]
        return min(costs, key=lambda cost: cost[1] + cost[2])

    def _parts(self, steps: Integers) -> tuple[float, float]:
        return self._best(steps, self._basis(len(steps)))[1:]

    def _transmit(self, channel: Channel, steps: Integers) -> None:
        basis, length = self._basis(len(steps)), len(steps)
        blank = _Fit(0, 0, [0] * len(basis))
        fit = blank if channel.mode == DECODING else self._best(steps, basis)[0]
        limits = _EXPONENTS, _fractions(length)
        exponent, fraction = channel.uniform([fit.exponent, fit.fraction], limits).tolist()
        noise = _Noise(_Fit(exponent, fraction, transmit_signed(channel, fit.multiples)), basis)
        (reach,) = channel.uniform([noise.reach(steps)], [_REACHES]).tolist()
        high, low = np.divmod(steps - noise.centres, 1 << noise.shift)
        if isinstance(channel.coder, RangeDecoder):
            high[:] = channel.coder.decode(noise.distribution(reach), length)
        else:
            channel.coder.encode(high, noise.distribution(reach))
        low = channel.uniform(low, np.full(length, 1 << noise.shift))
        steps[:] = noise.centres + (high << noise.shift) + low
        if np.abs(steps).max() > LARGEST:
            raise CorruptError("the payload is damaged: a value is too large")


class Gaussian(Polynomial):
    """Independent values from one Gaussian, whose mean and deviation are sent first."""

    def __init__(self, precision: float) -> None:
        super().__init__(0, precision)
