"""Print numbers. Each step writes at `at`, may spoil up to 100 bytes, and returns its end."""

from kraft.jit import Array, Record, f64, i64, inline, outline, u64
from kraft.jit.lanes import leading_zeros
from kraft.jit.moves import store_word, swap_bytes

_GROUP = 10**8
_ZEROS = 0x3030303030303030
_ZERO, _POINT = b"0."
_FLOAT32_BIAS, _FLOAT32_BITS = 150, 23


@inline
def _digits(number: int) -> int:
    """The eight digits of a number below 10**8, a byte each, with the first in the lowest byte.

    Each line halves the groups, dividing all of them with one multiplication.
    """
    high = i64(u64(number) // u64(10_000))
    fours = high | number - 10_000 * high << 32
    high = fours * 10486 >> 20 & 0x7F0000007F
    twos = high | fours - 100 * high << 16
    high = twos * 103 >> 10 & 0x000F000F000F000F
    return high | twos - 10 * high << 8


@inline
def _print_group(out: Array, at: int, number: int, width: int) -> int:
    digits = _digits(number)
    length = max(min(width, 8), 8 - (leading_zeros(swap_bytes(u64(digits))) >> 3), 1)
    store_word(out, at, u64(digits + _ZEROS) >> u64(64 - 8 * length))
    return at + length


@inline
def print_digits(out: Array, at: int, number: int, width: int) -> int:
    """A uint64 in decimal, with zeros in front up to `width`."""
    if number >= u64(_GROUP) or width > 8:
        high = number // u64(_GROUP)
        if high >= u64(_GROUP) or width > 16:
            at = _print_group(out, at, i64(high // u64(_GROUP)), width - 16)
            high, width = high % u64(_GROUP), 16
        at = _print_group(out, at, i64(high), width - 8)
        number, width = number % u64(_GROUP), 8
    return _print_group(out, at, i64(number), width)


@inline
def print_fraction(out: Array, at: int, number: int, step: Record) -> int:
    """The point is left out if no digit follows it."""
    digits = _digits(i64(number)) >> 64 - 8 * i64(step.size)
    length = max(i64(step.width), 8 - (leading_zeros(u64(digits)) >> 3))
    out[u64(at)] = step.words
    store_word(out, at + 1, u64(digits + _ZEROS))
    return at + length + (length > 0)


@inline
def print_words(out: Array, at: int, number: int, step: Record, text: Array) -> int:
    """Four digits are below 2**32, where multiplying by a reciprocal divides exactly."""
    size, radix, place = i64(step.size), step.modulus, i64(step.width)
    group, reciprocal = radix * radix * radix * radix, u64(1 << 40) // radix + u64(1)
    while place:
        rest, number = number % group, number // group
        for _ in range(min(place, 4)):
            quotient, place = rest * reciprocal >> u64(40), place - 1
            word, rest = step.words + size * i64(rest - quotient * radix), quotient
            out[u64(at + place * size)] = text[u64(word)]
            for byte in range(1, size):
                out[u64(at + place * size + byte)] = text[u64(word + byte)]
    return at + i64(step.width) * size


@outline
def print_float32(out: Array, at: int, bits: int) -> int:
    """As Python prints a float32 that became a float64, by Steele and White's free format.

    Digits go on until they are within `margin`, half a step of the float64, of the exact value.
    """
    shift = min(max(_FLOAT32_BIAS - (bits >> _FLOAT32_BITS & 255), 0), 56)
    one, mantissa = 1 << shift, bits & (1 << _FLOAT32_BITS) - 1 | 1 << _FLOAT32_BITS
    at = print_digits(out, at, u64(mantissa >> shift), 1)
    out[at], rest, margin, done = _POINT, mantissa & one - 1, 2.0**-30, False
    while not done:
        digit, rest, margin = rest * 10 >> shift, rest * 10 & one - 1, margin * 10
        done = f64(min(rest, one - rest)) < margin
        at += 1
        out[at] = _ZERO + digit + (done and 2 * rest + (digit & 1) > one)
    return at + 1
