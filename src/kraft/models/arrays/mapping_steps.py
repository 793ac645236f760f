"""The kernels that turn the bits of floats, and values from a short list, into integers."""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import f32, f64, i32, i64, inline, kernel, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import WIDTH, Vector, convert, reinterpret, select
from kraft.jit.moves import load_padded, store_clipped
from kraft.models.arrays.bits import Mask, Values
from kraft.models.piece import Bytes

LARGEST_MULTIPLE = 1 << 53
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)


@kernel
def measure_floats(widths: Bytes, values: Values, size: int, mantissa: int, knee: int) -> None:
    """How many low bits `flatten_floats` drops from each value."""
    for index in range(len(values)):
        magnitude = values[index] & (1 << size) - 1
        drop = max(knee - max(magnitude >> mantissa, 1), 0)
        tiny = drop > mantissa or (drop > 0 and magnitude >> mantissa == 0)
        widths[index] = select(tiny, select(magnitude == 0, 0, size), drop)


@kernel
def flatten_floats(values: Values, size: int, mantissa: int, knee: int) -> None:
    """Make integers that are linear in the value up to the exponent `knee`, and logarithmic above.

    A magnitude has `size` bits. Zero gives 0, and a value too small for the scale gives 1.
    """
    for index in range(len(values)):
        magnitude, sign = values[index] & (1 << size) - 1, values[index] >> 63
        exponent = magnitude >> mantissa
        significand = magnitude & (1 << mantissa) - 1 | i64(exponent > 0) << mantissa
        below = select(exponent > 0, significand >> min(knee - exponent & 4095, 63), 0)
        level = select(exponent >= knee, magnitude - (knee - 1 << mantissa), below)
        values[index] = select(knee > 1, level + (magnitude != 0), magnitude) ^ sign


@kernel
def raise_floats(values: Values, widths: Bytes, size: int, mantissa: int, knee: int) -> None:
    """The inverse of `flatten_floats`, with zeros for the bits that it dropped."""
    for index in range(len(values)):
        sign = values[index] >> 63
        level = (values[index] ^ sign) - (knee > 1)
        drop = select(knee > 1, max(mantissa + 1 - bit_length(level), 0), 0)
        magnitude = (level << drop) + (knee - 1 - drop << mantissa)
        widths[index] = select(level > 0, drop, select(level == 0 and knee > 1, size, 0))
        values[index] = select(level > 0, magnitude, 0) | sign << size


@inline
def _nearest_bits(multiple: Vector, step: float, divisor: float, form: int) -> Vector:
    """The bits of `multiple * step / divisor` as float64, float32, or float64 through float32."""
    value = convert(multiple, f64) * step / divisor
    if form == 0:
        return reinterpret(value, i64)
    if form == 1:
        return convert(reinterpret(convert(value, f32), i32), i64)
    return reinterpret(convert(convert(value, f32), f64), i64)


@kernel
def split_multiples(values: Values, errors: Values, step: float, divisor: float, form: int) -> None:
    """Replace floats by the nearest multiples of `step / divisor`, and note the errors."""
    for first in range(0, len(values), WIDTH):
        bits = load_padded(values, first, 0)
        if form == 1:
            scaled = convert(reinterpret(convert(bits, i32), f32), f64) * (divisor / step)
        else:
            scaled = reinterpret(bits, f64) * (divisor / step)
        scaled = select(max(scaled, 0.0 - scaled) < LARGEST_MULTIPLE, scaled, 0.0)
        multiple = convert(select(scaled < 0.0, scaled - 0.5, scaled + 0.5), i64)
        store_clipped(values, first, multiple)
        store_clipped(errors, first, bits - _nearest_bits(multiple, step, divisor, form))


@kernel
def join_multiples(values: Values, errors: Values, step: float, divisor: float, form: int) -> None:
    for first in range(0, len(values), WIDTH):
        nearest = _nearest_bits(load_padded(values, first, 0), step, divisor, form)
        store_clipped(values, first, nearest + load_padded(errors, first, 0))


@kernel
def number_values(
    numbers: NDArray[np.uint32],
    entries: Values,
    counts: Values,
    table: NDArray[np.int32],
    values: Values,
    missing: Mask,
) -> int:
    """Number the values in order of appearance. Return how many differ, or 0 if `entries` fill up.

    `table` has a power of two of zeros, at least twice as many as there are entries.
    """
    used, shift, probes = 0, u64(65 - bit_length(len(table))), 0
    for index in range(len(values)):
        if missing[index]:
            continue
        value = values[index]
        slot = u64((value ^ value >> 29) * _GOLDEN) >> shift
        while table[slot] and entries[u64(table[slot] - 1)] != value:
            slot, probes = u64(i64(slot) + 1 & len(table) - 1), probes + 1
            if probes > 4 * len(values):
                return 0
        if not table[slot]:
            if used == len(entries):
                return 0
            entries[used], used = value, used + 1
            table[slot] = used
        numbers[index] = table[slot] - 1
        counts[u64(table[slot] - 1)] += 1
    return used


@kernel
def look_up_values(values: Values, entries: Values) -> None:
    for index in range(len(values)):
        values[index] = entries[min(u64(values[index]), u64(len(entries) - 1))]
