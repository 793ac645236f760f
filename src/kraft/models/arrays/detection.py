"""Guess from a sorted sample which maps suit an array, and which fill value marks missing data."""

import math

import numpy as np

from kraft.jit import i64, inline, kernel
from kraft.models.arrays import mapping_steps as steps
from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.entropy import entropy
from kraft.models.arrays.fitting import Reals
from kraft.models.arrays.mappings import (
    MANTISSA_BITS,
    MAX_ENTRIES,
    Floats,
    Mapping,
    Multiples,
    Ranks,
)
from kraft.models.arrays.tokens import estimate

_MOST_DIGITS = 15
_DECIMAL_SAMPLE = 96
_FEW = 16


def in_order(values: Values, float_bits: int) -> Values:
    """Integers that sort as the values do. This is its own inverse."""
    return values ^ (values >> 63 & (1 << float_bits - 1) - 1) if float_bits else values


def _as_reals(values: Values, float_bits: int) -> Reals:
    if not float_bits:
        return values.astype(np.float64)
    size = float_bits // 8
    return values.astype(f"i{size}").view(f"f{size}").astype(np.float64)


@kernel
def _tally(ordered: Values, counts: Values) -> int:
    """Move the different values to the front, count each, and return how many they are."""
    last = 0
    for value in ordered:
        last += value != ordered[last]
        ordered[last] = value
        counts[last] += 1
    return last + 1


class Sample:
    """The different `values` in a sample, in order, and the `counts` of each."""

    def __init__(self, drawn: Values, float_bits: int) -> None:
        ordered, counts = in_order(drawn, float_bits).copy(), np.zeros(len(drawn), np.int64)
        ordered.sort()
        used = _tally(ordered, counts)
        self.drawn, self.float_bits = drawn, float_bits
        self.values, self.counts = in_order(ordered[:used], float_bits), counts[:used]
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
    # Infinities and NaN sort to the ends.
    if not (math.isfinite(reals[0]) and math.isfinite(reals[-1])):
        return int(sample.values[np.argmax(counts * ~np.isfinite(reals))])
    spread = reals[-2] - reals[1]
    low, high = (
        counts[0] * (reals[1] - reals[0] > spread),
        counts[-1] * (reals[-1] - reals[-2] > spread),
    )
    return int(sample.values[0 if low >= high else -1]) if max(low, high) > 1 else None


def find_background(sample: Sample) -> int | None:
    """A value that fills a good part of the array, as zero does in a sparse one."""
    commonest = sample.counts.argmax()
    common = sample.counts[commonest] * 8 > len(sample.drawn) and len(sample.values) > 2
    return int(sample.values[commonest]) if common else None


@inline
def _as_decimals(reals: Reals, scale: float, slack: float, divide: bool) -> tuple[int, int]:
    """How many are nearly whole when scaled. If `divide`, only those that fit, and their gcd."""
    count = step = 0
    for real in reals:
        scaled = real * scale
        nearest = np.rint(scaled)
        near = abs(scaled - nearest) <= min(abs(scaled) * slack + 2.0**-20 * (nearest != 0), 0.2)
        if not divide:
            count += near
        elif near and abs(nearest) < steps.LARGEST_MULTIPLE:
            count, step = count + 1, math.gcd(step, i64(nearest)) if step != 1 else 1
    return count, step


@kernel
def _fewest_digits(reals: Reals, slack: float, fits: Values) -> tuple[int, int, int]:
    """The decimal places that nearly all have, how many have them, and their common step."""
    most = digits = 0
    for tried in range(len(fits)):
        fits[tried] = _as_decimals(reals, 10**tried, slack, False)[0]
        most = max(most, fits[tried])
        if most == len(reals):
            break
    while fits[digits] < 0.97 * most:
        digits += 1
    count, step = _as_decimals(reals, 10**digits, slack, True)
    return digits, count, max(step, 1)


def _decimals(sample: Sample) -> tuple[Multiples | None, float]:
    """The arithmetic that made the values, if they are decimals, and the share that it misses."""
    every = -(-len(sample.values) // _DECIMAL_SAMPLE)
    values, reals = sample.values, sample.reals[::every].copy()
    single = sample.float_bits == 32 or not np.count_nonzero(values & (1 << 29) - 1)
    fits = np.empty(_MOST_DIGITS + 1, np.int64)
    digits, count, whole_step = _fewest_digits(reals, 2.0**-22 if single else 2.0**-50, fits)
    if count < 0.75 * len(reals):
        return None, 1.0
    step, divisor = float(whole_step), float(10**digits)
    form = 1 if sample.float_bits == 32 else 2 * single
    ways = [Multiples(step, divisor, form), Multiples(step / divisor, 1.0, form)]
    if single:
        ways += [Multiples(float(np.float32(step / divisor)), 1.0, form)]
        ways += [Multiples(step, divisor, 0)] if form == 2 else []
    misses = {}
    for way in ways:
        misses[way] = np.count_nonzero(way.split(values.copy())) / len(values)
        if not misses[way]:
            break
    return min(misses.items(), key=lambda each: each[1])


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
    decimals, missed = (None, 1.0) if sample.float_bits == 16 else _decimals(sample)
    if not decimals:
        return _float_scales(values, sample)
    # Large floats are whole numbers, but that does not make them decimals.
    coarse = np.abs(sample.reals).min() * decimals.divisor / decimals.step < 1 << 16
    return [decimals] if missed < 1 / 16 and coarse else [decimals, *_float_scales(values, sample)]


def has_few_values(sample: Sample, count: int) -> bool:
    """Whether a list of the values would be much shorter than all `count` of them."""
    return sample.likely_variety() < min(MAX_ENTRIES, count / 3) / 2


def find_clusters(sample: Sample) -> tuple[float, int]:
    """The bits each if the high bits are ranked and the low ones kept, and how many are low."""
    if len(sample.values) <= 256:
        return math.inf, 0
    ordered = in_order(sample.values, sample.float_bits)
    splits = np.sort(np.frexp((ordered[1:] ^ ordered[:-1]).view(np.uint64).astype(np.float64))[1])
    low = min(int(splits[-len(splits) // 8]), 62)
    firsts = np.flatnonzero(np.append(True, ordered[1:] >> low != ordered[:-1] >> low))
    counts = np.add.reduceat(sample.counts, firsts)
    return low + (entropy(counts) + 2 * len(counts)) / len(sample.drawn), low


def is_dense(sample: Sample, mapping: Mapping) -> bool:
    """Whether `mapping` already gives integers as close together as ranks would be."""
    values = sample.values
    (integers, _), aside = mapping.trial(np.array([values, values]), values, MAX_ENTRIES)
    adjacent = int(np.count_nonzero(integers[1:] - integers[:-1] == 1))
    # Among dense integers, a sample has about twice as many adjacent pairs as equal ones.
    repeated = int(np.count_nonzero(sample.counts > 1))
    return repeated <= 2 or (aside < 0.1 and adjacent > min(len(values) // 8, repeated))
