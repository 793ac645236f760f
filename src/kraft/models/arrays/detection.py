"""Guess from a sorted sample which maps suit an array, and which fill value marks missing data."""

import math

import numpy as np
from numpy.typing import NDArray

from kraft.models.arrays import mapping_steps as steps
from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.mappings import (
    MANTISSA_BITS,
    MAX_ENTRIES,
    Floats,
    Mapping,
    Multiples,
    Ranks,
)
from kraft.models.arrays.sampling import entropy
from kraft.models.arrays.tokens import estimate

_POWERS_OF_TEN = np.array([float(10**digits) for digits in range(16)])[:, None]
_DECIMAL_SAMPLE = 96
_FEW = 16


def in_order(values: Values, float_bits: int) -> Values:
    """Integers that sort as the values do. This is its own inverse."""
    return values ^ (values >> 63 & (1 << float_bits - 1) - 1) if float_bits else values


def _as_reals(values: Values, float_bits: int) -> NDArray[np.float64]:
    if not float_bits:
        return values.astype(np.float64)
    size = float_bits // 8
    return values.astype(f"i{size}").view(f"f{size}").astype(np.float64)


class Sample:
    """The different `values` in a sample, in order, and the `counts` of each."""

    def __init__(self, drawn: Values, float_bits: int) -> None:
        ordered = np.sort(in_order(drawn, float_bits))
        ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
        self.drawn, self.float_bits = drawn, float_bits
        self.values = in_order(ordered[ends], float_bits)
        self.counts = ends + 1
        self.counts[1:] -= ends[:-1] + 1
        self.reals = _as_reals(self.values, float_bits)

    def likely_variety(self) -> float:
        """How many values differ in all. From n of them, s draws repeat about s * s / 2n times."""
        repeats = len(self.drawn) - len(self.values)
        return len(self.drawn) * len(self.values) / (2 * repeats) if repeats > 2 else math.inf


def find_marker(sample: Sample) -> int | None:
    """A value such as NaN or -9999, which would ruin the prediction of its neighbours."""
    reals, counts = sample.reals, sample.counts
    if len(reals) <= _FEW:
        return None
    strange = ~np.isfinite(reals)
    if not strange.any():
        strange[0] = counts[0] > 1 and reals[1] - reals[0] > reals[-2] - reals[1]
        strange[-1] = counts[-1] > 1 and reals[-1] - reals[-2] > reals[-2] - reals[1]
    return int(sample.values[np.argmax(counts * strange)]) if strange.any() else None


def find_background(sample: Sample) -> int | None:
    """A value that fills a good part of the array, as zero does in a sparse one."""
    commonest = np.argmax(sample.counts)
    common = sample.counts[commonest] * 8 > len(sample.drawn) and len(sample.values) > 2
    return int(sample.values[commonest]) if common else None


def _decimals(sample: Sample) -> Multiples | None:
    """The fewest decimal places that nearly all values have, and the arithmetic that made them."""
    every = -(-len(sample.values) // _DECIMAL_SAMPLE)
    values, reals = sample.values[::every], sample.reals[::every]
    single = sample.float_bits == 32 or not (values & (1 << 29) - 1).any()
    scaled = reals * _POWERS_OF_TEN
    nearest = np.rint(scaled)
    slack = np.abs(scaled) * (2.0**-22 if single else 2.0**-50)
    near = np.abs(scaled - nearest) <= np.minimum(slack + 2.0**-20 * (nearest != 0), 0.2)
    fits = near.sum(1)
    digits = int(np.argmax(fits >= 0.97 * fits.max()))
    whole = nearest[digits, near[digits] & (np.abs(nearest[digits]) < steps.LARGEST_MULTIPLE)]
    if len(whole) < 0.75 * len(values):
        return None
    step, divisor = float(max(np.gcd.reduce(whole.astype(np.int64)), 1)), float(10**digits)
    form = 1 if sample.float_bits == 32 else 2 * single
    ways = [Multiples(step, divisor, form), Multiples(step / divisor, 1.0, form)]
    if single:
        ways += [Multiples(float(np.float32(step / divisor)), 1.0, form)]
        ways += [Multiples(step, divisor, 0)] if form == 2 else []
    return min(ways, key=lambda way: np.count_nonzero(way.split(values.copy())))


def _float_scales(values: Values, sample: Sample) -> list[Mapping]:
    """A linear scale for the bulk of the values, and a logarithmic one if they spread widely."""
    bits, mantissa = sample.float_bits, MANTISSA_BITS[sample.float_bits]
    used = 1 if (sample.values & 1).any() else int(np.bitwise_or.reduce(values)) | 1 << mantissa
    unused = (used & -used).bit_length() - 1
    exponents = np.sort((sample.values & (1 << bits - 1) - 1) >> mantissa)
    low, high = (int(exponents[len(exponents) * part // 32]) for part in (1, 31))
    knee = min(max(high, 1), (1 << bits - 1 - mantissa) - 2)
    if low == high:
        return [Floats(bits, unused, knee)]
    return [Floats(bits, unused, knee), Floats(bits, unused, max(low - 1, 1))]


def find_ranks(values: Values, missing: Mask, sample: Sample, plain: Mapping) -> Ranks | None:
    """List the different values, if they are few. The list is costed under the map `plain`."""
    room = min(MAX_ENTRIES, len(values) // 3 + 2, int(4 * sample.likely_variety()) + (1 << 16))
    numbers, entries = np.zeros(len(values), np.uint32), np.empty(room, np.int64)
    counts, table = np.zeros(room, np.int64), np.zeros(2 << room.bit_length(), np.int32)
    used = steps.number_values(numbers, entries, counts, table, values, missing)
    if used < 2:
        return None
    order = np.argsort(in_order(entries[:used], sample.float_bits))
    ranks = np.empty(used, np.int64)
    ranks[order] = np.arange(used)
    entries = entries[order]
    (integers,), aside = plain.trial(entries[None], order, used)
    entry_bits = aside + estimate(integers[1:] - integers[:-1], 1, used)
    return Ranks(entries, counts[order], numbers, ranks, sample.float_bits, entry_bits)


def find_mappings(values: Values, sample: Sample) -> list[Mapping]:
    """The maps worth a trial, other than ranks."""
    if not sample.float_bits:
        return [Mapping()]
    if sample.float_bits == 16 or not (decimals := _decimals(sample)):
        return _float_scales(values, sample)
    exact = np.count_nonzero(decimals.split(sample.values.copy())) * 16 < len(sample.values)
    # Large floats are whole numbers, but that does not make them decimals.
    coarse = np.abs(sample.reals).min() * decimals.divisor / decimals.step < 1 << 16
    return [decimals] if exact and coarse else [decimals, *_float_scales(values, sample)]


def has_few_values(sample: Sample, count: int) -> bool:
    """Whether a list of the values would be much shorter than all `count` of them."""
    return sample.likely_variety() < min(MAX_ENTRIES, count / 3) / 2


def find_clusters(sample: Sample) -> tuple[float, int]:
    """The bits each if the high bits are ranked and the low ones kept, and how many are low."""
    ordered = in_order(sample.values, sample.float_bits)
    splits = np.sort(np.frexp((ordered[1:] ^ ordered[:-1]).view(np.uint64).astype(np.float64))[1])
    if len(splits) < 256:
        return math.inf, 0
    low = min(int(splits[-len(splits) // 8]), 62)
    firsts = np.flatnonzero(np.append(True, ordered[1:] >> low != ordered[:-1] >> low))
    counts = np.add.reduceat(sample.counts, firsts)
    return low + (entropy(counts) + 2 * len(counts)) / len(sample.drawn), low


def is_dense(sample: Sample, mapping: Mapping) -> bool:
    """Whether `mapping` already gives integers as close together as ranks would be."""
    (integers, _), aside = mapping.trial(np.stack([sample.values] * 2), sample.values, MAX_ENTRIES)
    return aside < 0.1 and 8 * int(np.count_nonzero(np.diff(integers) == 1)) > len(integers)
