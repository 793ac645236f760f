"""Codes for real numbers: rounding to a precision, a header of integers, and the histogram."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from kraft.coders.inputs import Payload, Values, as_reals, refuse_masked, refuse_symbols
from kraft.errors import CorruptError, DistributionError, SymbolError
from kraft.universal.arithmetic import Reals
from kraft.universal.channel import DECODING, ENCODING, Channel, Integers
from kraft.universal.classes import MAX_ALPHABET, MAX_LENGTH, Multinomial, checked_int
from kraft.universal.integers import EliasDelta
from kraft.universal.nml import NML

LARGEST = 1 << 50
"""The most steps of the precision that a value may lie from zero."""

_LONGEST_NUMBER = 128


def as_series(values: Values, name: str) -> Reals:
    refuse_masked(values)  # as_reals would call this a DistributionError.
    series = np.asarray(as_reals(values, name), np.float64)
    if series.ndim != 1:
        raise SymbolError(f"the {name} must form one series, not an array of {series.shape}")
    refuse_symbols(series, ~np.isfinite(series), f"of the {name} is not finite; drop or fill it")
    return series


def _codeword(number: int) -> str:
    return EliasDelta().codeword(2 * number if number > 0 else 1 - 2 * number)


def signed_bits(numbers: Sequence[int]) -> int:
    return sum(len(_codeword(number)) for number in numbers)


def transmit_signed(channel: Channel, numbers: Sequence[int]) -> list[int]:
    """Write `numbers` in Elias's delta code, in the order 0, 1, -1, 2..., or read as many."""

    def take(width: int) -> int:
        if width > _LONGEST_NUMBER or channel.overrun:
            raise CorruptError("the payload is damaged: a parameter is too large")
        digits = channel.uniform([0] * width, [2] * width)
        return int("0" + "".join(map(str, digits)), 2)

    if channel.mode == DECODING:
        folded = [EliasDelta()._read(take) for _ in numbers]
        return [-(each // 2) if each & 1 else each // 2 for each in folded]
    digits = [int(digit) for number in numbers for digit in _codeword(number)]
    channel.uniform(digits, [2] * len(digits))
    return list(numbers)


class RealCode(ABC):
    """A code for real numbers, each rounded to the nearest multiple of `precision`."""

    def __init__(self, precision: float) -> None:
        if not 0 < precision < math.inf:
            raise DistributionError(f"the precision must be positive and finite, not {precision}")
        self.precision = float(precision)

    def bits(self, values: Values) -> float:
        """The length of the rounded values, with the parameters that suit them."""
        return sum(self.split(values))

    def split(self, values: Values) -> tuple[float, float]:
        """The bits for the parameters, and those for the values given them."""
        steps = self._steps(values)
        return self._parts(steps) if len(steps) else (0.0, 0.0)

    def encode(self, values: Values) -> bytes:
        """A payload within two bytes and 0.01% of `bits`. It holds no length and no checksum."""
        channel, steps = Channel(ENCODING), self._steps(values)
        if len(steps):
            self._transmit(channel, steps)
        return channel.finish()

    def decode(self, payload: Payload, length: int) -> Reals:
        """The `length` values, rounded to the precision."""
        channel = Channel(DECODING, payload)
        steps = np.zeros(checked_int(length, "length", 0, MAX_LENGTH), np.int64)
        if length:
            self._transmit(channel, steps)
        channel.finish()
        return steps.astype(np.float64) * self.precision

    def _steps(self, values: Values) -> Integers:
        series = as_series(values, "values")
        reason = "is over 2**50 times the precision; choose a coarser one"
        refuse_symbols(series, np.abs(series) / LARGEST > self.precision, reason)
        return np.rint(series / self.precision).astype(np.int64)

    @abstractmethod
    def _parts(self, steps: Integers) -> tuple[float, float]: ...

    @abstractmethod
    def _transmit(self, channel: Channel, steps: Integers) -> None:
        """Write `steps`, of which there are some, or fill them in."""


class Histogram(RealCode):
    """Sends the least value and the range, each value's bin by NML, and its place in the bin.

    If the range has fewer steps of the precision than `bins`, each step is a bin.
    """

    def __init__(self, bins: int, precision: float) -> None:
        super().__init__(precision)
        self.bins = checked_int(bins, "number of bins", 1, MAX_ALPHABET)

    def _edges(self, least: int, span: int) -> Integers:
        bins = min(self.bins, span + 1)
        return np.array([least + (span + 1) * edge // bins for edge in range(bins + 1)])

    def _parts(self, steps: Integers) -> tuple[float, float]:
        bounds = int(steps.min()), int(np.ptp(steps))
        edges = self._edges(*bounds)
        # Sorted values are searched for the edges, which is faster than the reverse.
        counts = np.diff(np.searchsorted(np.sort(steps), edges))
        used = counts > 0
        each = np.log2(np.diff(edges)[used] * (len(steps) / counts[used]))
        complexity = NML(Multinomial(len(counts))).complexity(len(steps))
        return signed_bits(bounds) + complexity, float((counts[used] * each).sum())

    def _transmit(self, channel: Channel, steps: Integers) -> None:
        least, span = transmit_signed(channel, [int(steps.min()), int(np.ptp(steps))])
        if not -LARGEST <= least <= least + span <= LARGEST:
            raise CorruptError("the payload is damaged: its range is impossible")
        edges = self._edges(least, span)
        bins = np.searchsorted(edges[1:-1], steps, "right").astype(np.int32)
        NML(Multinomial(len(edges) - 1))._transmit(channel, bins)
        steps[:] = edges[bins] + channel.uniform(steps - edges[bins], np.diff(edges)[bins])
